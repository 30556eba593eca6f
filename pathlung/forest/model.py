"""Trained forests and their file: JSON settings and node arrays in an .npz, with no pickle."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from pathlung.errors import PathlungError
from pathlung.forest.trees import NODE_ARRAYS, Forest
from pathlung.io.atomic import writing
from pathlung.stages.texture import TextureSettings

FORMAT_VERSION = 1
LARGEST_MODEL_BYTES = 2**30


@dataclass(frozen=True)
class Settings:
    """How descriptors are made and votes are read. `paper` has texture alone, on the scan's own
    pixels; `forest` has texture on the working grid, and context."""

    method: str
    texture: TextureSettings = field(default_factory=TextureSettings)
    step_mm: float = 7.5
    threshold: float = 0.5
    # A vote counts no more than the mean vote within about this distance.
    support_mm: float = 0.0
    # The threshold rises towards one half by this times the mean vote within about 20 mm.
    bulk_gain: float = 0.0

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
        ):
            raise ValueError("its settings are out of range")


@dataclass(frozen=True)
class Model:
    """Each forest after the first also reads the answer of the one before."""

    settings: Settings
    passes: tuple[Forest, ...]
    # The file's name and the start of its SHA-256, once it has been loaded from one.
    name: str = "unsaved"

    def save(self, path: str | Path) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "settings": asdict(self.settings),
            "features": [forest.names for forest in self.passes],
        }
        arrays = {
            f"{name}_{number}": getattr(forest, name)
            for number, forest in enumerate(self.passes)
            for name in NODE_ARRAYS
        }
        with writing(Path(path)) as temporary, temporary.open("wb") as file:
            np.savez_compressed(file, header=np.array(json.dumps(header)), **arrays)


def check_format(version: object, known: int) -> None:
    if version != known:
        raise PathlungError(
            f"model format {version}, but this pathlung reads format {known}; upgrade pathlung"
        )


def parse_forests(content: bytes, name: str) -> Model:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > LARGEST_MODEL_BYTES:
            raise ValueError("it unpacks to more than 1 GiB")
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        header = json.loads(str(arrays["header"]))
        check_format(header["format_version"], FORMAT_VERSION)
        stored = header["settings"]
        settings = Settings(**stored | {"texture": TextureSettings(**stored["texture"])})
        passes = tuple(
            Forest(tuple(map(str, names)), *(arrays[f"{a}_{number}"] for a in NODE_ARRAYS))
            for number, names in enumerate(header["features"])
        )
    if not passes:
        raise ValueError("it holds no forest")
    return Model(settings, passes, name)
