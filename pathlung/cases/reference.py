"""What an observer drew, in the volume's orientation."""

from dataclasses import dataclass

import numpy as np

NOT_DRAWN = 255
# Right labels and left labels: lungmask's, and LOLA11's lungs or lobes.
LUNGMASK_SIDES = ([1], [2])
LOLA11_SIDES = ([20, 21, 22], [10, 11])


def _present(labels: np.ndarray) -> set[int]:
    """The non-zero labels. Only where the value changes needs a look."""
    flat = labels.ravel()
    return {*np.unique(flat[1:][flat[1:] != flat[:-1]]).tolist(), int(flat[0])} - {0}


def _sides(labels: np.ndarray, present: set[int]) -> np.ndarray | None:
    """None for a mask of 1 alone, which could be one lung or both."""
    for right, left in (LUNGMASK_SIDES, LOLA11_SIDES):
        if present - {1} and present <= {*right, *left}:
            # A few comparisons are far quicker than a look-up for every voxel.
            sides = np.zeros(labels.shape, np.uint8)
            for label in present:
                sides += (labels == label) * np.uint8(1 if label in right else 2)
            return sides
    return None


@dataclass(frozen=True)
class Reference:
    """`lung` includes the lesion. `drawn` is None if all is, and `sides` if the mask has none."""

    lung: np.ndarray
    drawn: np.ndarray | None = None
    sides: np.ndarray | None = None
    lesion: np.ndarray | None = None

    @classmethod
    def of(cls, labels: np.ndarray, lesion: np.ndarray | None = None) -> "Reference":
        """From uint8 labels. 255 is "not drawn" beside other labels, and lung on its own."""
        lung, drawn, present = labels > 0, None, _present(labels)
        if present > {NOT_DRAWN}:
            drawn = labels != NOT_DRAWN
            lung &= drawn
        if lesion is not None:
            lesion = lesion > 0
            lung |= lesion
        return cls(lung, drawn, _sides(labels, present - {NOT_DRAWN}), lesion)

    @classmethod
    def of_lesion(cls, lesion: np.ndarray) -> "Reference":
        return cls(lesion > 0, np.zeros(lesion.shape, bool), None, lesion > 0)

    @classmethod
    def of_result(cls, labels: np.ndarray) -> "Reference":
        """A prediction cannot excuse itself with "not drawn": every label is lung."""
        return cls(labels > 0, None, _sides(labels, _present(labels)))
