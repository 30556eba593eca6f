"""What is done to a slice before and round the network. Training and use share it."""

from dataclasses import dataclass

import numpy as np

from pathlung.unet.first_mask import FirstMask
from pathlung.unet.wiener import wiener

# The network halves a slice four times.
MULTIPLE = 16
MOST_PASSES = 10


@dataclass(frozen=True)
class Recipe:
    """The defaults are the whole method. The paper's Table 2 leaves steps out."""

    denoise: bool = True
    texture: bool = True
    # The most times that the network sees a slice.
    passes: int = 3

    def __post_init__(self) -> None:
        if not isinstance(self.passes, int) or not 1 <= self.passes <= MOST_PASSES:
            raise ValueError("its settings are out of range")

    def cleaned(self, slices: np.ndarray) -> np.ndarray:
        return wiener(slices) if self.denoise else slices.astype(np.float32)

    def inputs(self, slices: np.ndarray, first_mask: FirstMask | None) -> np.ndarray:
        """(slice, 2, y, x): HU, and the mask that the first pass starts from."""
        hu = self.cleaned(slices)
        return np.stack([hu, first_mask.draw(hu) if first_mask else np.zeros_like(hu)], axis=1)
