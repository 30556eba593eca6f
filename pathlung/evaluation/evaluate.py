"""`pathlung evaluate`: the tables of a run."""

from dataclasses import dataclass
from typing import Any

from pathlung.cohort.plan import ABSENT, PENDING, Answer, Outcome, Task
from pathlung.cohort.runner import Run
from pathlung.evaluation.names import LOLA11_METRICS, METRICS
from pathlung.evaluation.summary import Rows, compare, summarise
from pathlung.io.tables import table_bytes


def _unsegmented(outcome: Outcome, error: str) -> dict[str, Any]:
    """With no mask the overlap is nothing, and a mean must not gain by that case's absence."""
    case = outcome.case
    zero = ["dice", "jaccard", "sensitivity", "surface_dice"] * bool(case.observers)
    zero += ["lesion_recall"] * bool(case.lesion) + ["effusion_recall"] * bool(case.effusion)
    scores = {observer: dict.fromkeys(zero, 0.0) for observer in case.observers or ["observer1"]}
    return {"scores": scores, "flags": "not_segmented", "error": error}


@dataclass(frozen=True)
class Tables:
    """`cases` has a row for each case, method and observer, and `agreement` for each case and pair
    of observers. `unscored` are the outcomes that are in no figure."""

    cases: Rows
    agreement: Rows
    summary: Rows
    comparisons: Rows
    unscored: list[Outcome]

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> "Tables":
        unscored = [o for o in outcomes if o.bad_reference or o.error in (ABSENT, PENDING)]
        methods = list(dict.fromkeys(method for o in outcomes for method in o.case.predictions))
        rows, agreement, left_out = [], [], set(map(id, unscored))
        for outcome in (o for o in outcomes if id(o) not in left_out):
            result = outcome.record.result if outcome.record and not outcome.error else {}
            names = {"case": outcome.case.name, "dataset": outcome.case.dataset}
            picture = outcome.files.get("picture") if result else None
            for method in methods:
                found = result.get("methods", {}).get(method) or _unsegmented(
                    outcome, outcome.error or f"prediction_{method} is empty"
                )
                notes = {name: found.get(name) for name in ("flags", "error", "trained_on")}
                rows += [
                    names
                    | {"observer": observer}
                    | scores
                    | notes
                    | {
                        "method": method,
                        "structures": result.get("structures", {}).get(observer),
                        "picture": picture,
                    }
                    for observer, scores in found["scores"].items()
                ]
            agreement += [
                names | {"observer": pair} | scores
                for pair, scores in result.get("agreement", {}).items()
            ]
        metrics = METRICS + LOLA11_METRICS * any(LOLA11_METRICS[0] in row for row in rows)
        columns = ("case", "dataset", "observer", *metrics)
        more = ("flags", "method", "structures", "trained_on", "error", "picture")
        rows = [{name: row.get(name) for name in columns + more} for row in rows]
        agreement = [{name: row.get(name) for name in columns} for row in agreement]
        return cls(rows, agreement, summarise(rows + agreement, metrics), compare(rows), unscored)


def _summarise(outcomes: list[Outcome]) -> dict[str, bytes]:
    from pathlung.reports.evaluation import evaluation_report

    tables = Tables.of(outcomes)
    unscored = [(each.case.name, each.error) for each in tables.unscored]
    files = {
        "report.html": evaluation_report(
            tables.cases, tables.agreement, tables.summary, tables.comparisons, unscored
        )
    }
    for name in ("cases", "agreement", "summary", "comparisons"):
        if rows := getattr(tables, name):
            files[f"{name}.csv"] = table_bytes(list(rows[0]), rows)
    return files


def _job(task: Task) -> Answer:
    from pathlung.evaluation.job import evaluate_case

    return evaluate_case(task)


EVALUATE = Run(
    "evaluate",
    _job,
    ("cases.csv", "summary.csv", "agreement.csv", "comparisons.csv", "report.html"),
    _summarise,
)
