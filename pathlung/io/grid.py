"""Where a file's voxels lie in the patient, and the way between its axis order and ours."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from pathlung.errors import PathlungError
from pathlung.volume import Edges

# 1024 x 1024 x 8192.
LARGEST_VOXELS = 2**33
LONGEST_AXIS = 32767
LARGEST_FIELD_MM = 3000
LARGEST_FIELD_LITRES = 2500
# Two grids are the same if no voxel is further than this share of a voxel from its twin.
SAME_GRID_VOXELS = 0.1

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_LETTERS = ("LR", "PA", "SI")

# For each file axis (i, j, k): the patient axis (x, y, z) that it follows, and whether backwards.
Axes = tuple[tuple[int, bool], ...]


def check_size(shape: tuple[int, ...]) -> None:
    """Call before allocating."""
    size = "x".join(map(str, shape))
    if min(shape) < 1:
        raise PathlungError(f"its size is {size}, which holds no voxels")
    if math.prod(map(int, shape)) > LARGEST_VOXELS or max(shape) > LONGEST_AXIS:
        raise PathlungError(
            f"its size is {size}; the limit is 1024x1024x8192 voxels and {LONGEST_AXIS} an axis"
        )


def three_dimensional(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """A file's size (i, j, k, ...) without trailing axes of length 1."""
    i, j, k, *rest = (*map(int, shape), 1, 1)
    if any(n != 1 for n in rest):
        raise PathlungError(
            f"it is 4D ({'x'.join(map(str, shape))}); save one phase as a 3D file, for example "
            "nibabel.load(path).slicer[..., 0].to_filename('phase0.nii.gz')"
        )
    check_size((i, j, k))
    return i, j, k


def nearest_axes(matrix: np.ndarray) -> Axes:
    unit = matrix / np.linalg.norm(matrix, axis=0)
    order = max(itertools.permutations(range(3)), key=lambda o: np.abs(unit[o, range(3)]).sum())
    return tuple((axis, bool(unit[axis, i] < 0)) for i, axis in enumerate(order))


def parse_orientation(code: str) -> Axes:
    """Three letters such as LPS: where each of the file's axes points."""
    axes = [
        (axis, bool(pair.index(letter)))
        for letter in code.strip().upper()
        for axis, pair in enumerate(_LETTERS)
        if letter in pair
    ]
    if len(code.strip()) != 3 or sorted(axis for axis, _ in axes) != [0, 1, 2]:
        raise PathlungError(
            f"orientation '{code}' is not one letter each of L/R, P/A and S/I, such as LPS"
        )
    return tuple(axes)


def _backwards(axes: Axes) -> tuple[int, ...]:
    return tuple(2 - i for i, (_, backwards) in enumerate(axes) if backwards)


def reorder(array: np.ndarray, axes: Axes) -> np.ndarray:
    """A view of a file's array (k, j, i) as (z, y, x)."""
    flipped = np.flip(array, _backwards(axes))
    return flipped.transpose(np.argsort([2 - axis for axis, _ in axes[::-1]]))


def restore(array: np.ndarray, axes: Axes) -> np.ndarray:
    """The inverse of `reorder`."""
    turned = array.transpose([2 - axis for axis, _ in axes[::-1]])
    return np.flip(turned, _backwards(axes))


