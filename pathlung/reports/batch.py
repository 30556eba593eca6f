"""The report of a batch. The page builds itself from the rows, and so stays quick with
thousands."""

import json
from dataclasses import asdict
from typing import Any

from pathlung.labels import FINDINGS, LOBES, LUNGS
from pathlung.notices import FLAGS
from pathlung.reports.html import render

# Column, heading, factor, digits.
SHOWN = (
    ("doubt_ml", "Doubt, mL", 1, 0),
    ("volume_ml", "Volume, mL", 1, 0),
    ("pathology_share", "Diseased, %", 100, 1),
    ("fluid_ml", "Fluid, mL", 1, 0),
    ("mean_hu", "Mean HU", 1, 0),
    ("below_950_corrected_share", "Below -950 HU, corrected, %", 100, 1),
)
_TEXTS = ("case", "status", "flags", "warnings", "error", "edited", "verdict", "note", "mask_id")


def _parts(row: dict[str, Any]) -> list[list[float | None]]:
    """Volume and diseased share of each lung and lobe."""
    return [
        [row.get(f"{part.key}_{name}") for name in ("volume_ml", "pathology_share")]
        for part in (*LUNGS, *LOBES)
    ]


def batch_report(rows: list[dict[str, Any]], files: list[dict[str, str]]) -> bytes:
    cases = [
        {name: row[name] for name in (*_TEXTS, *(column for column, *_ in SHOWN))}
        | {"parts": _parts(row), "picture": own.get("picture"), "view": own.get("view")}
        for row, own in zip(rows, files, strict=True)
    ]
    labels = {"lungs": LUNGS, "findings": FINDINGS, "lobes": LOBES}
    made = {
        (json.loads(row["settings"])["method"], row["model"], row["networks"])
        for row in rows
        if row["model"]
    }
    data = {"cases": cases, "shown": SHOWN, "flags": FLAGS} | {
        kind: list(map(asdict, own)) for kind, own in labels.items()
    }
    return render("batch.html", data=data, rows=rows, made=sorted(made, key=str), shown=SHOWN)
