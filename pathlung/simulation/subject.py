"""A chest with its true labels, which the simulator changes in place."""

from dataclasses import dataclass

import numpy as np

# The bits of a voxel's marks.
LUNG, ON_LEFT, FLUID, AIRWAY, UNKNOWN, LESION = (np.uint8(1 << bit) for bit in range(6))


@dataclass
class Subject:
    """On the working grid. `left` holds everywhere, and the other masks say what a voxel is.

    `lung` is the lung field, with `fluid` and `lesion` in it. Nothing is learnt from `unknown`.
    """

    hu: np.ndarray
    lung: np.ndarray
    left: np.ndarray
    fluid: np.ndarray
    airways: np.ndarray
    unknown: np.ndarray
    lesion: np.ndarray

    @classmethod
    def of(cls, hu: np.ndarray, marks: np.ndarray) -> "Subject":
        bits = (LUNG, ON_LEFT, FLUID, AIRWAY, UNKNOWN, LESION)
        return cls(hu, *((marks & bit) > 0 for bit in bits))

    def marks(self) -> np.ndarray:
        inside = LUNG + self.fluid * FLUID + self.lesion * LESION
        others = self.left * ON_LEFT + self.unknown * UNKNOWN
        return others + np.where(self.lung, inside, self.airways * AIRWAY)

    def side(self, left: bool) -> np.ndarray:
        return self.lung & (self.left == left)

    def __getitem__(self, box: tuple[slice | np.ndarray, ...]) -> "Subject":
        """Of slices it is a view, so that a change to a part is a change to the whole."""
        return Subject(*(image[box] for image in vars(self).values()))

    def paint(self, hu: np.ndarray | float, share: np.ndarray) -> None:
        self.hu += (hu - self.hu) * share
