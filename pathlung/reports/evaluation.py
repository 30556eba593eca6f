"""The report of an evaluation."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pathlung.cohort.runner import Outcome
from pathlung.evaluation.summary import Rows
from pathlung.reports.html import INK, chart, render

WORST_CASES = 5


def _box_plots(axes: Axes, rows: Rows) -> None:
    groups = defaultdict(list)
    for row in rows:
        groups[f"{row['dataset'][:24]}, {row['observer']}"].append(row["dice"])
    names = sorted(groups, reverse=True)
    axes.boxplot(
        [groups[name] for name in names], orientation="horizontal", medianprops={"color": INK}
    )
    axes.set_yticks(range(1, len(names) + 1), names, parse_math=False)
    axes.set_xlabel("Dice")


def _bland_altman(axes: Axes, rows: Rows) -> None:
    differences = np.array([row["volume_error_ml"] for row in rows])
    means = np.array([row["reference_volume_ml"] for row in rows]) + differences / 2
    axes.scatter(means, differences, s=14, color=INK, alpha=0.7)
    bias = differences.mean()
    axes.axhline(bias, color="black", linewidth=1, label=f"bias {bias:.0f} mL")
    if len(rows) > 1:
        limit = 1.96 * differences.std(ddof=1)
        label = f"95% limits {bias - limit:.0f} to {bias + limit:.0f} mL"
        axes.axhline(bias - limit, color="grey", linestyle="--", label=label)
        axes.axhline(bias + limit, color="grey", linestyle="--")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    axes.set(xlabel="Mean of result and reference, mL", ylabel="Result minus reference, mL")


def evaluation_report(rows: Rows, summary: Rows, failed: list[Outcome]) -> bytes:
    scored = sorted((row for row in rows if row["dice"] is not None), key=lambda row: row["dice"])
    charts = None
    if scored:
        figure = Figure(figsize=(12, 4), layout="constrained")
        left, right = figure.subplots(1, 2)
        _box_plots(left, scored)
        _bland_altman(right, scored)
        charts = chart(figure)
    worst: dict[str, dict[str, object]] = {}
    for row in scored:
        worst.setdefault(row["picture"], row)
    return render(
        "evaluation.html",
        rows=sorted(rows, key=lambda row: (not row["flags"], row["dice"] or 0)),
        summary=summary,
        failed=failed,
        charts=charts,
        worst=list(worst.values())[:WORST_CASES],
    )
