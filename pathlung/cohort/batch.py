"""`pathlung batch`: masks, numbers and pictures for a cohort."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pathlung.cases.case import Case
from pathlung.cases.discovery import find_cases
from pathlung.cases.manifest import read_manifest
from pathlung.cohort.plan import Answer, Outcome, Task
from pathlung.cohort.runner import Run
from pathlung.cohort.verdicts import standing_verdict
from pathlung.errors import PathlungError
from pathlung.io.formats import is_volume_file
from pathlung.io.masks import MaskFile
from pathlung.io.tables import column_name, read_table, table_bytes
from pathlung.labels import LOBES
from pathlung.measures.names import ACQUISITION, MEASURES, PARTS
from pathlung.outputs import nifti_bytes
from pathlung.request import Request

FIRST_COLUMNS = ("case", "status", "flags", "doubt_ml", "edited", "verdict", "note")
LAST_COLUMNS = (
    *ACQUISITION, "error", "warnings", "image", "mask", "mask_id", "version", "model", "networks",
    "settings", "thresholds",
)  # fmt: skip
_LOBE_PARTS = {lobe.key for lobe in LOBES}


def cases_in(source: Path, folder: Path, pattern: str | None) -> tuple[list[Case], list[str]]:
    """The cases, and notes on what was passed over."""
    if source.is_dir():
        if folder.exists() and folder.samefile(source):
            raise PathlungError(f"{folder}: it is also the input; choose another folder")
        found = find_cases(source, [], pattern)
        return found.cases, found.notes
    if is_volume_file(source):
        raise PathlungError(f"{source}: give a folder or a manifest, or use `pathlung segment`")
    if pattern:
        raise PathlungError(
            f"{source}: a manifest lists its scans, so a pattern is only for a folder"
        )
    return read_manifest(read_table(source), masks="ignored"), []


def segment_case(task: Task) -> Answer:
    from pathlung.reports.pictures import png_bytes
    from pathlung.reports.view import view_script

    options, lobes = task.options, "lobes" in task.kinds
    if task.edited:
        analysis = Request.of(task.case, mask=MaskFile(task.edited), points=None).run()
    else:
        analysis = Request.of(
            task.case, method=options.method, model=options.model, without=options.without
        ).run()
    maps = {"findings", "lobes"} & task.kinds
    files = {kind: nifti_bytes(analysis, kind, options.labels) for kind in maps}
    if not task.edited:
        files["mask"] = nifti_bytes(analysis, "labels", options.labels)
    files["picture"] = png_bytes(analysis.picture(lobes=lobes))
    content = task.edited.read_bytes() if task.edited else files["mask"]
    mask_id = f"m{hashlib.sha256(content).hexdigest()[:11]}"
    shown = analysis.labels, analysis.findings, analysis.lobes.labels if lobes else None
    files["view"] = view_script(analysis.scan.volume, *shown, analysis.stages)
    return analysis.stats(lobes=lobes) | {"mask_id": mask_id, "edited": bool(task.edited)}, files


def _column(part: str, measure: str) -> str:
    return measure if part == "both" else f"{part}_{measure}"


def _row(outcome: Outcome) -> dict[str, Any]:
    row = {
        "case": outcome.case.name,
        "status": outcome.status,
        "image": str(outcome.case.image),
        "error": outcome.error,
    }
    if not outcome.record:
        return row
    stats, review = outcome.record.result, outcome.record.review
    return (
        row
        | {
            _column(part, name): value
            for part in PARTS
            for name, value in stats.get(part, {}).items()
        }
        | {f"{name}_seen_share": share for name, share in stats.get("fissures_seen", {}).items()}
        | stats.get("acquisition", {})
        | {name: stats[name] and json.dumps(stats[name]) for name in ("settings", "thresholds")}
        | {
            name: stats.get(name)
            for name in ("doubt_ml", "version", "model", "networks", "mask_id")
        }
        | {
            "flags": " ".join(stats["flags"]),
            "warnings": " | ".join(stats["warnings"]),
            "edited": bool(stats.get("edited")),
            "verdict": standing_verdict(review, stats.get("mask_id", "")),
            "note": review.get("note"),
            "mask": outcome.files.get("mask"),
        }
    )


def summary_rows(outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """All with the same columns, in order. A manifest's own come after the first few."""
    rows = list(map(_row, outcomes))
    seen = [
        name
        for name in dict.fromkeys(name for row in rows for name in row)
        if name.endswith("_seen_share")
    ]
    parts = [part for part in PARTS if seen or part not in _LOBE_PARTS]
    ours = (
        *(_column(part, measure) for part in parts for measure in MEASURES),
        *seen,
        *LAST_COLUMNS,
    )
    taken = set(map(column_name, (*FIRST_COLUMNS, *ours)))
    headings = dict.fromkeys(heading for outcome in outcomes for heading in outcome.case.extra)
    theirs = {f"manifest_{h}" if column_name(h) in taken else h: h for h in headings}
    for row, outcome in zip(rows, outcomes, strict=True):
        row |= {column: outcome.case.extra.get(heading) for column, heading in theirs.items()}
    return [
        {column: row.get(column) for column in (*FIRST_COLUMNS, *theirs, *ours)} for row in rows
    ]


def _summarise(outcomes: list[Outcome]) -> dict[str, bytes]:
    from pathlung.reports.batch import batch_report

    rows = summary_rows(outcomes)
    report = batch_report(rows, [outcome.files for outcome in outcomes])
    return {"summary.csv": table_bytes(list(rows[0]), rows), "report.html": report}


BATCH = Run("batch", segment_case, ("summary.csv", "report.html"), _summarise)
