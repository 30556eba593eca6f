"""CSV tables, read as spreadsheets save them and written so that they open safely in one."""

import csv
import io
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pathlung.errors import PathlungError
from pathlung.io.formats import reading

LARGEST_TABLE_BYTES = 2**28
HEADER_WITHIN_LINES = 30
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class Row:
    """Cells by column name. Its methods raise PathlungError about the cell, without the line."""

    line: int
    cells: dict[str, str]
    folder: Path
    problem: str | None = None

    def get(self, column: str) -> str | None:
        """None if the cell is empty, or there is no such column."""
        value = self.cells.get(column, "")
        guarded = value.startswith("'") and value[1:].startswith(_FORMULA_START)
        return (value[1:] if guarded else value) or None

    def text(self, column: str) -> str:
        if (value := self.get(column)) is None:
            raise PathlungError(f"{column} is empty")
        return value

    def number(self, column: str) -> float:
        value = self.text(column)
        try:
            number = float(value.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise PathlungError(f"{column} is '{value}', not a number")
        return number

    def path(self, column: str, value: str | None = None) -> Path:
        """Relative to the table, or absolute. It need not exist."""
        value = value or self.text(column)
        literal = self.folder / os.path.expanduser(value)
        return literal if os.path.exists(literal) else self.folder / value.replace("\\", "/")

    def existing_path(self, column: str, value: str | None = None) -> Path:
        path = self.path(column, value)
        if not os.path.exists(path):
            raise PathlungError(f"{column} '{path}' does not exist")
        return path


@dataclass(frozen=True)
class Table:
    path: Path
    columns: list[str]
    rows: list[Row]
    # Each column as the user spelt it.
    headings: dict[str, str]

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self.columns]:
            raise PathlungError(
                f"{self.path}: needs the column {', '.join(missing)}, but has only "
                f"{', '.join(filter(None, self.columns))}"
            )

    def parse(self, parse_row: Callable[[Row], Parsed]) -> list[Parsed]:
        """Every row parsed, or one error that lists every bad line."""
        parsed, problems = [], []
        for row in self.rows:
            try:
                if row.problem:
                    raise PathlungError(row.problem)
                parsed.append(parse_row(row))
            except PathlungError as error:
                problems.append(f"line {row.line}: {error}")
        if problems:
            lead = " " if len(problems) == 1 else f" {len(problems)} bad rows\n  "
            raise PathlungError(f"{self.path}:{lead}" + "\n  ".join(problems))
        return parsed


def column_name(cell: str) -> str:
    """'Observer 1' is observer1, and 'X (mm)' is x_mm."""
    return re.sub(r"(?<=^[xyz])mm$", "_mm", re.sub(r"[\W_]", "", cell.lower()))


def _find_header(lines: list[str], keys: Sequence[str]) -> tuple[int, str]:
    """The line and the separator at which a column has one of the names in `keys`."""
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES]):
        splits = {
            s: next(csv.reader([line], delimiter=s, skipinitialspace=True), []) for s in ",;\t|"
        }
        found = [s for s, cells in splits.items() if set(keys) & set(map(column_name, cells))]
        if found:
            return number, max(found, key=lambda s: len(splits[s]))
    raise PathlungError(f"found no header row with a column called {keys[0]}")


def read_table(path: Path, root: Path | None = None, keys: Sequence[str] = ("image",)) -> Table:
    """Relative paths in it start from `root`, or else from its own folder."""
    from bs4.dammit import UnicodeDammit

    with reading(path):
        if path.stat().st_size > LARGEST_TABLE_BYTES:
            raise PathlungError("it is larger than 256 MiB, the limit for a table")
        text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
        if text is None or "\0" in text:
            raise PathlungError("it is not a text table; save it as CSV (UTF-8)")
        lines = io.StringIO(text, newline=None).readlines()
        start, separator = _find_header(lines, keys)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        headings = [cell.strip() for cell in next(reader)]
        columns = [column_name(cell) for cell in headings]
        if twice := sorted({name for name in columns if name and columns.count(name) > 1}):
            raise PathlungError(f"line {start + 1}: the column {twice[0]} appears twice")
        rows = []
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if not any(cells) or [column_name(cell) for cell in cells] == columns:
                continue
            extra = any(cells[len(columns) :])
            problem = f"it has {len(cells)} cells, and the header {len(columns)}" if extra else None
            rows.append(
                Row(
                    start + reader.line_num,
                    dict(zip(columns, cells, strict=False)),
                    root or path.parent,
                    problem,
                )
            )
        if not rows:
            raise PathlungError("it has a header but no rows")
    return Table(path, columns, rows, dict(zip(columns, headings, strict=True)))


def table_bytes(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: object) -> object:
        if isinstance(value, float):
            return round(value, 6) if math.isfinite(value) else None
        formula = isinstance(value, str) and value.startswith(_FORMULA_START)
        return f"'{value}" if formula and not NUMBER.fullmatch(str(value)) else value

    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([cell(row.get(column)) for column in columns] for row in rows)
    return buffer.getvalue().encode(errors="backslashreplace")


def relative_path(path: Path, table: Path) -> str:
    """How a table at `table` refers to `path`, so that both can move together."""
    path, folder = path.parent.resolve() / path.name, table.parent.resolve()
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


def with_numbers(rows: list[dict[str, Any]], columns: Iterable[str]) -> list[dict[str, Any]]:
    """Of these columns of text, those that hold plain numbers alone become numbers, in place."""
    for column in set(columns) & rows[0].keys():
        if all(
            isinstance(row[column], str) and NUMBER.fullmatch(row[column])
            for row in rows
            if row[column]
        ):
            for row in rows:
                row[column] = (
                    (float if "." in row[column] else int)(row[column]) if row[column] else None
                )
    return rows


def aligned(lines: Sequence[Sequence[str]]) -> str:
    """Cells as columns of text."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
