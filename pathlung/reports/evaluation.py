"""The report of an evaluation."""

import itertools
from collections import defaultdict
from typing import Any

from pathlung.reports.charts import Scale, box_plot, scatter
from pathlung.reports.html import render

WORST_CASES = 5

Rows = list[dict[str, Any]]


def _grouped(rows: Rows, *keys: str) -> dict[str, Rows]:
    groups = defaultdict(list)
    for row in rows:
        groups[", ".join(row[key] for key in keys)].append(row)
    return dict(sorted(groups.items()))


def _paired(rows: Rows, methods: list[str]) -> list[dict[str, object]]:
    charts = []
    for (first, second), (observer, own) in itertools.product(
        itertools.combinations(methods, 2), _grouped(rows, "observer").items()
    ):
        pairs = zip(
            *([row for row in own if row["method"] == m] for m in (first, second)), strict=True
        )
        points = [
            ((a["dice"] + b["dice"]) / 2, b["dice"] - a["dice"], a["case"])
            for a, b in pairs
            if None not in (a["dice"], b["dice"])
        ]
        charts += [scatter(f"{second} minus {first}, against {observer}", points)] if points else []
    return charts


def evaluation_report(
    rows: Rows,
    agreement: Rows,
    summary: Rows,
    comparisons: Rows,
    unscored: list[tuple[str, str | None]],
) -> bytes:
    methods = list(dict.fromkeys(row["method"] for row in rows))
    by_method = ("method",) * (len(methods) > 1)
    scored = sorted((row for row in rows if row["dice"] is not None), key=lambda row: row["dice"])
    volumes = [
        scatter(
            title,
            [
                (
                    r["reference_volume_ml"] + r["volume_error_ml"] / 2,
                    r["volume_error_ml"],
                    r["case"],
                )
                for r in own
            ],
        )
        for title, own in _grouped(
            [row for row in scored if not row["error"]], *by_method, "observer"
        ).items()
    ]
    worst: dict[str, dict[str, object]] = {}
    for row in scored:
        worst.setdefault(row["picture"], row)
    between = defaultdict(list)
    for row in agreement:
        between[row["dataset"], row["case"]].append(row)
    return render(
        "evaluation.html",
        rows=sorted(rows, key=lambda row: (not row["flags"], row["dice"] or 0)),
        methods=methods,
        between=between,
        summary=summary,
        comparisons=comparisons,
        unscored=unscored,
        dice=scored and Scale.round([row["dice"] for row in scored]),
        boxes=[
            box_plot(title, [row["dice"] for row in own])
            for title, own in _grouped(scored, "dataset", "observer", *by_method).items()
        ],
        volumes=volumes,
        paired=_paired(rows, methods),
        worst=[row for picture, row in worst.items() if picture][:WORST_CASES],
        raised=sorted({flag for row in rows for flag in row["flags"].split()}),
    )
