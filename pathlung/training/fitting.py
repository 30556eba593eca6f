"""Grow scikit-learn trees, and keep them as node arrays."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from pathlung.compute.threads import concurrently
from pathlung.forest.trees import Forest

# Table II.
TREES = 70
SHARE_PER_TREE = 0.6


@dataclass(frozen=True)
class Fit:
    """`seen[tree, group]` tells which trees can give an unbiased answer about a group."""

    forest: Forest
    seen: np.ndarray
    importances: dict[str, float]


def fit_forest(
    features: np.ndarray,
    labels: np.ndarray,
    names: tuple[str, ...],
    groups: np.ndarray | None = None,
    **tree_options: Any,
) -> Fit:
    """Each tree sees 60% of the samples: whole `groups` (0, 1, ...), where they are given."""
    groups = np.arange(len(labels)) if groups is None else groups
    count = groups.max() + 1
    random = np.random.default_rng(0)
    share = max(round(SHARE_PER_TREE * count), 1)
    seen = np.array([random.permutation(count) < share for _ in range(TREES)])
    features = np.asfortranarray(features, dtype=np.float32)

    def grow(number: int) -> DecisionTreeClassifier:
        tree = DecisionTreeClassifier(
            **{"max_features": "sqrt"} | tree_options, random_state=number
        )
        return tree.fit(features, labels, sample_weight=seen[number, groups].astype(float))

    trees = concurrently(*(partial(grow, number) for number in range(TREES)))
    importances = np.mean([tree.feature_importances_ for tree in trees], axis=0)
    return Fit(forest_of(trees, names), seen, dict(zip(names, importances.tolist(), strict=True)))


def forest_of(trees: list[DecisionTreeClassifier], names: tuple[str, ...]) -> Forest:
    """Trees grown depth first, on boolean labels."""
    nodes = [tree.tree_ for tree in trees]
    roots = np.cumsum([0] + [part.node_count for part in nodes[:-1]], dtype=np.int32)
    feature = np.concatenate([np.maximum(part.feature, -1) for part in nodes]).astype(np.int16)
    right = np.concatenate([n.children_right + root for n, root in zip(nodes, roots, strict=True)])
    share = np.concatenate([t.tree_.value[:, 0] @ t.classes_.astype(float) for t in trees])
    exact = np.concatenate([part.threshold for part in nodes])
    # Rounded down, a float32 threshold splits float32 features exactly as the float64 one does.
    threshold = exact.astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold)
    value = np.where(feature < 0, share, threshold).astype(np.float32)
    return Forest(names, roots, feature, value, np.where(feature < 0, 0, right).astype(np.int32))


def describe_accuracy(called: np.ndarray, truth: np.ndarray) -> str:
    right = called == truth
    parts = {"accuracy": right, "sensitivity": right[truth], "specificity": right[~truth]}
    return ", ".join(f"{name} {part.mean():.3f}" for name, part in parts.items() if len(part))
