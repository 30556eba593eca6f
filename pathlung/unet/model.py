"""A trained U-Net and its file: ONNX, with the first mask's weights and a checksum as metadata."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from pathlung.compute.onnx_file import check_seal, header_of, open_session
from pathlung.compute.threads import in_chunks
from pathlung.errors import check_format
from pathlung.unet.first_mask import FirstMask
from pathlung.unet.recipe import MULTIPLE, Recipe
from pathlung.volume import AIR_HU

FORMAT_VERSION = 1
INPUT, OUTPUT = "slices", "lung"


@dataclass(frozen=True)
class UNetSettings:
    method: str = "unet"
    recipe: Recipe = field(default_factory=Recipe)
    threshold: float = 0.5

    def __post_init__(self) -> None:
        if self.method != "unet" or not 0 < self.threshold < 1:
            raise ValueError("its settings are out of range")


@dataclass(frozen=True)
class Prediction:
    """Each is shaped like the slices."""

    denoised: np.ndarray
    first_mask: np.ndarray
    probability: np.ndarray


@dataclass(frozen=True)
class UNetModel:
    settings: UNetSettings
    first_mask: FirstMask | None
    session: Any
    name: str
    content: bytes
    trained_on: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        """A session cannot go to another process, and its file can."""
        return parse, (self.content, self.name)

    def _refine(self, inputs: np.ndarray) -> int:
        """Replace one slice's mask by the network's until its contour rests; count the passes."""
        threshold, passes, moved = self.settings.threshold, 0, True
        while moved and passes < self.settings.recipe.passes:
            mask = self.session.run([OUTPUT], {INPUT: inputs[None]})[0][0]
            # One pass is enough only where it finds no lung.
            before = inputs[1] > threshold if passes else np.zeros(mask.shape, bool)
            moved = not np.array_equal(mask > threshold, before)
            inputs[1], passes = mask, passes + 1
        return passes

    def predict(self, hu: np.ndarray) -> Prediction:
        """Each axial slice of the working grid on its own."""
        size = np.array(hu.shape[1:])
        spare = -size % MULTIPLE
        own = tuple(map(slice, spare // 2, spare // 2 + size))
        denoised, first, probability = np.empty((3, *hu.shape), np.float32)

        def work(start: int, stop: int) -> None:
            for z in range(start, stop):
                inputs = np.zeros((2, *(size + spare)), np.float32)
                inputs[0] = AIR_HU
                inputs[:, *own] = self.settings.recipe.inputs(hu[z : z + 1], self.first_mask)[0]
                denoised[z], first[z] = inputs[:, *own]
                self._refine(inputs)
                probability[z] = inputs[1][own]

        in_chunks(work, len(hu))
        return Prediction(denoised, first, probability)


def header(settings: UNetSettings, first_mask: FirstMask | None) -> dict[str, Any]:
    weights = first_mask and {name: array.tolist() for name, array in vars(first_mask).items()}
    return {"format_version": FORMAT_VERSION, "settings": asdict(settings), "first_mask": weights}


def parse(content: bytes, name: str) -> UNetModel:
    check_seal(content)
    stored = header_of(content)
    check_format("model", stored["format_version"], FORMAT_VERSION)
    settings = stored["settings"] | {"recipe": Recipe(**stored["settings"]["recipe"])}
    weights = {k: np.array(v, np.float32) for k, v in (stored["first_mask"] or {}).items()}
    first_mask = FirstMask(**weights) if weights else None
    # Our own threads take a slice each, which makes their count of no account.
    return UNetModel(UNetSettings(**settings), first_mask, open_session(content, 1), name, content)
