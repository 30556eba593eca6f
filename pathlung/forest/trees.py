"""A decision forest as plain node arrays: it loads in milliseconds and runs no stored code."""

from dataclasses import dataclass

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import in_chunks

NODE_ARRAYS = {"roots": np.int32, "feature": np.int16, "value": np.float32, "right": np.int32}


@dataclass(frozen=True)
class Forest:
    """Nodes in depth-first order, so that a left child follows its parent.

    `value` is a split's threshold (left if at most that) or, where `feature` is -1, a leaf's
    probability. `feature` indexes `names`.
    """

    names: tuple[str, ...]
    roots: np.ndarray
    feature: np.ndarray
    value: np.ndarray
    right: np.ndarray

    def __post_init__(self) -> None:
        """The kernel checks no bounds, so every index is checked here."""
        for name, dtype in NODE_ARRAYS.items():
            if getattr(self, name).dtype != dtype or getattr(self, name).ndim != 1:
                raise ValueError(f"'{name}' is not a list of {np.dtype(dtype)}")
        count = len(self.feature)
        if not len(self.roots) or not len(self.value) == len(self.right) == count:
            raise ValueError("its node arrays differ in length")
        splits, leaves = np.flatnonzero(self.feature >= 0), self.value[self.feature < 0]
        if not (
            ((self.roots >= 0) & (self.roots < count)).all()
            and (self.feature < len(self.names)).all()
            and ((self.right[splits] > splits) & (self.right[splits] < count)).all()
            and ((leaves >= 0) & (leaves <= 1)).all()
            and np.isfinite(self.value).all()
        ):
            raise ValueError("its trees are inconsistent")

    def predict(self, features: np.ndarray, trees: np.ndarray | None = None) -> np.ndarray:
        """The mean vote, of all trees or those chosen, for rows of `features` (n, names)."""
        if features.shape[1] != len(self.names):
            raise ValueError(f"needs {len(self.names)} features, not {features.shape[1]}")
        roots = self.roots if trees is None else self.roots[trees]
        votes = np.zeros(len(features), np.float32)
        columns = np.ascontiguousarray(features.T, np.float32)
        in_chunks(_walk, len(votes), roots, self.feature, self.value, self.right, columns, votes)
        return np.minimum(votes / np.float32(len(roots)), 1)


@kernel
def _walk(
    start: int, stop: int, roots: np.ndarray, feature: np.ndarray, value: np.ndarray,
    right: np.ndarray, columns: np.ndarray, votes: np.ndarray,
) -> None:  # fmt: skip
    """All rows go down a tree together. Parting them needs no branch, and a walk would mispredict
    at every node."""
    count, one = stop - start, np.uint64(1)
    rows = np.empty(2 * count, np.uint32)
    # Nodes still to visit, and where their rows lie. Each split moves them to the other half.
    pending = np.empty((count + 1, 3), np.int64)
    for root in roots:
        for k in range(count):
            rows[k] = start + k
        pending[0, 0], pending[0, 1], pending[0, 2] = root, 0, count
        size = 1 if count else 0
        while size:
            size -= 1
            node, first, last = pending[size, 0], pending[size, 1], pending[size, 2]
            level, column = value[node], np.uint64(max(feature[node], 0))
            if feature[node] < 0:
                for place in range(np.uint64(first), np.uint64(last)):
                    votes[rows[place]] += level
                continue
            shift = count if first < count else -count
            low, high = np.uint64(first + shift), np.uint64(last + shift - 1)
            # Comparing 64 rows before moving any keeps loads from waiting on stores.
            for block in range(first, last, 64):
                begin, end = np.uint64(block), np.uint64(min(block + 64, last))
                lefts = np.uint64(0)
                for place in range(begin, end):
                    lefts |= np.uint64(columns[column, rows[place]] <= level) << (place - begin)
                for place in range(begin, end):
                    rows[low] = rows[high] = rows[place]
                    low, high, lefts = low + (lefts & one), high + (lefts & one) - one, lefts >> one
            cut = np.int64(low)
            pending[size, 0], pending[size, 1], pending[size, 2] = right[node], cut, last + shift
            size += cut < last + shift
            pending[size, 0], pending[size, 1], pending[size, 2] = node + 1, first + shift, cut
            size += first + shift < cut
