"""The report of a batch."""

from collections import Counter
from typing import Any

from matplotlib.figure import Figure

from pathlung.measures.density import THRESHOLDS_HU
from pathlung.reports.html import INK, chart, render

# Column, heading, digits.
SHOWN = (
    ("volume_ml", "Volume, mL", 0),
    ("right_volume_ml", "Right, mL", 0),
    ("left_volume_ml", "Left, mL", 0),
    ("mean_hu", "Mean HU", 0),
    ("percentile_15_hu", "15th percentile, HU", 0),
    ("below_950_share", "Share below -950 HU", 3),
    ("solid_share", "Solid share", 3),
    ("pathology_ml", "Added disease, mL", 0),
)


def _distributions(rows: list[dict[str, Any]]) -> str:
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    for axes, (column, heading, _) in zip(figure.subplots(2, 4).flat, SHOWN, strict=True):
        axes.hist([row[column] for row in rows], bins=min(max(len(rows) // 2, 5), 30), color=INK)
        axes.set_xlabel(heading)
        axes.locator_params(axis="x", nbins=4)
        axes.locator_params(axis="y", nbins=4, integer=True)
    figure.supylabel("Scans", fontsize="medium")
    return chart(figure)


def batch_report(rows: list[dict[str, Any]]) -> bytes:
    done = [row for row in rows if not row["error"]]
    rows = sorted(
        rows,
        key=lambda row: (not (row["error"] or row["flags"]), -len(row.get("flags", "").split())),
    )
    return render(
        "batch.html",
        rows=rows,
        done=done,
        shown=SHOWN,
        thresholds=THRESHOLDS_HU,
        flags=Counter(flag for row in done for flag in row["flags"].split()).most_common(),
        distributions=_distributions(done) if done else None,
    )