@dataclass(frozen=True)
class Grid:
    """`affine` takes voxel indices (i, j, k) to LPS mm. Arrays on a grid are indexed (k, j, i).

    An uneven stack has its true `slice_origins_mm` (k, 3); `affine` then has the mean step.
    """

    shape: tuple[int, int, int]
    affine: np.ndarray
    slice_origins_mm: np.ndarray | None = None

    def __post_init__(self) -> None:
        check_size(self.shape)
        lengths = np.linalg.norm(self.affine[:3, :3], axis=0)
        if not np.isfinite(self.affine).all() or lengths.min() < 1e-6:
            raise PathlungError("its header has a zero or invalid voxel size or position")
        if abs(np.linalg.det(self.affine[:3, :3] / lengths)) < 0.5:
            raise PathlungError("its header's axes are nearly parallel")
        field = self.spacing_mm * self.shape
        if field.max() > LARGEST_FIELD_MM or field.prod() > LARGEST_FIELD_LITRES * 1e6:
            raise PathlungError(
                f"its header gives a field of view of {' x '.join(f'{n:.0f}' for n in field)} mm, "
                f"beyond the limit of {LARGEST_FIELD_MM} mm an axis and {LARGEST_FIELD_LITRES} "
                "litres; check the voxel size"
            )

    @property
    def squared(self) -> np.ndarray:
        """`affine` without shear, for formats that hold none. Voxels keep their volume."""
        rotation, triangle = np.linalg.qr(self.affine[:3, :3])
        affine = self.affine.copy()
        affine[:3, :3] = rotation * np.diag(triangle)
        return affine

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.squared[:3, :3], axis=0)

    @property
    def tilt_degrees(self) -> float:
        cosine = self.spacing_mm[2] / np.linalg.norm(self.affine[:3, 2])
        return float(np.degrees(np.arccos(min(cosine, 1.0))))

    @property
    def axes(self) -> Axes:
        return nearest_axes(self.squared[:3, :3])

    @property
    def orientation(self) -> str:
        return "".join(_LETTERS[axis][backwards] for axis, backwards in self.axes)

    def slice_positions_mm(self) -> np.ndarray:
        """Along the slices' normal, from the first."""
        if self.slice_origins_mm is None:
            return np.arange(self.shape[2]) * self.spacing_mm[2]
        normal = self.squared[:3, 2] / self.spacing_mm[2]
        return (self.slice_origins_mm - self.slice_origins_mm[0]) @ normal

    def edges_mm(self, axes: Axes) -> Edges:
        """Voxel edges after `reorder`. A slice reaches halfway to the next."""
        widths = [np.full(n, step) for n, step in zip(self.shape, self.spacing_mm, strict=True)]
        if self.slice_origins_mm is not None:
            steps = np.pad(np.diff(self.slice_positions_mm()), 1, mode="edge")
            widths[2] = (steps[1:] + steps[:-1]) / 2
        edges = {
            axis: np.concatenate([[0], (width[::-1] if backwards else width).cumsum()])
            for width, (axis, backwards) in zip(widths, axes, strict=True)
        }
        return edges[2], edges[1], edges[0]

    def indices_of(self, points_mm: np.ndarray) -> np.ndarray:
        """Fractional voxel indices (n, 3: i, j, k) of LPS points."""
        inverse = np.linalg.inv(self.affine[:3, :3])
        indices = (points_mm - self.affine[:3, 3]) @ inverse.T
        if self.slice_origins_mm is not None:
            even = self.slice_positions_mm() / self.spacing_mm[2]
            within = np.interp(indices[:, 2], even, np.arange(len(even)))
            indices[:, 2] += within - np.clip(indices[:, 2], 0, even[-1])
        return indices

    def align(self, array: np.ndarray, other: "Grid") -> np.ndarray:
        """An array on `other` in this grid's axis order, if one is a box of the other's voxels."""
        corners = np.array(list(itertools.product(*((0, n - 1) for n in other.shape))))
        # A mask from a tool that drops shear still belongs to its scan.
        for own, theirs in itertools.product(
            (self.affine, self.squared), (other.affine, other.squared)
        ):
            mapping = np.linalg.inv(own) @ theirs
            axes = nearest_axes(mapping[:3, :3])
            expected = np.zeros(corners.shape)
            for i, (axis, backwards) in enumerate(axes):
                expected[:, axis] = (
                    other.shape[i] - 1 - corners[:, i] if backwards else corners[:, i]
                )
            offsets = corners @ mapping[:3, :3].T + mapping[:3, 3] - expected
            if np.abs(offsets - np.rint(offsets[0])).max() > SAME_GRID_VOXELS:
                continue
            aligned, before = reorder(array, axes), np.rint(offsets[0][::-1]).astype(int)
            margins = np.stack([before, np.subtract(self.shape[::-1], aligned.shape) - before], 1)
            if (margins >= 0).all():
                return np.pad(aligned, margins) if margins.any() else aligned
            if (margins <= 0).all():
                inner = aligned[*map(slice, -before, self.shape[::-1] - before)]
                if np.count_nonzero(inner) == np.count_nonzero(aligned):
                    return inner
        raise PathlungError(f"it is on another grid ({other}) than its scan ({self}); resample it")

    def __str__(self) -> str:
        spacing = " x ".join(f"{step:.4g}" for step in self.spacing_mm)
        origin = ", ".join(f"{value:.1f}" for value in self.affine[:3, 3])
        return f"{'x'.join(map(str, self.shape))} voxels of {spacing} mm from {origin}"
