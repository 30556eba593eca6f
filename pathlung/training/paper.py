"""The published method's forest: on the texture of the user's ROIs, and on nothing else."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pathlung.compute.threads import concurrently
from pathlung.errors import PathlungError
from pathlung.forest.model import Model, Settings
from pathlung.methods import shipped_model
from pathlung.request import Request
from pathlung.stages.descriptors import as_matrix, describe_texture
from pathlung.stages.texture import NAMES
from pathlung.training.fitting import Fit, fit_forest
from pathlung.training.sources import Marked
from pathlung.training.validation import Rows, folds_of

SETTINGS = Settings("paper")


def _describe(marked: Marked) -> tuple[np.ndarray, np.ndarray, str]:
    assert marked.points is not None
    scan = Request.of(marked.case).read()
    features = describe_texture(
        scan.volume.hu, scan.points_from_source(marked.points.indices), SETTINGS.texture
    )
    return as_matrix(features, NAMES), marked.points.lung, scan.volume.signature()


def train_paper(
    scans: list[Marked], report: Callable[[str], None]
) -> tuple[Model, dict[str, float], Rows]:
    """The model, its feature importances, and how it and the shipped one do on left-out ROIs."""
    if not (scans := [marked for marked in scans if marked.points]):
        raise PathlungError("the paper's method trains from ROIs; draw them with `pathlung sample`")
    if (
        len({label for marked in scans if marked.points for label in marked.points.lung.tolist()})
        < 2
    ):
        raise PathlungError("the paper's method needs both pathological and normal ROIs")
    features, labels, signatures = zip(
        *concurrently(*(partial(_describe, s) for s in scans)), strict=True
    )
    lung = np.concatenate(labels)
    report(f"{lung.sum()} pathological and {(~lung).sum()} normal ROIs in {len(scans)} scans")

    def fit(chosen: list[int]) -> Fit:
        rows, targets = (np.concatenate([part[n] for n in chosen]) for part in (features, labels))
        return fit_forest(rows, targets, NAMES, min_samples_leaf=max(1, len(lung) // 2000))

    shipped, rows = shipped_model("paper"), []
    assert isinstance(shipped, Model)
    for kept, left_out in folds_of([marked.case for marked in scans]):
        forests = {"shipped": shipped.passes[0], "new": fit(kept).forest}
        for n in left_out:
            right = {
                f"{name}_rois_right": int(
                    np.sum((forest.predict(features[n]) > SETTINGS.threshold) == labels[n])
                )
                for name, forest in forests.items()
            }
            rows.append({"case": scans[n].case.name, "rois": len(labels[n])} | right)
    whole = fit(list(range(len(scans))))
    return Model(SETTINGS, (whole.forest,), trained_on=signatures), whole.importances, rows
