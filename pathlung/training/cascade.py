"""Fit the passes of the forest, each on what the one before got wrong or left open."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from pathlung.compute.threads import concurrently
from pathlung.errors import PathlungError
from pathlung.forest.model import Model
from pathlung.stages.descriptors import as_matrix
from pathlung.training.examples import REAL_EXAMPLE, SETTINGS, UNKNOWN, Example
from pathlung.training.fitting import Fit, describe_accuracy, fit_forest

PASSES = 3
ROWS = 240_000
MOST_ROWS_PER_EXAMPLE = 2000
# A real scan gives this many times the rows of a simulated one.
REAL_WEIGHT = 3
# Simulated chests have disease on the diaphragm far more often than real ones. Without this extra
# weight on what lies under it, a high spleen passes for a solid lower lobe.
ABDOMEN_COST = 6
# A side with less of the air than this is known to be diseased, and needs no such caution.
AIRLESS_SHARE = 0.1
TREE_OPTIONS = {"splitter": "random", "max_features": 0.2, "min_samples_leaf": 12}


def _under_the_lung(example: Example) -> np.ndarray:
    lung = example.aerated | (example.supervoxels.paint(example.truth) > 0)
    z, y, x = example.supervoxels.keypoints.T
    return z < lung.argmax(axis=0)[y, x]


class _Progress:
    """One example on its way through the passes."""

    def __init__(self, path: Path, patient: int) -> None:
        self.path, self.patient = path, patient
        self.probability: np.ndarray | None = None

    def _describe(self, example: Example) -> tuple[np.ndarray, tuple[str, ...], np.ndarray]:
        if self.probability is None:
            return np.arange(len(example.truth)), example.names, example.features
        active, answers = example.consensus().describe(self.probability)
        matrix = np.hstack([example.features[active], as_matrix(answers, tuple(answers))])
        return active, example.names + tuple(answers), matrix

    def apply(self, fit: Fit) -> Example:
        example = Example.load(self.path)
        # Only trees that never saw this patient err as they will on a user's scan.
        unseen = ~fit.seen[:, self.patient]
        active, _, matrix = self._describe(example)
        if self.probability is None:
            self.probability = np.zeros(len(active), np.float32)
        self.probability[active] = fit.forest.predict(matrix, unseen if unseen.any() else None)
        return example

    def advance(
        self, last: Fit | None, rows: float
    ) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
        """Apply the last pass, then draw rows for the next: names, features, labels."""
        example = self.apply(last) if last else Example.load(self.path)
        active, names, matrix = self._describe(example)
        truth = example.truth[active]
        if self.probability is None:
            near = matrix[:, names.index("air_distance")] < 12
            # A small lesion gets nearly as many rows as a solid lung does.
            weight = np.where(truth > 0, 0.5 * len(truth) / (np.sum(truth > 0) + 1000), 1.0 + near)
        else:
            p = self.probability[active]
            weight = 0.15 + 4 * p * (1 - p) + 0.5 * np.abs(truth - p)
        weight = weight * np.minimum(example.supervoxels.sizes[active] / 12, 1) * (truth != UNKNOWN)
        aerated_side = matrix[:, names.index("side_air_share")] > AIRLESS_SHARE
        weight = weight * np.where(_under_the_lung(example)[active] & aerated_side, ABDOMEN_COST, 1)
        random = np.random.default_rng([self.patient, len(active)])
        wanted = rows * (REAL_WEIGHT if self.path.name == REAL_EXAMPLE else 1)
        chosen = random.random(len(weight)) * weight.sum() < weight * wanted
        return names, matrix[chosen], truth[chosen] > 0


def fit_passes(patients: list[list[Path]], report: Callable[[str], None]) -> list[Fit]:
    examples = [_Progress(path, i) for i, paths in enumerate(patients) for path in paths]
    if not examples:
        raise PathlungError("there is nothing to train on: no masks, and no simulated chests")
    rows = min(ROWS / len(examples), MOST_ROWS_PER_EXAMPLE)
    fits: list[Fit] = []
    for number in range(1, PASSES + 1):
        last = fits[-1] if fits else None
        drawn = concurrently(*(partial(example.advance, last, rows) for example in examples))
        names, matrices, labels = zip(*drawn, strict=True)
        groups = np.repeat([e.patient for e in examples], [len(part) for part in labels])
        if not np.concatenate(labels).any():
            raise PathlungError("the masks hold no dense lung to learn from; simulate some")
        report(f"pass {number} of {PASSES}: fitting on {len(groups)} keypoints")
        features = np.concatenate(matrices)
        del drawn, matrices
        fits.append(fit_forest(features, np.concatenate(labels), names[0], groups, **TREE_OPTIONS))
    real = [example for example in examples if example.path.name == REAL_EXAMPLE]
    if real and not fits[-1].seen.all():
        truth = np.concatenate([example.apply(fits[-1]).truth for example in real])
        called = (
            np.concatenate([e.probability for e in real if e.probability is not None])
            > SETTINGS.threshold
        )
        known = truth != UNKNOWN
        scores = describe_accuracy(called[known], truth[known] > 0)
        report(f"{scores}; on real scans, by the trees that did not see the patient")
    return fits


def fit_cascade(
    patients: list[list[Path]], report: Callable[[str], None]
) -> tuple[Model, dict[str, float]]:
    """A model from each patient's example files, and its first pass's feature importances."""
    fits = fit_passes(patients, report)
    return Model(SETTINGS, tuple(fit.forest for fit in fits)), fits[0].importances
