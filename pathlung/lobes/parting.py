"""Part a lung mask into its lobes, on the scan's own voxels."""

from dataclasses import dataclass

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import in_chunks
from pathlung.imaging.components import Components
from pathlung.imaging.filters import resample
from pathlung.imaging.grid import edges_round
from pathlung.labels import FLUID, LOBES, RIGHT, SIDE_OF_LOBE
from pathlung.lobes import shape
from pathlung.lobes.fissures import follow_fissure
from pathlung.lobes.surface import CELL_MM, Surface
from pathlung.notices import Notice
from pathlung.volume import Volume, centres

MOSTLY_PRIOR = 0.4
# For each border: the lobe that it cuts, and the lobe that it cuts off.
CUTS = {"left_oblique": (1, 2), "right_oblique": (3, 5), "right_horizontal": (3, 4)}


@dataclass(frozen=True)
class Lobes:
    """`seen` is, for each border, the share of it that rests on a fissure that was seen."""

    labels: np.ndarray
    seen: dict[str, float]

    @property
    def notices(self) -> list[Notice]:
        left, right, horizontal = self.seen.values()
        if min(left, (2 * right + horizontal) / 3) >= MOSTLY_PRIOR:
            return []
        shares = ", ".join(
            f"{share:.0%} of the {name.replace('_', ' ')}" for name, share in self.seen.items()
        )
        return [
            Notice(
                f"fissures were seen on {shares} border; the rest follows the lung's shape",
                "lobes_uncertain",
            )
        ]


@kernel
def _start(
    start: int,
    stop: int,
    labels: np.ndarray,
    findings: np.ndarray,
    numbers: tuple[int, ...],
    out: np.ndarray,
) -> None:
    """All of each lung is its upper lobe, but for fluid."""
    right, fluid, right_upper, left_upper = numbers
    for z in range(start, stop):
        for y in range(labels.shape[1]):
            row, any_lung = labels[z, y], 0
            for x in range(np.uint64(len(row))):
                any_lung |= row[x]
            for x in range(np.uint64(len(row) if any_lung else 0)):
                lobe = right_upper if row[x] == right else left_upper
                out[z, y, x] = lobe * ((row[x] > 0) & (findings[z, y, x] != fluid))


@kernel
def _cut(
    start: int, stop: int, places: tuple[np.ndarray, ...], heights: np.ndarray, old: np.uint8,
    new: np.uint8, out: np.ndarray,
) -> None:  # fmt: skip
    """A voxel's cell and height are the sums of its rows of `places`, one for each axis."""
    for z in range(start, stop):
        for y in range(out.shape[1]):
            row, found = out[z, y], False
            for x in range(np.uint64(len(row))):
                found |= row[x] == old
            a, b, c = (
                places[0][z, 0] + places[1][y, 0],
                places[0][z, 1] + places[1][y, 1],
                places[0][z, 2] + places[1][y, 2],
            )
            for x in range(len(row) if found else 0):
                if row[x] == old:
                    u = min(max(a + places[2][x, 0], 0), len(heights) - 1.001)
                    v = min(max(b + places[2][x, 1], 0), heights.shape[1] - 1.001)
                    i, j = int(u), int(v)
                    near = heights[i, j] + (v - j) * (heights[i, j + 1] - heights[i, j])
                    far = heights[i + 1, j] + (v - j) * (heights[i + 1, j + 1] - heights[i + 1, j])
                    row[x] = new if c + places[2][x, 2] > near + (u - i) * (far - near) else old


def cut_off(lobes: np.ndarray, volume: Volume, border: Surface, old: int, new: int) -> None:
    """What is `old` and lies above the border becomes `new`, in place."""
    scaled = border.axes / np.array([CELL_MM, CELL_MM, 1])[:, None]
    places = tuple(
        np.outer(centres(e) - border.origin[n], scaled[:, n]) for n, e in enumerate(volume.edges_mm)
    )
    in_chunks(_cut, len(lobes), places, border.heights_mm, np.uint8(old), np.uint8(new), lobes)


def _join_strays(lobes: np.ndarray) -> None:
    """A lobe's smaller pieces go to the lobe of that lung which they touch most."""
    steps = np.array(lobes.strides)
    for lobe in (*LOBES, *LOBES[2:4]):
        pieces = Components(lobes, value=lobe.value)
        voxels, members = pieces.voxels(np.arange(len(pieces.sizes)) != pieces.sizes.argmax())
        around = lobes.take(voxels[:, None] + np.concatenate([steps, -steps]), mode="clip")
        touching = np.zeros((len(pieces.sizes), len(SIDE_OF_LOBE)))
        np.add.at(touching, (members[:, None], around), 1)
        touching[:, lobe.value] = 0.5
        touching *= np.equal(SIDE_OF_LOBE, SIDE_OF_LOBE[lobe.value])
        lobes.ravel()[voxels] = touching.argmax(axis=1)[members]


def find_lobes(
    volume: Volume, labels: np.ndarray, findings: np.ndarray, roll: float, *, look: bool = True
) -> Lobes:
    """They fill `labels` less pleural fluid. Without a `look` at the scan, shape alone decides."""
    lobes = np.zeros(labels.shape, np.uint8)
    in_chunks(_start, len(lobes), labels, findings, (RIGHT, FLUID, 3, 1), lobes)
    edges = edges_round(volume, labels, (shape.VOXEL_MM,) * 3, 10)
    lung, right = (resample(lobes, volume.edges_mm, edges, least) for least in (1, 3))
    borders, seen = shape.expected_borders(right, lung - right, edges, roll), {}
    for name, (old, new) in CUTS.items():
        border, seen[name] = borders[name], 0.0
        if isinstance(border, Surface):
            if look:
                oblique = borders["right_oblique"] if name == "right_horizontal" else None
                ahead = oblique if isinstance(oblique, Surface) else None
                border, seen[name] = follow_fissure(
                    volume, labels, SIDE_OF_LOBE[old], border, ahead
                )
                borders[name] = border
            cut_off(lobes, volume, border, old, new)
        elif border:
            lobes[lobes == old] = new
    _join_strays(lobes)
    return Lobes(lobes, {name: round(float(share), 3) for name, share in seen.items()})
