"""Read the cases that a manifest lists."""

import re
from dataclasses import replace

from pathlung.cases.case import Case, case_name, distinguished
from pathlung.errors import PathlungError
from pathlung.io.grid import parse_orientation
from pathlung.io.masks import MaskFile
from pathlung.io.tables import Row, Table


def read_scan_columns(row: Row, *, must_exist: bool = True) -> Case:
    """The columns that say which scan a row means, in a manifest or a table of ROIs."""
    image = row.existing_path("image") if must_exist else row.path("image")
    if orientation := row.get("orientation"):
        parse_orientation(orientation)
    name = row.get("case") or case_name(image)
    return Case(
        name, image, row.get("dataset") or "all", row.get("series"), orientation, row.get("patient")
    )


def _mask(row: Row, column: str) -> MaskFile | None:
    if (value := row.get(column)) is None:
        return None
    if "#" in value and not row.path(column).exists():
        path, structures = value.rsplit("#", 1)
        return MaskFile(row.existing_path(column, path), structures)
    return MaskFile(row.existing_path(column))


def read_manifest(table: Table, *, masks: str) -> list[Case]:
    """`masks` is "needed", "optional" or "ignored". Where ignored, a missing scan fails alone."""
    if masks != "ignored":
        table.require("observer1")
    observers = [column for column in table.columns if re.fullmatch(r"observer\d+", column)]
    lines: dict[tuple[str, str], int] = {}

    def parse(row: Row) -> Case:
        case = read_scan_columns(row, must_exist=masks != "ignored")
        if row.get("case") and lines.setdefault((case.dataset, case.name), row.line) != row.line:
            raise PathlungError(
                f"case '{case.name}' is also on line {lines[case.dataset, case.name]}"
            )
        if masks == "ignored":
            return case
        drawn = {column: mask for column in observers if (mask := _mask(row, column))}
        case = replace(
            case, observers=drawn, lesion=_mask(row, "lesion"), prediction=_mask(row, "prediction")
        )
        if masks == "needed" and not drawn and not case.lesion:
            raise PathlungError("observer1 is empty")
        return case

    return distinguished(table.parse(parse))
