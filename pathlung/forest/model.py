"""Trained forests and their file: JSON settings and node arrays in an .npz, with no pickle."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass, field

import numpy as np

from pathlung.errors import check_format
from pathlung.forest.trees import NODE_ARRAYS, Forest
from pathlung.stages.texture import TextureSettings

# Format 2 added `reach_mm` and `trained_on`, whose defaults describe a forest of format 1.
FORMAT_VERSION = 2
LARGEST_UNPACKED_BYTES = 2**30


@dataclass(frozen=True)
class Settings:
    """How descriptors are made and answers are read. `paper` has texture alone, on the scan's own
    pixels; `forest` has texture on the working grid, and anatomy."""

    method: str
    texture: TextureSettings = field(default_factory=TextureSettings)
    step_mm: float = 7.5
    threshold: float = 0.5
    # A probability counts no more than the mean one within about this distance.
    support_mm: float = 0.0
    # The threshold rises towards one half by this times the mean probability within 20 mm.
    bulk_gain: float = 0.0
    # Above zero, the forests mend the prior, the first of them this far out, and the three
    # settings above play no part.
    reach_mm: float = 0.0

    def __post_init__(self) -> None:
        texture = self.texture
        if not (
            self.method in ("forest", "paper")
            and all(isinstance(value, int) for value in asdict(texture).values())
            and 0 < texture.glcm_offset < texture.window <= 31
            and 1 < texture.glcm_bins < 256
            and 1 < texture.glrlm_levels < 256
            and texture.low_hu < texture.high_hu
            and 2.5 <= self.step_mm <= 50
            and 0 < self.threshold < 1
            and 0 <= self.support_mm <= 50
            and 0 <= self.bulk_gain <= 10
            and 0 <= self.reach_mm <= 100
        ):
            raise ValueError("its settings are out of range")


@dataclass(frozen=True)
class Model:
    """Each forest after the first also reads the answer of the one before."""

    settings: Settings
    passes: tuple[Forest, ...]
    # The file's name and the start of its SHA-256, once it has been loaded from one.
    name: str = "unsaved"
    trained_on: tuple[str, ...] = ()

    def to_bytes(self) -> bytes:
        header = {
            "format_version": FORMAT_VERSION,
            "settings": asdict(self.settings),
            "features": [forest.names for forest in self.passes],
            "trained_on": self.trained_on,
        }
        arrays = {
            f"{name}_{number}": getattr(forest, name)
            for number, forest in enumerate(self.passes)
            for name in NODE_ARRAYS
        }
        buffer = io.BytesIO()
        np.savez_compressed(buffer, header=np.array(json.dumps(header)), **arrays)
        return buffer.getvalue()


def parse(content: bytes, name: str) -> Model:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > LARGEST_UNPACKED_BYTES:
            raise ValueError("it unpacks to more than 1 GiB")
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        header = json.loads(str(arrays["header"]))
        check_format("model", header["format_version"], FORMAT_VERSION)
        stored = header["settings"]
        settings = Settings(**stored | {"texture": TextureSettings(**stored["texture"])})
        passes = tuple(
            Forest(tuple(map(str, names)), *(arrays[f"{a}_{number}"] for a in NODE_ARRAYS))
            for number, names in enumerate(header["features"])
        )
    if not passes:
        raise ValueError("it holds no forest")
    return Model(settings, passes, name, tuple(map(str, header.get("trained_on", ()))))
