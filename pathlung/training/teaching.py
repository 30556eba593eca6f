"""Teach the shipped model a user's cases: one more forest, which mends what that gets wrong.

Examples from the shipped model's own scans tell the forest to leave all else as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pathlung.cases.reference import Reference
from pathlung.compute.shipped import model_file
from pathlung.compute.threads import concurrently
from pathlung.errors import PathlungError
from pathlung.forest.correcting import Candidates, correct
from pathlung.forest.model import Model
from pathlung.forest.trees import Forest
from pathlung.imaging.filters import resample
from pathlung.imaging.grid import convert_points
from pathlung.imaging.morphology import dilate
from pathlung.io.scan import Scan
from pathlung.methods import DEFAULT, shipped_model
from pathlung.outline.clicks import apply_points
from pathlung.request import Request
from pathlung.stages.chest import Chest
from pathlung.stages.descriptors import as_matrix
from pathlung.training.fitting import Fit, fit_forest
from pathlung.training.sources import Marked
from pathlung.training.validation import Rows, folds_of

EXAMPLES = "examples.npz"
# A smaller difference is that of two ways to draw one edge.
WRONG_SHARE = 0.3
RIGHT_ROWS_PER_SCAN, MOST_RIGHT_ROWS = 4000, 30_000
# Each tree sees a part of the rows, and every tree must see a click.
CLICK_COPIES = 6
WRONG_WEIGHT = 4.0
TREE_OPTIONS = {"splitter": "random", "max_features": 0.3, "min_samples_leaf": 2}


def right_rows(
    candidates: Candidates, allowed: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Indices of supervoxels, most often near the lung's surface, where mistakes are made."""
    odds = allowed / (1 + np.square(candidates.features["field_distance"] / 3))
    return np.flatnonzero(random.random(len(odds)) * odds.sum() < odds * count)


def reference_shares(
    scan: Scan, chest: Chest, reference: Reference
) -> tuple[np.ndarray, np.ndarray]:
    """How much of each working voxel is lung, and whether that is known."""
    lung = resample(reference.lung, scan.volume.edges_mm, chest.edges_mm)
    if reference.drawn is None:
        return lung, np.ones(lung.shape, bool)
    return lung, resample(
        reference.drawn | reference.lung, scan.volume.edges_mm, chest.edges_mm
    ) > 0.7


@dataclass(frozen=True)
class Lesson:
    """One scan on the working grid: the shipped model's `field`, and how it should change.

    `rows` are the supervoxels to learn from, and `changes` their targets.
    """

    name: str
    signature: str
    candidates: Candidates
    field: np.ndarray
    rows: np.ndarray
    changes: np.ndarray
    # Lung, drawn and lesion, where there is a mask; voxels and labels, where there are points.
    masks: tuple[np.ndarray, np.ndarray, np.ndarray | None] | None
    points: tuple[np.ndarray, np.ndarray] | None

    @classmethod
    def of(cls, marked: Marked, base: Model, count: int) -> "Lesson":
        scan, chest = Request.of(marked.case).chest()
        decision = correct(chest, base)
        field, masks, points = decision.field, None, None
        candidates = Candidates.of(chest, field, base.settings, everywhere=True)
        supervoxels, wanted, known = candidates.supervoxels, field, np.ones(field.shape, bool)
        if reference := next(iter(marked.case.references(scan).values()), None):
            wanted, known = reference_shares(scan, chest, reference)
            ill = [
                resample(m, scan.volume.edges_mm, chest.edges_mm) > 0.5
                for m in (reference.lesion, reference.effusion)
                if m is not None
            ]
            drawn = (
                known
                if reference.drawn is None
                else resample(reference.drawn, scan.volume.edges_mm, chest.edges_mm) > 0.7
            )
            masks = wanted > 0.5, drawn, np.any(ill, axis=0) if ill else None
        clicked, copies = np.zeros(len(supervoxels.sizes) + 1), np.zeros(0, int)
        if marked.points:
            points = (
                convert_points(
                    scan.points_from_source(marked.points.indices),
                    scan.volume.edges_mm,
                    chest.edges_mm,
                ),
                marked.points.lung,
            )
            wrong = (field[*points[0].T] > 0.5) != points[1]
            mended = apply_points(
                chest, replace(decision, field=wanted), points[0][wrong], points[1][wrong]
            )[1].field
            known, wanted = known | (mended != wanted), mended
            for point, lung in zip(points[0][wrong], points[1][wrong], strict=True):
                clicked[supervoxels.labels[*(slice(max(c - 1, 0), c + 2) for c in point)]] = (
                    2 * int(lung) - 1
                )
            own = np.union1d(supervoxels.labels[*points[0].T], np.flatnonzero(clicked))
            copies = np.repeat(own[own > 0] - 1, CLICK_COPIES)
        change = supervoxels.mean_of(wanted) - candidates.features["field_mean"]
        sure = supervoxels.mean_of(known.astype(np.float32)) > 0.7
        wrong = sure & (np.abs(change) > WRONG_SHARE)
        # What is wrong in part is wrong: the field's own edge stays where it is anyway.
        change = np.where(clicked[1:], clicked[1:], np.clip(1.5 * change, -1, 1) * wrong)
        if not reference:
            # A click's structure may go on further than it was followed.
            sure &= (
                supervoxels.mean_of(
                    dilate(supervoxels.paint(np.abs(change)) > 0, 4).astype(np.float32)
                )
                < 0.2
            )
        kept = right_rows(candidates, sure & (change == 0), count, np.random.default_rng(0))
        rows = np.concatenate([np.flatnonzero(change), copies, kept])
        return cls(
            marked.case.name,
            scan.volume.signature(),
            candidates,
            field,
            rows,
            change[rows],
            masks,
            points,
        )

    def scores(self, forest: Forest) -> dict[str, Any]:
        found = {
            "shipped": self.field > 0.5,
            "new": self.candidates.corrected(self.field, forest) > 0.5,
        }
        row: dict[str, Any] = {"case": self.name, "agreement_dice": _dice(*found.values())}
        for name, lung in found.items():
            if self.masks:
                truth, drawn, lesion = self.masks
                row[f"{name}_dice"] = _dice(lung & drawn, truth & drawn) if drawn.any() else None
                row[f"{name}_lesion_recall"] = (
                    float(lung[lesion].mean()) if lesion is not None and lesion.any() else None
                )
            if self.points:
                row |= {
                    "rois": len(self.points[1]),
                    f"{name}_rois_right": int(np.sum(lung[*self.points[0].T] == self.points[1])),
                }
        return row


