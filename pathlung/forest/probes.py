"""Ways to look round from a point: at offsets, at its mirror image, and along rays.

Probes read the context grid, whose voxels are two working voxels wide. Directions are the
patient's (up, back, outwards), so what is learnt on one side holds on the other.
"""

from dataclasses import dataclass

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import in_chunks
from pathlung.forest.spine import Spine
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import distance_to
from pathlung.imaging.sampling import interpolate
from pathlung.stages.descriptors import Features

CELL_MM = 2 * VOXEL_MM
RAY_CELLS = 20

# Opposite directions are listed in pairs.
DIRECTIONS = {
    "up": (1, 0, 0), "down": (-1, 0, 0), "back": (0, 1, 0), "front": (0, -1, 0),
    "out": (0, 0, 1), "in": (0, 0, -1), "back_out": (0, 1, 1), "front_in": (0, -1, -1),
    "front_out": (0, -1, 1), "back_in": (0, 1, -1), "up_out": (1, 0, 1), "down_in": (-1, 0, -1),
    "up_in": (1, 0, -1), "down_out": (-1, 0, 1),
}  # fmt: skip
AXES = ("up", "down", "back", "front", "out", "in")


@kernel
def _march(
    start: int, stop: int, bits: np.ndarray, origins: np.ndarray, sides: np.ndarray,
    steps: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Walk inwards from the ray's end, so that the last hit written is the nearest."""
    for ray in range(steps.shape[1]):
        for point in range(start, stop):
            first = second = third = steps.shape[2] + 5
            for step in range(steps.shape[2] - 1, -1, -1):
                found = bits[np.uint64(origins[point] + steps[sides[point], ray, step])]
                first = step if found & 1 else first
                second = step if found & 2 else second
                third = step if found & 4 else third
            out[0, ray, point], out[1, ray, point], out[2, ray, point] = first, second, third


def signed_distance(mask: np.ndarray, reach: int = 14) -> np.ndarray:
    """Millimetres outside the mask (negative inside), on the context grid."""
    return (distance_to(mask, reach) - distance_to(~mask, reach)) * np.float32(CELL_MM)


@dataclass(frozen=True)
class Probes:
    """Points and their mirror images in context voxels; `left` and `back` in working voxels."""

    points: np.ndarray
    mirrored: np.ndarray
    back: np.ndarray
    left: np.ndarray
    roll: float

    @classmethod
    def at(cls, points: np.ndarray, spine: Spine) -> "Probes":
        """From voxel indices (n, 3) of the working grid."""
        z = points[:, 0]
        back, left = spine.offsets(*points.T)
        mirrored = np.stack([z, *spine.position(z, back, -left)], axis=1)
        halved = (((p - 0.5) / 2).astype(np.float32) for p in (points, mirrored))
        return cls(next(halved), next(halved), back, left, spine.roll)

    @property
    def sides(self) -> np.ndarray:
        """0 for the right, 1 for the left."""
        return (self.left > 0).astype(np.int64)

    def _unit(self, direction: str) -> np.ndarray:
        """The direction in the grid, for the right side and for the left."""
        up, back, out = np.array(DIRECTIONS[direction]) / np.linalg.norm(DIRECTIONS[direction])
        cos, sin = np.cos(self.roll), np.sin(self.roll)
        rows = [(up, back * cos - left * sin, back * sin + left * cos) for left in (-out, out)]
        return np.array(rows, np.float32)

    def read(self, fields: Features, *, here: bool = True, mirror: bool = False) -> Features:
        stack = np.stack(list(fields.values()), axis=-1, dtype=np.float32)
        found = dict(zip(fields, interpolate(stack, self.points), strict=True)) if here else {}
        if mirror:
            names = (f"mirror_{name}" for name in fields)
            found.update(zip(names, interpolate(stack, self.mirrored), strict=True))
        return found

    def read_around(
        self, fields: Features, directions: tuple[str, ...], offsets_mm: tuple[int, ...]
    ) -> Features:
        stack = np.stack(list(fields.values()), axis=-1, dtype=np.float32)
        found: Features = {}
        for direction in directions:
            unit = self._unit(direction).take(self.sides, axis=0)
            for offset in offsets_mm:
                values = interpolate(stack, self.points + unit * (offset / CELL_MM))
                found.update(
                    zip((f"{n}_{direction}_{offset}" for n in fields), values, strict=True)
                )
        return found

    def rays(self, first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
        """Steps (mask, direction, point) to the first voxel of each mask, along DIRECTIONS."""
        bits = np.pad(first + np.uint8(2) * second + np.uint8(4) * third, RAY_CELLS + 1)
        strides = np.array(bits.strides)
        units = np.stack([self._unit(direction) for direction in DIRECTIONS], axis=1)
        steps = np.rint(units[:, :, None] * np.arange(1, RAY_CELLS + 1)[:, None]).astype(np.int64)
        origins = (np.rint(self.points).astype(np.int64) + RAY_CELLS + 1) @ strides
        out = np.empty((3, len(DIRECTIONS), len(origins)), np.float32)
        in_chunks(_march, len(origins), bits.ravel(), origins, self.sides, steps @ strides, out)
        return out
