"""Grow scikit-learn trees, and keep them as node arrays."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from pathlung.compute.threads import concurrently
from pathlung.forest.trees import Forest

# Table II.
TREES = 70
SHARE_PER_TREE = 0.6


@dataclass(frozen=True)
class Fit:
    forest: Forest
    importances: dict[str, float]


def fit_forest(
    features: np.ndarray, targets: np.ndarray, names: tuple[str, ...],
    weights: np.ndarray | None = None, **tree_options: Any,
) -> Fit:  # fmt: skip
    """Each tree sees 60% of the samples. `targets` run from 0 to 1; on two classes, the squared
    error splits as Gini's impurity does."""
    features, targets = np.asarray(features, np.float32), np.asarray(targets, float)

    def grow(number: int) -> DecisionTreeRegressor:
        seen = np.random.default_rng(number).permutation(len(targets))[
            : max(round(SHARE_PER_TREE * len(targets)), 1)
        ]
        tree = DecisionTreeRegressor(**{"max_features": "sqrt"} | tree_options, random_state=number)
        return tree.fit(
            np.asfortranarray(features[seen]),
            targets[seen],
            None if weights is None else weights[seen],
        )

    trees = concurrently(*(partial(grow, number) for number in range(TREES)))
    importances = np.mean([tree.feature_importances_ for tree in trees], axis=0)
    return Fit(forest_of(trees, names), dict(zip(names, importances.tolist(), strict=True)))


def forest_of(trees: list[DecisionTreeRegressor], names: tuple[str, ...]) -> Forest:
    """Trees grown depth first."""
    nodes = [tree.tree_ for tree in trees]
    roots = np.cumsum([0] + [part.node_count for part in nodes[:-1]], dtype=np.int32)
    feature = np.concatenate([np.maximum(part.feature, -1) for part in nodes]).astype(np.int16)
    right = np.concatenate([n.children_right + root for n, root in zip(nodes, roots, strict=True)])
    share = np.concatenate([part.value[:, 0, 0] for part in nodes]).clip(0, 1)
    exact = np.concatenate([part.threshold for part in nodes])
    # Rounded down, a float32 threshold splits float32 features exactly as the float64 one does.
    threshold = exact.astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
    value = np.where(feature < 0, share, threshold).astype(np.float32)
    return Forest(names, roots, feature, value, np.where(feature < 0, 0, right).astype(np.int32))
