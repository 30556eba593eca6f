"""Points that say lung or not lung: a table of ROIs, or a point list of 3D Slicer."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pathlung.errors import PathlungError, naming
from pathlung.io.formats import reading
from pathlung.io.grid import Grid
from pathlung.io.tables import LARGEST_TABLE_BYTES, Row, read_table

# By their letters alone. In a table of ROIs, pathological is diseased lung and normal is the rest.
LUNG_WORDS = ("lung", "pathological", "tp", "in", "include", "add")
OTHER_WORDS = (
    "notlung",
    "nonlung",
    "nolung",
    "normal",
    "tn",
    "out",
    "exclude",
    "remove",
    "background",
)
INDEX_COLUMNS, MM_COLUMNS = ("x", "y", "z"), ("x_mm", "y_mm", "z_mm")
MARKUPS = ".json"


@dataclass(frozen=True)
class Points:
    """`indices` (n, 3) are x, y and z in the file's own axis order."""

    indices: np.ndarray
    lung: np.ndarray

    @classmethod
    def of(cls, points: list[tuple[np.ndarray, bool]]) -> "Points":
        return cls(*map(np.array, zip(*points, strict=True)))


def _meaning(text: str) -> bool | None:
    if re.fullmatch(r"[01]([.,]0)?", text):
        return text[0] == "1"
    word = re.sub(r"[\W\d_]", "", text.lower())
    return True if word in LUNG_WORDS else False if word in OTHER_WORDS else None


def _inside(given: np.ndarray, grid: Grid, in_mm: bool) -> np.ndarray:
    indices = np.rint(grid.indices_of(given[None])[0] if in_mm else given)
    if not ((indices >= 0) & (indices < grid.shape)).all():
        where = f"({', '.join(f'{value:g}' for value in given)}){' mm (LPS)' * in_mm}"
        raise PathlungError(f"{where} lies outside the image ({grid})")
    return indices.astype(np.int64)


def row_point(row: Row, grid: Grid) -> tuple[np.ndarray, bool]:
    """From the voxel indices if the row has any, or else from millimetres."""
    in_mm = "x_mm" in row.cells and not any(map(row.get, INDEX_COLUMNS))
    given = np.array([row.number(column) for column in (MM_COLUMNS if in_mm else INDEX_COLUMNS)])
    for column, size in zip(() if in_mm else INDEX_COLUMNS, grid.shape, strict=False):
        text = row.text(column)
        if re.fullmatch(r"[1-9]\d?[.,]\d{3}", text) and 1000 * row.number(column) < size:
            raise PathlungError(f"{column} '{text}' may mean thousands; write a plain whole number")
    indices = _inside(given, grid, in_mm)
    if (lung := _meaning(row.text("label"))) is None:
        raise PathlungError(
            f"label is '{row.text('label')}'; use lung/not lung, pathological/normal, Tp/Tn or 1/0"
        )
    return indices, lung


def _markups(path: Path, grid: Grid) -> list[tuple[np.ndarray, bool]]:
    if path.stat().st_size > LARGEST_TABLE_BYTES:
        raise PathlungError("it is larger than 256 MiB, the limit for a table")
    points, content = [], json.loads(path.read_bytes())
    if not isinstance(content, dict) or "markups" not in content:
        raise PathlungError("it is no point list of 3D Slicer")
    for markup in content["markups"]:
        flip = (-1, -1, 1) if markup.get("coordinateSystem") == "RAS" else (1, 1, 1)
        for number, point in enumerate(markup.get("controlPoints", []), 1):
            if point.get("positionStatus", "defined") != "defined":
                continue
            names = point.get("label", ""), point.get("description", ""), path.name.split(".")[0]
            with naming(f"point {number}"):
                if (lung := next((m for m in map(_meaning, names) if m is not None), None)) is None:
                    raise PathlungError(f"it is called '{names[0]}'; call it lung or not lung")
                points.append(
                    (_inside(np.array(point["position"], float) * flip, grid, True), lung)
                )
    if not points:
        raise PathlungError("it holds no points")
    return points


def read_points(path: Path, grid: Grid, image: Path | None = None) -> Points:
    """Of a table for several scans, the rows for `image`."""
    if path.suffix.lower() == MARKUPS:
        with reading(path):
            return Points.of(_markups(path, grid))
    table = read_table(path, keys=("label",))
    table.require(*(MM_COLUMNS if "x_mm" in table.columns else INDEX_COLUMNS))
    named = {row.path("image").resolve() for row in table.rows if row.get("image")}
    # One name that fits no file is a table that was moved. Another scan's name is a mistake.
    choose = len(named) > 1 or (image is not None and any(map(Path.exists, named)))
    own = image and image.resolve()

    def parse(row: Row) -> tuple[np.ndarray, bool] | None:
        return None if choose and row.path("image").resolve() != own else row_point(row, grid)

    if not (points := [point for point in table.parse(parse) if point]):
        raise PathlungError(f"{path}: none of its rows has this scan as its image")
    return Points.of(points)
