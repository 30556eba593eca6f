"""The paper's Table IV: scores by data set and observer, with a total over all cases."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import stdtrit

TOTAL = "Total"

Rows = list[dict[str, Any]]


def summarise(rows: Rows, metrics: tuple[str, ...]) -> Rows:
    """Std is the sample's (n - 1); the interval is Student's 95% for the mean."""
    groups: dict[tuple[bool, str, str], Rows] = defaultdict(list)
    for row in rows:
        groups[False, row["dataset"], row["observer"]].append(row)
        groups[True, TOTAL, row["observer"]].append(row)
    summary = []
    for key in sorted(groups, key=lambda key: (*key[:2], len(key[2]), key[2])):
        entry: dict[str, Any] = {"dataset": key[1], "observer": key[2], "cases": len(groups[key])}
        for metric in metrics:
            values = [row[metric] for row in groups[key] if row.get(metric) is not None]
            mean = float(np.mean(values)) if values else None
            std = float(np.std(values, ddof=1)) if len(values) > 1 else None
            entry |= {f"{metric}_mean": mean, f"{metric}_std": std}
            if metric == "dice":
                entry |= {"dice_ci_low": None, "dice_ci_high": None}
                if mean is not None and std is not None:
                    half = float(stdtrit(len(values) - 1, 0.975) * std / np.sqrt(len(values)))
                    entry |= {
                        "dice_ci_low": max(mean - half, 0),
                        "dice_ci_high": min(mean + half, 1),
                    }
        summary.append(entry)
    return summary


def table_iv(summary: Rows) -> str:
    """Dice as text: a row for each data set, a column for each observer and each pair of them."""
    observers = sorted({row["observer"] for row in summary}, key=lambda name: (len(name), name))
    cells = {(row["dataset"], row["observer"]): row for row in summary}

    def cell(row: dict[str, Any] | None) -> str:
        if row is None or row["dice_mean"] is None:
            return "-"
        std = "-" if row["dice_std"] is None else f"{row['dice_std']:.4f}"
        return f"{row['dice_mean']:.4f} ({std}) n={row['cases']}"

    lines = [["Dice: mean (std)", *observers]]
    for dataset in dict.fromkeys(row["dataset"] for row in summary):
        lines.append([dataset, *(cell(cells.get((dataset, observer))) for observer in observers)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
