"""`pathlung evaluate`: score cases against observers, and observers against each other."""

import itertools
from typing import Any

from pathlung.cases.case import Case
from pathlung.cases.reference import Reference
from pathlung.cohort.runner import Options, Outcome, Run, mask_bytes
from pathlung.errors import PathlungError
from pathlung.evaluation.metrics import LOLA11_METRICS, METRICS, score
from pathlung.evaluation.summary import Rows, summarise
from pathlung.io.formats import read_raster
from pathlung.io.scan import Scan
from pathlung.io.tables import table_bytes
from pathlung.reports import pictures


def evaluate_case(case: Case, options: Options) -> tuple[dict[str, Any], dict[str, bytes]]:
    files, flags = {}, []
    if case.prediction:
        scan = Scan.unchecked(read_raster(case.image, case.series), case.orientation)
        result = Reference.of_result(case.prediction.read(scan))
    else:
        segmented = options.segment(case)
        scan, flags = segmented.scan, segmented.flags
        result = Reference(segmented.stages.labels > 0, sides=segmented.stages.labels)
        files["mask"] = mask_bytes(segmented, options.labels)
    references = case.references(scan)
    lola11 = options.lola11 or case.dataset.lower() == "lola11"
    scores = {
        name: score(scan.volume, result, own, lola11=lola11) for name, own in references.items()
    }
    agreement = {
        f"{a} vs {b}": score(scan.volume, references[b], references[a]) | {"lesion_recall": None}
        for a, b in itertools.combinations(references, 2)
    }
    name, first = next(iter(references.items()))
    wrong = result.lung != first.lung
    if first.drawn is not None:
        wrong &= first.drawn | first.lung
    layers = [
        pictures.Layer(name, first.lung, pictures.REFERENCE_COLOUR),
        pictures.Layer("result", result.lung, pictures.DISEASE_COLOUR),
    ]
    either = result.lung | first.lung
    picture = pictures.three_planes(
        scan.volume, layers, either, pictures.focus_point(either, wrong)
    )
    files["picture"] = pictures.png_bytes(picture)
    return {"scores": scores, "agreement": agreement, "flags": " ".join(flags)}, files


def _rows(outcomes: list[Outcome], kind: str) -> Rows:
    return [
        {"case": o.case.name, "dataset": o.case.dataset, "observer": observer, "picture": o.picture}
        | scores
        | {"flags": o.result["flags"]}
        for o in outcomes
        if not o.error
        for observer, scores in o.result[kind].items()
    ]


def _metrics(rows: Rows) -> tuple[str, ...]:
    return METRICS + LOLA11_METRICS * any(LOLA11_METRICS[0] in row for row in rows)


def summary_of(outcomes: list[Outcome]) -> Rows:
    rows = _rows(outcomes, "scores") + _rows(outcomes, "agreement")
    return summarise(rows, _metrics(rows))


def _summarise(outcomes: list[Outcome]) -> tuple[bytes, ...]:
    from pathlung.reports.evaluation import evaluation_report

    rows, failed = _rows(outcomes, "scores"), [outcome for outcome in outcomes if outcome.error]
    if not rows:
        raise PathlungError("\n  ".join(f"case {each.case.name}: {each.error}" for each in failed))
    summary = summary_of(outcomes)
    return (
        table_bytes(("case", "dataset", "observer", *_metrics(rows), "flags"), rows),
        table_bytes(list(summary[0]), summary),
        evaluation_report(rows, summary, failed),
    )


EVALUATE = Run(
    "evaluate",
    evaluate_case,
    {"mask": "masks/{}.nii.gz", "picture": "pictures/{}.png"},
    ("cases.csv", "summary.csv", "report.html"),
    _summarise,
)
