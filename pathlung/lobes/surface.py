"""A smooth sheet, as heights over a plane. Positions are (z, y, x) in the volume's mm."""

from dataclasses import dataclass, replace

import numpy as np

from pathlung.imaging.sampling import interpolate

CELL_MM = 3.0
# A fit has one free height for this many cells a side.
KNOT_CELLS = 4


@dataclass(frozen=True)
class Surface:
    """The rows of `axes` run across, along and up. `heights_mm` begin at `origin`, CELL_MM
    apart."""

    origin: np.ndarray
    axes: np.ndarray
    heights_mm: np.ndarray

    @classmethod
    def through(cls, points: np.ndarray, up: np.ndarray, region: np.ndarray) -> "Surface":
        """Fitted to `points` (n, 3), and wide enough to part all of `region` (m, 3)."""
        middle = points.mean(axis=0)
        # `up` keeps a small patch from tipping the plane on its edge.
        spread = np.cov(points.T) + 100 * (np.eye(3) - np.outer(up, up))
        axes = np.linalg.eigh(spread)[1].T[::-1].copy()
        axes[2] *= np.sign(axes[2] @ up) or 1
        flat = (region - middle) @ axes[:2].T
        low = flat.min(axis=0) - 2 * CELL_MM
        shape = np.ceil((flat.max(axis=0) - low) / CELL_MM).astype(int) + 3
        plane = cls(middle + low @ axes[:2], axes, np.zeros(shape, np.float32))
        local = (points - plane.origin) @ axes.T
        cells = np.rint(local[:, :2] / CELL_MM).astype(int).clip(0, shape - 1)
        index = np.ravel_multi_index(tuple(cells.T), tuple(shape))
        count, total = (
            np.bincount(index, w, shape.prod()).reshape(shape) for w in (None, local[:, 2])
        )
        return plane.raised(bridge(total / np.maximum(count, 1), np.minimum(count, 1), 1.0, 1e-4))

    def raised(self, by_mm: np.ndarray) -> "Surface":
        return replace(self, heights_mm=(self.heights_mm + by_mm).astype(np.float32))

    def above(self, points: np.ndarray) -> np.ndarray:
        """How far each of the points (..., 3) lies above the sheet."""
        u, v, w = ((points - self.origin) @ self.axes.T).reshape(-1, 3).T
        cells = np.stack([0 * u, u / CELL_MM, v / CELL_MM], 1)
        heights = interpolate(self.heights_mm[None, ..., None].copy(), cells)[0]
        return (w - heights).reshape(points.shape[:-1])

    def points(self, per_cell: int = 1) -> np.ndarray:
        """(across, along, 3) on the sheet, `per_cell` of them a cell's side."""
        u, v = ((np.arange(n * per_cell) + 0.5) / per_cell - 0.5 for n in self.heights_mm.shape)
        cells = np.stack(np.broadcast_arrays(0, u[:, None], v), -1)
        flat = self.origin + cells[..., 1:] * CELL_MM @ self.axes[:2]
        return flat - self.above(flat)[..., None] * self.axes[2]


def _basis(count: int) -> np.ndarray:
    """Quadratic B-splines (cell, knot)."""
    away = np.abs(np.arange(count)[:, None] / KNOT_CELLS + 0.5 - np.arange(count // KNOT_CELLS + 3))
    return np.where(away < 0.5, 0.75 - away**2, 0.5 * np.maximum(1.5 - away, 0) ** 2)


def bridge(values: np.ndarray, weights: np.ndarray, stiffness: float, anchor: float) -> np.ndarray:
    """A thin plate through the weighted values, which `anchor` draws to zero where there are
    none."""
    across, along = map(_basis, values.shape)
    size = across.shape[1] * along.shape[1]
    pairs = [(b[:, :, None] * b[:, None]).reshape(len(b), -1) for b in (across, along)]
    shape = (across.shape[1],) * 2 + (along.shape[1],) * 2
    matrix = (
        (pairs[0].T @ weights @ pairs[1]).reshape(shape).transpose(0, 2, 1, 3).reshape(size, size)
    )
    a, b = (
        [(d := np.diff(np.eye(n), order, axis=0)).T @ d for order in range(3)] for n in shape[1:3]
    )
    bending = np.kron(a[2], b[0]) + 2 * np.kron(a[1], b[1]) + np.kron(a[0], b[2])
    matrix += stiffness * bending + anchor * np.eye(size)
    knots = np.linalg.solve(matrix, (across.T @ (weights * values) @ along).ravel())
    return across @ knots.reshape(shape[1:3]) @ along.T
