"""A decision forest as plain node arrays: it loads in milliseconds and runs no stored code."""

from dataclasses import dataclass

import numpy as np

from pathlung.compute import in_chunks, kernel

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
        features = np.ascontiguousarray(features, np.float32)
        in_chunks(_walk, len(votes), roots, self.feature, self.value, self.right, features, votes)
        return np.minimum(votes / np.float32(len(roots)), 1)


@kernel
def _walk(
    start: int, stop: int, roots: np.ndarray, feature: np.ndarray, value: np.ndarray,
    right: np.ndarray, features: np.ndarray, votes: np.ndarray,
) -> None:  # fmt: skip
    # Blocks keep both a tree and its rows in the cache.
    for block in range(start, stop, 512):
        for root in roots:
            for row in range(block, min(block + 512, stop)):
                node = np.uint64(root)
                while feature[node] >= 0:
                    if features[row, np.uint64(feature[node])] <= value[node]:
                        node += np.uint64(1)
                    else:
                        node = np.uint64(right[node])
                votes[row] += value[node]
