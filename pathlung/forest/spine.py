"""The spine and the midline: the frame in which positions and sides are measured."""

from dataclasses import dataclass

import numpy as np

from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_MM

# From the middle of a vertebral body back to its arch.
ARCH_VOXELS = round(30 / VOXEL_MM)
WANDER_VOXELS = round(25 / VOXEL_MM)


@dataclass(frozen=True)
class Spine:
    """The vertebral body's centre in each working slice, and the patient's roll in radians."""

    y: np.ndarray
    x: np.ndarray
    roll: float

    def offsets(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Voxels behind the spine, and to the patient's left of the midline."""
        dy, dx = y - self.y[z], x - self.x[z]
        cos, sin = np.float32(np.cos(self.roll)), np.float32(np.sin(self.roll))
        return dy * cos + dx * sin, dx * cos - dy * sin

    def position(
        self, z: np.ndarray, back: np.ndarray, left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `offsets`: (y, x)."""
        cos, sin = np.float32(np.cos(self.roll)), np.float32(np.sin(self.roll))
        return self.y[z] + back * cos - left * sin, self.x[z] + back * sin + left * cos

    def leftwards(self, shape: tuple[int, ...]) -> np.ndarray:
        """Every voxel's distance to the left of the midline."""
        z, y, x = np.indices(shape, dtype=np.int16, sparse=True)
        return self.offsets(z, y, x)[1]


def boniness(hu: np.ndarray) -> np.ndarray:
    """0 for soft tissue to 1 for bone. It saturates early, so that metal cannot dominate."""
    scaled = hu - np.float32(90)
    scaled /= 130
    return scaled.clip(0, 1, out=scaled)


def find_spine(hu: np.ndarray, body: np.ndarray, lungs: np.ndarray) -> Spine:
    """The column of bone with more bone behind it; an aorta full of contrast has none."""
    bone = boniness(hu) * body
    levels = np.flatnonzero(lungs.any(axis=(1, 2)))
    chest = slice(levels[0], levels[-1] + 1)
    blurred = blur(bone[::2], (20 / VOXEL_MM / 2, 8 / VOXEL_MM, 8 / VOXEL_MM))
    behind = np.minimum(np.arange(hu.shape[1]) + ARCH_VOXELS, hu.shape[1] - 1)
    score = blurred * (0.05 + blurred[:, behind])

    # The square root favours what runs the whole length over what is bright at one level.
    overall = np.sqrt(score[chest.start // 2 : chest.stop // 2 + 1]).mean(axis=0) + 1e-3
    rows = np.flatnonzero(lungs.max(axis=0).any(axis=1))
    depth = (np.arange(hu.shape[1]) - rows[0]) / max(rows[-1] - rows[0], 1)
    overall *= np.exp(-0.5 * ((depth - 0.72) / 0.2) ** 2)[:, None]
    footprint = body[chest].sum(axis=0, dtype=np.int16).sum(axis=0)
    columns = np.arange(hu.shape[2])
    middle = footprint @ columns / footprint.sum()
    overall *= 0.7 + 0.3 * np.exp(-0.5 * ((columns - middle) / WANDER_VOXELS) ** 2)
    row, column = np.unravel_index(overall.argmax(), overall.shape)

    near = np.exp(
        -0.5 * ((np.arange(hu.shape[1])[:, None] - row) / (1.5 * WANDER_VOXELS)) ** 2
        - 0.5 * ((columns - column) / WANDER_VOXELS) ** 2
    ).astype(np.float32)
    peaks = ((score + 1e-3) * near).reshape(len(score), -1).argmax(axis=1)
    track = np.stack(np.unravel_index(peaks, near.shape)).repeat(2, axis=1)[:, : len(hu)]
    y, x = blur(track[None], (0, 0, 25 / VOXEL_MM))[0]
    return _align(Spine(y, x, 0.0), bone, chest)


def _align(spine: Spine, bone: np.ndarray, chest: slice) -> Spine:
    """Roll and shift the midline until the skeleton mirrors best about it."""
    skeleton = np.sqrt(blur(bone[chest].mean(axis=0)[None], (0, 1.5, 1.5))[0])
    padded, level = np.pad(skeleton, 1), (chest.start + chest.stop) // 2
    back, left = np.mgrid[-70:30:2, 2:64:2].reshape(2, -1).astype(np.float32)
    shifts = np.array([0, -1, 1, -2, 2])
    rolls = np.radians(sorted(range(-16, 17, 2), key=abs))
    symmetry = np.empty((len(shifts), len(rolls)))
    for number, roll in enumerate(rolls):
        turned = Spine(spine.y, spine.x, roll).position(
            np.array(level), back, np.stack([left, -left])
        )
        y, x = np.rint(turned).astype(np.int32) + 1
        rows = y.clip(0, len(padded) - 1) * padded.shape[1]
        halves = padded.take(rows + (x + shifts[:, None, None]).clip(0, padded.shape[1] - 1))
        shared = 2 * (halves[:, 0] * halves[:, 1]).sum(axis=1)
        symmetry[:, number] = shared / ((halves**2).sum(axis=(1, 2)) + 1e-6)
    shift, best = np.unravel_index(symmetry.argmax(), symmetry.shape)
    # Half a chest has no symmetry to go by.
    if symmetry[shift, best] <= 0.6:
        return spine
    return Spine(spine.y, spine.x + int(shifts[shift]), rolls[best])
