"""Tables of ROI centres: read one, and train a forest of one pass on it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pathlung.cases.case import Case
from pathlung.cases.manifest import read_scan_columns
from pathlung.compute.threads import concurrently
from pathlung.errors import PathlungError, naming
from pathlung.forest import voting
from pathlung.forest.model import Model, Settings
from pathlung.imaging.grid import convert_points
from pathlung.io.formats import read_grid
from pathlung.io.grid import Grid
from pathlung.io.tables import Row, Table
from pathlung.stages.connectedness import AERATED_HU
from pathlung.stages.descriptors import as_matrix, describe_texture
from pathlung.training.fitting import describe_accuracy, fit_forest

LABELS = {"pathological": True, "tp": True, "1": True, "normal": False, "tn": False, "0": False}
INDEX_COLUMNS, MM_COLUMNS = ("x", "y", "z"), ("x_mm", "y_mm", "z_mm")
MOST_FOLDS = 5


@dataclass(frozen=True)
class ScanRois:
    """`indices` (n, 3) are x, y and z in the file's own axis order."""

    case: Case
    indices: np.ndarray
    pathological: np.ndarray


def _label(row: Row) -> bool:
    label = row.text("label").lower().removesuffix(".0").removesuffix(",0")
    if label not in LABELS:
        raise PathlungError(
            f"label is '{row.text('label')}', not pathological or normal (Tp/Tn, 1/0)"
        )
    return LABELS[label]


def _indices(row: Row, grid: Grid) -> np.ndarray:
    """From the voxel indices if the row has any, or else from millimetres."""
    in_mm = "x_mm" in row.cells and not any(map(row.get, INDEX_COLUMNS))
    given = np.array([row.number(column) for column in (MM_COLUMNS if in_mm else INDEX_COLUMNS)])
    for column, size in zip(() if in_mm else INDEX_COLUMNS, grid.shape, strict=False):
        text = row.text(column)
        if re.fullmatch(r"[1-9]\d?[.,]\d{3}", text) and 1000 * row.number(column) < size:
            raise PathlungError(f"{column} '{text}' may mean thousands; write a plain whole number")
    indices = np.rint(grid.indices_of(given[None])[0] if in_mm else given)
    if (indices < 0).any() or (indices >= grid.shape).any():
        where = f"({', '.join(f'{value:g}' for value in given)}){' mm (LPS)' * in_mm}"
        raise PathlungError(f"{where} lies outside the image ({grid})")
    return indices.astype(np.int64)


def read_rois(table: Table) -> list[ScanRois]:
    """Every row is checked, against its image's header too, before any voxel is read."""
    table.require("label", *(MM_COLUMNS if "x_mm" in table.columns else INDEX_COLUMNS))
    grids: dict[tuple[object, ...], Grid | str] = {}
    scans: dict[tuple[object, ...], Case] = {}

    def parse(row: Row) -> tuple[tuple[object, ...], np.ndarray, bool]:
        key: tuple[object, ...] = tuple(map(row.get, ("image", "series", "orientation", "patient")))
        if key not in grids:
            scans[key] = case = read_scan_columns(row)
            try:
                grids[key] = read_grid(case.image, case.series)
            except PathlungError as error:
                grids[key] = str(error)
        if isinstance(grid := grids[key], str):
            raise PathlungError(grid)
        return key, _indices(row, grid), _label(row)

    by_scan: dict[tuple[object, ...], list[tuple[np.ndarray, bool]]] = {}
    for key, indices, label in table.parse(parse):
        by_scan.setdefault(key, []).append((indices, label))
    found = [
        ScanRois(scans[key], *map(np.array, zip(*rois, strict=True)))
        for key, rois in by_scan.items()
    ]
    if len({label for rois in found for label in rois.pathological.tolist()}) < 2:
        raise PathlungError(f"{table.path}: needs both pathological and normal ROIs")
    return found


def _describe(rois: ScanRois, settings: Settings) -> tuple[tuple[str, ...], np.ndarray]:
    scan = rois.case.read()
    if settings.method == "paper":  # Texture needs no lungs.
        features = describe_texture(
            scan.volume.hu, scan.points_from_source(rois.indices), settings.texture
        )
    else:
        with naming(rois.case.image):
            scan, chest = scan.surveyed()
        points = convert_points(
            scan.points_from_source(rois.indices), scan.volume.edges_mm, chest.edges_mm
        )
        features = voting.describe(scan.volume, chest, points, settings)
    return tuple(features), as_matrix(features, tuple(features))


def train_from_rois(
    scans: list[ScanRois], settings: Settings, report: Callable[[str], None]
) -> tuple[Model, dict[str, float]]:
    """The model and its feature importances. Reports the cross-validated accuracy."""
    names, matrices = zip(
        *concurrently(*(partial(_describe, s, settings) for s in scans)), strict=True
    )
    features, labels = np.concatenate(matrices), np.concatenate([s.pathological for s in scans])
    report(f"{labels.sum()} pathological and {(~labels).sum()} normal ROIs in {len(scans)} scans")
    options: dict[str, Any] = {"min_samples_leaf": max(1, len(labels) // 2000)}
    patients = np.unique([s.case.patient_key for s in scans], return_inverse=True)[1]
    if patients.max() > 0:
        folds = np.repeat(patients % MOST_FOLDS, [len(s.pathological) for s in scans])
        called = np.zeros(len(labels), bool)
        for fold in np.unique(folds):
            held = folds == fold
            forest = fit_forest(features[~held], labels[~held], names[0], **options).forest
            called[held] = forest.predict(features[held]) > settings.threshold
        scores = describe_accuracy(called, labels)
        report(f"{scores}; cross-validated by scan in {folds.max() + 1} folds")
    else:
        report("no cross-validated accuracy: that needs ROIs from several scans")
    fit = fit_forest(features, labels, names[0], **options)
    if settings.method == "forest":
        # ROIs in ground glass make solid disease look unfamiliar, and its votes come out low. The
        # more of them, the lower the threshold, and the more support is asked against false rims.
        aerated = float(np.mean(features[labels, names[0].index("hu")] <= AERATED_HU))
        caution = min(2 * aerated, 1)
        settings = replace(settings, threshold=0.5 - 0.31 * caution, support_mm=9 * caution)
    return Model(settings, (fit.forest,)), fit.importances
