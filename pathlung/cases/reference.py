"""What an observer drew or a method found, in the volume's orientation."""

from dataclasses import dataclass

import numpy as np

from pathlung.imaging.runs import distinct_values
from pathlung.io.masks import Mask
from pathlung.labels import LOBE_NUMBERS, SCHEMES, SIDE_OF_LOBE


def _renumbered(labels: np.ndarray, numbers: dict[int, int]) -> np.ndarray:
    """A few comparisons are far quicker than a look-up for every voxel."""
    if all(old == new for old, new in numbers.items()):
        return labels
    out = np.zeros(labels.shape, np.uint8)
    for old, new in numbers.items():
        out += (labels == old) * np.uint8(new)
    return out


def sides_and_lobes(labels: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """In our numbers, where the labels fit a known scheme. 1 alone could be one lung or both."""
    present = set(distinct_values(labels).tolist()) - {0}
    for scheme in SCHEMES.values():
        if present - {1} and present <= set(scheme.lungs):
            return _renumbered(labels, {n: scheme.lungs.index(n) + 1 for n in present}), None
    for numbers in LOBE_NUMBERS:
        # 1, 2 and 3 are as often two lungs and their disease.
        if len(present) > 1 and present <= set(numbers) and not present <= {1, 2, 3}:
            lobes = {number: numbers.index(number) + 1 for number in present}
            sides = {number: SIDE_OF_LOBE[lobe] for number, lobe in lobes.items()}
            return _renumbered(labels, sides), _renumbered(labels, lobes)
    return None, None


@dataclass(frozen=True)
class Reference:
    """`lung` includes lesion and effusion. `drawn` is None if all is; the rest, if not known."""

    lung: np.ndarray
    drawn: np.ndarray | None = None
    sides: np.ndarray | None = None
    lesion: np.ndarray | None = None
    effusion: np.ndarray | None = None
    lobes: np.ndarray | None = None
    structures: str | None = None

    @classmethod
    def of(
        cls, lung: Mask | None, lesion: Mask | None = None, effusion: Mask | None = None
    ) -> "Reference":
        """A lesion or an effusion alone is a reference in which no lung is drawn."""
        masks = [mask for mask in (lung, lesion, effusion) if mask]
        inside = [None if mask is None else mask.labels > 0 for mask in (lung, lesion, effusion)]
        field = inside[0] if inside[0] is not None else np.zeros(masks[0].labels.shape, bool)
        for part in inside[1:]:
            field |= False if part is None else part
        names = "+".join(filter(None, (mask.structures for mask in masks))) or None
        if lung is None:
            return cls(field, np.zeros_like(field), None, inside[1], inside[2], None, names)
        sides, lobes = sides_and_lobes(lung.labels)
        lobes = lobes if lung.lobes is None else lung.lobes
        return cls(field, lung.drawn, sides, inside[1], inside[2], lobes, names)
