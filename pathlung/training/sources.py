"""What a user has marked: a table of ROIs, a manifest of masks or points, or a checked batch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pathlung.cases.case import Case
from pathlung.cases.discovery import STATE_FOLDER
from pathlung.cases.manifest import check_near_misses, read_manifest, read_scan_columns
from pathlung.cases.points import INDEX_COLUMNS, MARKUPS, MM_COLUMNS, Points, read_points, row_point
from pathlung.cohort import verdicts
from pathlung.cohort.records import Records
from pathlung.cohort.workspace import Workspace, fingerprint
from pathlung.errors import PathlungError
from pathlung.io.formats import read_grid
from pathlung.io.grid import Grid
from pathlung.io.masks import MaskFile
from pathlung.io.tables import Row, Table, read_table

_SCAN = ("image", "series", "orientation", "patient")


@dataclass(frozen=True)
class Marked:
    """A scan with its masks, its points, both or neither."""

    case: Case
    points: Points | None = None


def read_rois(table: Table) -> list[Marked]:
    """Every row is checked, against its image's header too, before any voxel is read."""
    table.require("label", *(MM_COLUMNS if "x_mm" in table.columns else INDEX_COLUMNS))
    check_near_misses(table, {*_SCAN, "case"}, masks=False)
    grids: dict[tuple[object, ...], Grid | str] = {}
    scans: dict[tuple[object, ...], Case] = {}
    points: dict[tuple[object, ...], list[tuple[np.ndarray, bool]]] = {}

    def parse(row: Row) -> None:
        key: tuple[object, ...] = tuple(map(row.get, _SCAN))
        if key not in grids:
            scans[key] = case = read_scan_columns(row)
            try:
                grids[key] = read_grid(case.image, case.series)
            except PathlungError as error:
                grids[key] = str(error)
        if isinstance(grid := grids[key], str):
            raise PathlungError(grid)
        points.setdefault(key, []).append(row_point(row, grid))

    table.parse(parse)
    return [Marked(scans[key], Points.of(own)) for key, own in points.items()]


def _checked_masks(folder: Path) -> list[Marked]:
    """Those that were accepted or edited, and not rejected."""
    if not (folder / STATE_FOLDER).is_dir():
        raise PathlungError(
            f"{folder}: it is no output folder of `pathlung batch`; give one, or a table"
        )
    records, found = Records(Workspace(folder, "batch")), []
    saved = verdicts.read_verdicts(path) if (path := folder / verdicts.FILE_NAME).exists() else {}
    for stem, record in records.by_stem.items():
        mask_id, edited = record.result.get("mask_id", ""), records.edited(stem)
        review = verdicts.merged(record.review, saved.get(record.name), mask_id)
        verdict = verdicts.standing_verdict(review, mask_id)
        if verdict == "reject" and (not edited or record.result.get("edited")):
            continue
        if edited or verdict == "accept":
            image = Path(record.image)
            if (
                record.source
                and image.exists()
                and record.source != fingerprint([image], record.series)
            ):
                raise PathlungError(
                    f"{image}: it has changed since its mask was made; run `pathlung batch` again"
                )
            mask = MaskFile(folder / (edited or records.names(stem)["mask"]))
            own: dict[str, Any] = {
                "series": record.series,
                "orientation": record.orientation,
                "patient": record.patient,
            }
            found.append(Marked(Case(record.name, image, observers={"observer1": mask}, **own)))
    if not found:
        raise PathlungError(f"{folder}: none of its masks was accepted or edited")
    return found


def read_marked(source: Path, root: Path | None = None) -> list[Marked]:
    if source.is_dir():
        return _checked_masks(source)
    if source.suffix.lower() == MARKUPS:
        raise PathlungError(
            f"{source}: it does not name its scan; list both in a table, under image and points"
        )
    table = read_table(source, root)
    if not {"observer1", "lesion", "effusion", "points"} & set(table.columns) and {
        "label",
        "x",
        "x_mm",
    } & set(table.columns):
        return read_rois(table)
    return [
        Marked(
            replace(case, points=None),
            read_points(case.points, read_grid(case.image, case.series), case.image)
            if case.points
            else None,
        )
        for case in read_manifest(table, masks="optional")
    ]
