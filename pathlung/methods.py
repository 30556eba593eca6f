"""The only place that lists the methods, and which model each uses."""

import hashlib
import os
import zipfile
import zlib
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from pathlung.compute.shipped import model_file
from pathlung.errors import PathlungError, naming

LARGEST_MODEL_BYTES = 2**30
DEFAULT = "forest"


@dataclass(frozen=True)
class Method:
    """`module` has `parse(content, name)` and `decide(volume, chest, model)`."""

    module: str
    shipped: str
    # What `--stages` writes.
    stages: tuple[str, ...]
    summary: str

    def load(self) -> ModuleType:
        return import_module(self.module)


_FOREST_STAGES = (
    "prior",
    "seeds",
    "connectedness",
    "airways",
    "hull",
    "search_space",
    "supervoxels",
    "added",
)
METHODS = {
    "forest": Method(
        "pathlung.forest.method",
        "forest.npz",
        _FOREST_STAGES,
        "a 3D network and a forest that mends it",
    ),
    "paper": Method(
        "pathlung.forest.method",
        "paper.npz",
        _FOREST_STAGES,
        "the published method, on texture alone",
    ),
    "unet": Method(
        "pathlung.unet.method",
        "unet.onnx",
        ("prior", "denoised", "first_mask", "added"),
        "a network that takes each slice on its own",
    ),
}
# What trains as a network, and for how many steps: one method, and the parts that all share.
TRAINING_STEPS = {
    "unet": 12_000,
    "prior": 18_000,
    "findings": 13_000,
    "lobes": 700,
    "fissures": 2000,
}
SIMULATED_CHESTS = 500


class AnyModel(Protocol):
    @property
    def name(self) -> str:
        """The file's name and the start of its SHA-256."""

    @property
    def settings(self) -> Any:
        """A dataclass, with the `method` that the model is for."""

    @property
    def trained_on(self) -> tuple[str, ...]:
        """The signatures of the scans that it learnt from, where they are known."""


def method_of_file(path: Path) -> str:
    """The first whose models have this extension."""
    fitting = (
        name for name, m in METHODS.items() if m.shipped.endswith(path.suffix.lower() or "/")
    )
    return next(fitting, DEFAULT)


def load_model(path: str | Path) -> AnyModel:
    """A model from `pathlung train`: forests in an .npz file, or a U-Net in an .onnx file."""
    path = Path(path)
    with naming(path):
        try:
            if path.stat().st_size > LARGEST_MODEL_BYTES:
                raise ValueError("it is larger than 1 GiB")
            content = path.read_bytes()
            name = f"{path.name} {hashlib.sha256(content).hexdigest()[:12]}"
            return METHODS[method_of_file(path)].load().parse(content, name)
        except OSError as error:
            raise PathlungError(f"cannot read the model ({error.strerror or error})") from error
        except (ValueError, KeyError, TypeError, EOFError, MemoryError, RuntimeError, zlib.error,
                zipfile.BadZipFile) as error:  # fmt: skip
            raise PathlungError(f"damaged, or not a pathlung model ({error})") from error


_load_once = cache(load_model)


def shipped_model(method: str) -> AnyModel:
    if method not in METHODS:
        raise PathlungError(f"there is no method '{method}'; choose from {', '.join(METHODS)}")
    return _load_once(model_file(METHODS[method].shipped))


def choose_model(method: str | None, model: AnyModel | str | Path | None) -> AnyModel:
    """The user's model, which knows its own method, or else the shipped one."""
    if model is None:
        return shipped_model(method or DEFAULT)
    chosen = load_model(model) if isinstance(model, str | os.PathLike) else model
    if method not in (None, chosen.settings.method):
        raise PathlungError(
            f"{chosen.name} is a model for method {chosen.settings.method}, not {method}"
        )
    return chosen
