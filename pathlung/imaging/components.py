"""Connected components, kept as runs of voxels: most uses never need an image of labels."""

import numpy as np

from pathlung.compute.kernels import kernel


@kernel
def _root(parent: np.ndarray, run: int) -> int:
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = parent[run]
    return run


@kernel
def _label_runs(
    runs: np.ndarray, width: int, height: int, planar: bool, parent: np.ndarray, sizes: np.ndarray
) -> int:
    """Union-find. `runs` hold begin and end in rows of `width`; `parent` becomes their labels."""
    for back in (width, width * height):
        other = 0
        for run in range(len(runs) if back == width or not planar else 0):
            begin, end = runs[run, 0] - back, runs[run, 1] - back
            while runs[other, 1] <= begin:
                other += 1
            for touching in range(other, run):
                if runs[touching, 0] >= end:
                    break
                first, second = _root(parent, run), _root(parent, touching)
                parent[max(first, second)] = min(first, second)
    found = 0
    for run in range(len(runs)):
        # A parent comes before its children, and by then holds its label.
        if parent[run] == run:
            found += 1
            parent[run] = found
        else:
            parent[run] = parent[parent[run]]
        sizes[parent[run]] += runs[run, 1] - runs[run, 0]
    return found


@kernel
def _paint(runs: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for run in range(len(runs)):
        value = values[run]
        if value:
            for voxel in range(np.uint64(runs[run, 0]), np.uint64(runs[run, 1])):
                out[voxel] = value


@kernel
def _count(runs: np.ndarray, labels: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    for run in range(len(runs)):
        total = 0
        for voxel in range(np.uint64(runs[run, 0]), np.uint64(runs[run, 1])):
            total += mask[voxel]
        out[labels[run]] += total


class Components:
    """The face-connected pieces of a mask, numbered from 1. With `planar`, within axial slices.

    `sizes` and every table have an entry for each piece, after one for the background.
    """

    def __init__(self, mask: np.ndarray, *, planar: bool = False) -> None:
        self._shape = depth, height, width = mask.shape
        # A blank row and column keep runs and slices apart.
        padded = np.zeros((depth, height + 1, width + 1), bool)
        padded[:, :-1, 1:] = mask
        flat = padded.ravel()
        runs = np.flatnonzero(flat[1:] != flat[:-1]).reshape(-1, 2)
        self._labels, sizes = np.arange(len(runs)), np.zeros(len(runs) + 1, np.int64)
        found = _label_runs(runs, width + 1, height + 1, planar, self._labels, sizes)
        self.sizes = sizes[: found + 1]
        rows = runs[:, :1] // (width + 1)
        self._runs = runs - rows - rows // (height + 1) * width

    def paint(self, table: np.ndarray) -> np.ndarray:
        """An image of each piece's entry in a table of bool or uint8. The background is zero."""
        out = np.zeros(self._shape, np.uint8)
        _paint(self._runs, table.view(np.uint8)[self._labels], out.ravel())
        return out.view(table.dtype)

    def only(self, label: int) -> np.ndarray:
        return self.paint(np.arange(len(self.sizes)) == label)

    def overlap(self, mask: np.ndarray) -> np.ndarray:
        """How many voxels of each piece lie in `mask`."""
        out = np.zeros_like(self.sizes)
        _count(self._runs, self._labels, mask.ravel().view(np.uint8), out)
        return out

    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        """Each piece's lowest and highest axial slice."""
        level = self._runs[:, 0] // (self._shape[1] * self._shape[2])
        lowest, highest = np.zeros((2, len(self.sizes)), np.int64)
        lowest[1:] = self._shape[0]
        np.minimum.at(lowest, self._labels, level)
        np.maximum.at(highest, self._labels, level)
        return lowest, highest

    def voxels(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat indices of the pieces that a table of bool picks, and the label of each."""
        chosen = table[self._labels]
        begin, end = self._runs[chosen].T
        lengths = end - begin
        indices = np.repeat(end - lengths.cumsum(), lengths)
        indices += np.arange(len(indices))
        return indices, np.repeat(self._labels[chosen], lengths)


def connected_to(mask: np.ndarray, seeds: np.ndarray, *, planar: bool = False) -> np.ndarray:
    """The components of `mask` that hold a seed."""
    pieces = Components(mask, planar=planar)
    return pieces.paint(pieces.overlap(seeds) > 0)


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Add what the mask encloses within each axial slice."""
    border = np.ones(mask.shape, bool)
    border[:, 1:-1, 1:-1] = False
    return ~connected_to(~mask, border, planar=True)