def _dice(first: np.ndarray, second: np.ndarray) -> float:
    both, sizes = (
        np.count_nonzero(first & second),
        np.count_nonzero(first) + np.count_nonzero(second),
    )
    return float(2 * both / (sizes or 1))


def _fit(lessons: list[Lesson], examples: np.ndarray, names: tuple[str, ...]) -> Fit:
    features = np.concatenate(
        [examples, *(as_matrix(each.candidates.features, names)[each.rows] for each in lessons)]
    )
    changes = np.concatenate([np.zeros(len(examples)), *(each.changes for each in lessons)])
    return fit_forest(
        features, (changes + 1) / 2, names, np.where(changes, WRONG_WEIGHT, 1), **TREE_OPTIONS
    )


def teach(
    scans: list[Marked], report: Callable[[str], None]
) -> tuple[Model, dict[str, float], Rows]:
    """The model, its new forest's feature importances, and its scores on left-out patients."""
    if not (scans := [marked for marked in scans if marked.points or marked.case.has_reference]):
        raise PathlungError("there is nothing to learn from: no case has a mask or points")
    base = shipped_model(DEFAULT)
    assert isinstance(base, Model)
    with np.load(model_file(EXAMPLES)) as stored:
        examples, names = (
            stored["features"].astype(np.float32) * stored["scales"],
            tuple(stored["names"].tolist()),
        )
    count = min(RIGHT_ROWS_PER_SCAN, MOST_RIGHT_ROWS // len(scans))
    lessons = concurrently(*(partial(Lesson.of, marked, base, count) for marked in scans))
    wrong = sum(len(np.unique(each.rows[each.changes != 0])) for each in lessons)
    report(f"the shipped model is wrong in {wrong} supervoxels of these {len(scans)} scans")
    rows: Rows = []
    for kept, left_out in folds_of([marked.case for marked in scans]):
        forest = _fit([lessons[n] for n in kept], examples, names).forest
        rows += [
            lessons[n].scores(forest)
            | {"shipped_trained_on": lessons[n].signature in base.trained_on}
            for n in left_out
        ]
    fit = _fit(lessons, examples, names)
    trained_on = (*base.trained_on, *(each.signature for each in lessons))
    return (
        Model(base.settings, (*base.passes, fit.forest), trained_on=trained_on),
        fit.importances,
        rows,
    )
