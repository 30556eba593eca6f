"""The one volume type that every stage sees."""

import hashlib
from dataclasses import dataclass

import numpy as np

AIR_HU = -1024
MAX_HU = 3071
# What lies outside the field of view. No noise reaches down to it.
PADDING_HU = -2000

Edges = tuple[np.ndarray, ...]


def even_edges(shape: tuple[int, ...], spacing_mm: tuple[float, ...]) -> Edges:
    return tuple(np.arange(n + 1) * float(step) for n, step in zip(shape, spacing_mm, strict=True))


def centres(edges: np.ndarray) -> np.ndarray:
    return (edges[1:] + edges[:-1]) / 2


def slice_areas(mask: np.ndarray) -> np.ndarray:
    """Voxels in each axial slice. numpy counts a whole array far faster than along an axis."""
    return np.array([np.count_nonzero(plane) for plane in mask])


@dataclass(frozen=True)
class Volume:
    """Hounsfield units as int16, indexed (towards the head, the back, the patient's left).

    `edges_mm` holds, for each axis, where its n voxels begin and end (n + 1 rising values), so
    uneven slice steps need no special case. Values may lie outside -1024..3071; stages clip.
    `padding` (y, x) is true outside the field of view.
    """

    hu: np.ndarray
    edges_mm: Edges
    padding: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.hu.shape != tuple(len(edges) - 1 for edges in self.edges_mm):
            raise ValueError("edges_mm needs one more value than hu has voxels, on each axis")
        # One dtype, layout and write flag, so that each kernel compiles once.
        hu = np.ascontiguousarray(self.hu, dtype=np.int16).view()
        hu.flags.writeable = False
        object.__setattr__(self, "hu", hu)

    @property
    def spacing_mm(self) -> tuple[float, ...]:
        """The usual step along each axis."""
        return tuple(float(np.median(np.diff(edges))) for edges in self.edges_mm)

    def flipped(self, axes: tuple[int, ...]) -> "Volume":
        edges = (e[-1] - e[::-1] if axis in axes else e for axis, e in enumerate(self.edges_mm))
        padding = None if self.padding is None else np.flip(self.padding[None], axes)[0]
        return Volume(np.flip(self.hu, axes), tuple(edges), padding)

    def signature(self) -> str:
        """The same for the same voxels, in any file format."""
        sample = self.hu[::3, ::17, ::17].clip(-1000, 1000)
        return hashlib.sha256(sample.tobytes()).hexdigest()[:16]

    def volume_ml(self, mask: np.ndarray) -> float:
        depth, height, width = (np.diff(edges) for edges in self.edges_mm)
        if np.allclose(height, height[0]) and np.allclose(width, width[0]):
            areas = slice_areas(mask) * height[0] * width[0]
        else:
            areas = np.array([height @ (plane > 0) @ width for plane in mask])
        return float(areas @ depth) / 1000
