"""Which model to use: the user's file, or the one shipped for a method."""

import hashlib
import os
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from pathlung.errors import PathlungError, naming
from pathlung.forest.model import LARGEST_MODEL_BYTES, Model, parse_forests

if TYPE_CHECKING:
    from pathlung.unet.model import UNetModel

AnyModel: TypeAlias = "Model | UNetModel"

SHIPPED = {"forest": "forest.npz", "paper": "paper.npz", "unet": "unet.onnx"}


def load_model(path: str | Path) -> AnyModel:
    """A model from `pathlung train`: forests in an .npz file, or a U-Net in an .onnx file."""
    path = Path(path)
    with naming(path):
        try:
            if path.stat().st_size > LARGEST_MODEL_BYTES:
                raise ValueError("it is larger than 1 GiB")
            content = path.read_bytes()
            name = f"{path.name} {hashlib.sha256(content).hexdigest()[:12]}"
            if path.suffix.lower() != ".onnx":
                return parse_forests(content, name)
            from pathlung.unet.model import parse_unet

            return parse_unet(content, name)
        except OSError as error:
            raise PathlungError(f"cannot read the model ({error.strerror or error})") from error
        except (ValueError, KeyError, TypeError, EOFError, MemoryError, RuntimeError, zlib.error,
                zipfile.BadZipFile) as error:  # fmt: skip
            raise PathlungError(f"damaged, or not a pathlung model ({error})") from error


@cache
def shipped_model(method: str) -> AnyModel:
    if method not in SHIPPED:
        raise PathlungError(f"there is no method '{method}'; choose from {', '.join(SHIPPED)}")
    package = Path(__file__).parent
    # A wheel has the models inside the package; a checkout has them beside it.
    folder = package / "models" if (package / "models").is_dir() else package.parent / "models"
    return load_model(folder / SHIPPED[method])


def choose_model(method: str | None, model: "AnyModel | str | Path | None") -> AnyModel:
    """The user's model, which knows its own method, or else the shipped one."""
    if model is None:
        return shipped_model(method or "forest")
    chosen = load_model(model) if isinstance(model, str | os.PathLike) else model
    if method not in (None, chosen.settings.method):
        raise PathlungError(
            f"{chosen.name} is a model for method {chosen.settings.method}, not {method}"
        )
    return chosen
