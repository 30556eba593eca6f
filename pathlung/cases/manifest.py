"""Read the cases that a manifest lists."""

import re
from dataclasses import replace
from difflib import SequenceMatcher

from pathlung.cases.case import Case, case_name, distinguished
from pathlung.errors import PathlungError
from pathlung.io.formats import is_volume_file
from pathlung.io.grid import parse_orientation
from pathlung.io.masks import MaskFile
from pathlung.io.tables import Row, Table

SCAN_COLUMNS = ("case", "image", "series", "orientation", "points")
GROUP_COLUMNS = ("dataset", "patient")
MASK_COLUMNS = ("observer1", "lesion", "effusion", "prediction")
# What a column of `prediction` alone is called among methods.
PLAIN = "prediction"


def read_scan_columns(row: Row, *, must_exist: bool = True) -> Case:
    """The columns that say which scan a row means, in a manifest or a table of ROIs."""
    image = row.existing_path("image") if must_exist else row.path("image")
    if orientation := row.get("orientation"):
        parse_orientation(orientation)
    name = row.get("case") or case_name(image)
    points = (
        (row.existing_path if must_exist else row.path)("points") if row.get("points") else None
    )
    known = row.get("dataset") or "all", row.get("series"), orientation, row.get("patient")
    return Case(name, image, *known, points=points)


def _mask(row: Row, column: str) -> MaskFile | None:
    if (value := row.get(column)) is None:
        return None
    if "#" in value and not row.path(column).exists():
        path, structures = value.rsplit("#", 1)
        return MaskFile(row.existing_path(column, path), structures)
    return MaskFile(row.existing_path(column))


def _methods(table: Table) -> dict[str, str]:
    """The column of each method's predictions."""
    named = (
        (re.fullmatch(r"prediction(?:[\W_]+(.+)|(\d+))?", heading, re.I), column)
        for column, heading in table.headings.items()
    )
    return {found[1] or found[2] or PLAIN: column for found, column in named if found}


def check_near_misses(table: Table, used: set[str], *, masks: bool) -> None:
    """A misspelt column would be passed over, and the result be silently another."""

    def holds_masks(column: str) -> bool:
        paths = [
            row.path(column, value.split("#")[0] or ".")
            for row in table.rows[:50]
            if (value := row.get(column))
        ]
        return any(is_volume_file(path) or path.suffix.lower() == ".dcm" for path in paths)

    for column in set(table.columns) - used - {""}:
        for known in (*SCAN_COLUMNS, *GROUP_COLUMNS * masks, *MASK_COLUMNS * masks):
            likeness = SequenceMatcher(None, column, known).ratio()
            if known in MASK_COLUMNS:
                missed = likeness > 0.88 or (
                    (likeness > 0.6 or column[:3] == known[:3]) and holds_masks(column)
                )
            else:
                missed = likeness > 0.88 and known not in table.columns
            if missed:
                raise PathlungError(
                    f"{table.path}: the column '{table.headings[column]}' would not be "
                    "read; call it "
                    f"{known} if that is meant, or else something less like it"
                )


def read_manifest(table: Table, *, masks: str) -> list[Case]:
    """`masks` is "needed", "optional" or "ignored". Where ignored, a missing scan fails alone."""
    observers = [column for column in table.columns if re.fullmatch(r"observer\d+", column)]
    methods = _methods(table)
    used = {*SCAN_COLUMNS, *GROUP_COLUMNS, *MASK_COLUMNS, *observers, *methods.values()}
    check_near_misses(table, used, masks=masks != "ignored")
    if masks == "needed" and not {"lesion", "effusion"} & set(table.columns):
        table.require("observer1")
    # An empty column asks for pathlung's own result. An empty cell in a named one is a failure.
    given = {
        method: any(row.get(column) for row in table.rows) and method != PLAIN
        for method, column in methods.items()
    }
    others = [column for column in table.columns if column and column not in SCAN_COLUMNS]
    lines: dict[tuple[str, str], int] = {}

    def parse(row: Row) -> Case:
        case = read_scan_columns(row, must_exist=masks != "ignored")
        case = replace(
            case, extra={table.headings[column]: row.get(column) or "" for column in others}
        )
        if row.get("case") and lines.setdefault((case.dataset, case.name), row.line) != row.line:
            raise PathlungError(
                f"case '{case.name}' is also on line {lines[case.dataset, case.name]}"
            )
        if masks == "ignored":
            return case
        predictions = {method: _mask(row, column) for method, column in methods.items()}
        case = replace(
            case,
            observers={column: mask for column in observers if (mask := _mask(row, column))},
            lesion=_mask(row, "lesion"),
            effusion=_mask(row, "effusion"),
            predictions={m: mask for m, mask in predictions.items() if mask or not given[m]}
            if methods
            else {PLAIN: None},
        )
        if masks == "needed" and not case.has_reference:
            raise PathlungError("observer1 is empty")
        return case

    return distinguished(table.parse(parse))
