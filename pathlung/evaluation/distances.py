"""Exact distances between two surfaces. Points are sorted into boxes, and few boxes can be
nearest."""

from dataclasses import dataclass

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import concurrently, in_chunks
from pathlung.imaging.morphology import erode
from pathlung.volume import Edges, centres

BOX_MM = 12


@dataclass(frozen=True)
class Cloud:
    """`points` (3, n) in mm, box by box. Box b has those from `starts[b]`, within `bounds[:, :,
    b]`."""

    points: np.ndarray
    starts: np.ndarray
    bounds: np.ndarray

    @classmethod
    def of(cls, voxels: np.ndarray, edges: Edges) -> "Cloud":
        """From flat indices."""
        indices = np.unravel_index(voxels, [len(e) - 1 for e in edges])
        cells = [((centres(e) - e[0]) // BOX_MM).astype(np.int64) for e in edges]
        boxes = np.ravel_multi_index(
            [c[i] for c, i in zip(cells, indices, strict=True)], [c[-1] + 1 for c in cells]
        )
        order = np.argsort(boxes.astype(np.min_scalar_type(boxes.max())), kind="stable")
        points = np.stack([centres(e)[i[order]] for e, i in zip(edges, indices, strict=True)])
        starts = np.flatnonzero(np.diff(boxes[order], prepend=-1))
        bounds = np.stack(
            [ends.reduceat(points, starts, axis=1) for ends in (np.minimum, np.maximum)]
        )
        return cls(points, np.append(starts, len(voxels)), np.ascontiguousarray(bounds))


@kernel
def _nearest(
    start: int, stop: int, points: np.ndarray, starts: np.ndarray, bounds: np.ndarray,
    targets: np.ndarray, target_starts: np.ndarray, target_bounds: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    count = target_bounds.shape[2]
    gaps, near = np.empty(count), np.empty(count, np.int64)
    for box in range(start, stop):
        # No point of this box is further than `most` from its nearest target.
        most, closest = np.inf, 0
        for other in range(count):
            gap = span = 0.0
            for axis in range(3):
                below = target_bounds[0, axis, other] - bounds[1, axis, box]
                above = bounds[0, axis, box] - target_bounds[1, axis, other]
                gap += max(below, above, 0.0) ** 2
                span += min(below, above) ** 2
            gaps[other], closest, most = gap, other if span < most else closest, min(most, span)
        found = 0
        for other in range(count):
            near[found] = other
            found += gaps[other] <= most
        for point in range(starts[box], starts[box + 1]):
            best, last = np.inf, closest
            z, y, x = points[0, point], points[1, point], points[2, point]
            # The last point's nearest box comes first, and then rules most others out.
            for turn in range(-1, found):
                other, gap = near[turn] if turn >= 0 else last, 0.0
                for axis in range(3):
                    at = points[axis, point]
                    gap += (
                        max(
                            target_bounds[0, axis, other] - at,
                            at - target_bounds[1, axis, other],
                            0.0,
                        )
                        ** 2
                    )
                if gap >= best or (turn >= 0 and other == last):
                    continue
                for k in range(
                    np.uint64(target_starts[other]), np.uint64(target_starts[other + 1])
                ):
                    squared = (
                        (targets[0, k] - z) ** 2
                        + (targets[1, k] - y) ** 2
                        + (targets[2, k] - x) ** 2
                    )
                    if squared < best:
                        best, closest = squared, other
            out[point] = np.sqrt(best)


def _surface(mask: np.ndarray, drawn: np.ndarray | None) -> np.ndarray:
    """Flat indices. Where drawing merely stops, there is no surface."""
    inner = erode(mask if drawn is None else mask | ~drawn)
    inner[[0, -1]] = inner[:, [0, -1]] = inner[:, :, [0, -1]] = False
    return np.flatnonzero(np.greater(mask, inner, out=inner))


def surface_distances(
    edges: Edges, first: np.ndarray, second: np.ndarray, drawn: np.ndarray | None = None
) -> np.ndarray:
    """From each surface voxel of either mask to the other's surface, in mm."""
    a, b = concurrently(lambda: _surface(first, drawn), lambda: _surface(second, drawn))
    if not len(a) or not len(b):
        return np.zeros(0)

    def one_way(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        out = np.zeros(len(own))
        if len(apart := own[other[np.searchsorted(other, own).clip(max=len(other) - 1)] != own]):
            source, target = Cloud.of(apart, edges), Cloud.of(other, edges)
            in_chunks(
                _nearest,
                len(source.starts) - 1,
                *vars(source).values(),
                *vars(target).values(),
                out,
            )
        return out

    return np.concatenate(concurrently(lambda: one_way(a, b), lambda: one_way(b, a)))
