"""Connected components, kept as runs of voxels: most uses never need an image of labels."""

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import in_chunks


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


@kernel
def _changes(row: np.ndarray, begin: int, end: int, value: np.uint8) -> np.int32:
    count = np.int32(0)
    for x in range(np.uint64(begin), np.uint64(end)):
        count += np.int32((row[x] == value) != (row[x - np.uint64(1)] == value))
    return count


@kernel
def _count_runs(
    start: int, stop: int, image: np.ndarray, value: np.uint8, counts: np.ndarray
) -> None:
    for z in range(start, stop):
        for y in range(image.shape[1]):
            row = image[z, y]
            counts[z, y] = (_changes(row, 1, len(row), value) + (row[0] == value) + 1) // 2


@kernel
def _list_runs(
    start: int, stop: int, image: np.ndarray, value: np.uint8, counts: np.ndarray,
    ends: np.ndarray, runs: np.ndarray,
) -> None:  # fmt: skip
    """Begin and end of each run, as if a blank column and row kept runs and slices apart."""
    _, height, width = image.shape
    for z in range(start, stop):
        for y in range(height):
            if not counts[z, y]:
                continue
            row, origin = image[z, y], (z * (height + 1) + y) * (width + 1)
            at = 2 * (ends[z, y] - counts[z, y])
            if row[0] == value:
                runs[at], at = origin, at + 1
            for block in range(1, width, 32):
                end = min(block + 32, width)
                for x in range(block, end if _changes(row, block, end, value) else 0):
                    if (row[x] == value) != (row[x - 1] == value):
                        runs[at], at = origin + x, at + 1
            if at % 2:
                runs[at] = origin + width


class Components:
    """The face-connected pieces of a mask, or of one `value` of a uint8 image, numbered from 1.

    With `planar`, within axial slices. `sizes` and every table have an entry for each piece, after
    one for the background.
    """

    def __init__(self, mask: np.ndarray, *, planar: bool = False, value: int = 1) -> None:
        self._shape = depth, height, width = mask.shape
        image = np.require(mask, requirements=["C", "W"]).view(np.uint8), np.uint8(value)
        counts = np.empty((depth, height), np.int64)
        in_chunks(_count_runs, depth, *image, counts)
        ends = counts.cumsum().reshape(counts.shape)
        runs = np.empty((ends[-1, -1], 2), np.int64)
        in_chunks(_list_runs, depth, *image, counts, ends, runs.ravel())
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
