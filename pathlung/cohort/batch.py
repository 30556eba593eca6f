"""`pathlung batch`: masks, numbers and pictures for a cohort."""

import json
from pathlib import Path
from typing import Any

from pathlung.cases.case import Case
from pathlung.cases.discovery import find_cases
from pathlung.cases.manifest import read_manifest
from pathlung.cohort.runner import Options, Outcome, Run, mask_bytes
from pathlung.errors import PathlungError
from pathlung.io.formats import is_volume_file
from pathlung.io.tables import read_table, table_bytes
from pathlung.measures.density import MEASURES, PARTS
from pathlung.reports.pictures import png_bytes

NUMBERS = {
    measure if part == "both" else f"{part}_{measure}": (part, measure)
    for part in PARTS
    for measure in MEASURES
}
COLUMNS = (
    "case", "status", "flags", *NUMBERS, "error", "warnings", "image", "mask", "version", "model",
    "settings", "thresholds",
)  # fmt: skip


def cases_in(source: Path, folder: Path) -> list[Case]:
    if source.is_dir():
        if folder.exists() and folder.samefile(source):
            raise PathlungError(f"{folder}: it is also the input; choose another folder")
        return find_cases(source, [folder])
    if is_volume_file(source):
        raise PathlungError(f"{source}: give a folder or a manifest, or use `pathlung segment`")
    return read_manifest(read_table(source), masks="ignored")


def segment_case(case: Case, options: Options) -> tuple[dict[str, Any], dict[str, bytes]]:
    result = options.segment(case)
    files = {"mask": mask_bytes(result, options.labels), "picture": png_bytes(result.picture())}
    return result.stats(), files


def _row(outcome: Outcome) -> dict[str, Any]:
    row = {"case": outcome.case.name, "image": str(outcome.case.image), "error": outcome.error}
    if outcome.error:
        return row | {"status": "failed"}
    stats = outcome.result
    return (
        row
        | {column: stats[part][measure] for column, (part, measure) in NUMBERS.items()}
        | {name: json.dumps(stats[name]) for name in ("settings", "thresholds")}
        | {name: stats[name] for name in ("version", "model")}
        | {
            "status": "ok",
            "flags": " ".join(stats["flags"]),
            "warnings": " | ".join(stats["warnings"]),
            "mask": f"{outcome.stem}.nii.gz",
            "picture": outcome.picture,
        }
    )


def _summarise(outcomes: list[Outcome]) -> tuple[bytes, ...]:
    from pathlung.reports.batch import batch_report

    rows = [_row(outcome) for outcome in outcomes]
    return table_bytes(COLUMNS, rows), batch_report(rows)


BATCH = Run(
    "batch",
    segment_case,
    {"mask": "{}.nii.gz", "picture": "pictures/{}.png"},
    ("summary.csv", "report.html"),
    _summarise,
)
