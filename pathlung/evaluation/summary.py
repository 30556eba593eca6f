"""The paper's Table IV, scores by data set and observer with a total; and methods compared."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np

from pathlung.evaluation.names import COMPARED
from pathlung.io.tables import aligned

TOTAL = "Total"

Rows = list[dict[str, Any]]


def _groups(rows: Rows) -> list[tuple[str, str, Rows]]:
    """By data set and observer, the totals last."""
    groups: dict[tuple[bool, str, str], Rows] = defaultdict(list)
    for row in rows:
        groups[False, row["dataset"], row["observer"]].append(row)
        groups[True, TOTAL, row["observer"]].append(row)
    return [
        (*key[1:], groups[key])
        for key in sorted(groups, key=lambda key: (*key[:2], len(key[2]), key[2]))
    ]


def interval(values: list[float]) -> tuple[float, float] | tuple[None, None]:
    """Student's 95% for the mean."""
    if len(values) < 2:
        return None, None
    from scipy.special import stdtrit

    half = stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values) - half), float(np.mean(values) + half)


def summarise(rows: Rows, metrics: tuple[str, ...]) -> Rows:
    """Std is the sample's (n - 1). Each mean has its own count, and `cases` is that of Dice."""
    summary = []
    for method in dict.fromkeys(row.get("method") for row in rows):
        for dataset, observer, group in _groups(
            [row for row in rows if row.get("method") == method]
        ):
            entry: dict[str, Any] = {"dataset": dataset, "observer": observer, "cases": 0}
            for metric in metrics:
                values = [row[metric] for row in group if row.get(metric) is not None]
                entry[f"{metric}_mean"] = float(np.mean(values)) if values else None
                entry[f"{metric}_std"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
                if metric == "dice":
                    low, high = (end and min(max(end, 0.0), 1.0) for end in interval(values))
                    entry |= {"cases": len(values), "dice_ci_low": low, "dice_ci_high": high}
                else:
                    entry[f"{metric}_cases"] = len(values)
            summary.append(
                entry
                | {"method": method, "not_segmented": sum(bool(row.get("error")) for row in group)}
            )
    return summary


def _wilcoxon(differences: list[float]) -> float:
    from scipy.stats import wilcoxon

    return float(wilcoxon(differences).pvalue) if any(differences) else 1.0


def compare(rows: Rows) -> Rows:
    """For each two methods, the second's score less the first's, on the cases that both have."""
    found, methods = [], list(dict.fromkeys(row["method"] for row in rows))
    for first, second in itertools.combinations(methods, 2):
        for (dataset, observer, group), metric in itertools.product(_groups(rows), COMPARED):
            pairs = zip(
                *([row[metric] for row in group if row["method"] == m] for m in (first, second)),
                strict=True,
            )
            if not (differences := [b - a for a, b in pairs if a is not None and b is not None]):
                continue
            low, high = interval(differences)
            found.append(
                {
                    "dataset": dataset,
                    "observer": observer,
                    "metric": metric,
                    "method": second,
                    "minus": first,
                    "cases": len(differences),
                    "difference": float(np.mean(differences)),
                    "ci_low": low,
                    "ci_high": high,
                    "wilcoxon_p": _wilcoxon(differences),
                }
            )
    return found


def table_iv(summary: Rows, comparisons: Rows) -> str:
    """Dice as text, for each method: a row a data set, a column an observer or a pair of them."""

    def cell(row: dict[str, Any] | None) -> str:
        if row is None or row["dice_mean"] is None:
            return "-"
        std = "-" if row["dice_std"] is None else f"{row['dice_std']:.4f}"
        return f"{row['dice_mean']:.4f} ({std}) n={row['cases']}"

    methods, parts = list(dict.fromkeys(row["method"] for row in summary if row["method"])), []
    for method in methods:
        cells = {
            (row["dataset"], row["observer"]): row
            for row in summary
            if row["method"] in (method, None)
        }
        observers = sorted({observer for _, observer in cells}, key=lambda name: (len(name), name))
        lines = [[f"{method}, " * (len(methods) > 1) + "Dice: mean (std)", *observers]]
        for dataset in dict.fromkeys(dataset for dataset, _ in cells):
            lines.append(
                [dataset, *(cell(cells.get((dataset, observer))) for observer in observers)]
            )
        parts.append(aligned(lines))
    lines = [["Dice, paired", "observer", "difference", "95% interval", "Wilcoxon p", "n"]]
    for row in comparisons:
        if (row["dataset"], row["metric"]) == (TOTAL, "dice"):
            span = (
                "-" if row["ci_low"] is None else f"{row['ci_low']:+.4f} to {row['ci_high']:+.4f}"
            )
            numbers = (
                f"{row['difference']:+.4f}",
                span,
                f"{row['wilcoxon_p']:.3g}",
                str(row["cases"]),
            )
            lines.append([f"{row['method']} - {row['minus']}", row["observer"], *numbers])
    return "\n\n".join(parts + [aligned(lines)] * (len(lines) > 1))
