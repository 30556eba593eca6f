"""Train the full forest from a manifest of masks, on real and simulated disease."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pathlung
from pathlung.cohort.manifest import Case
from pathlung.cohort.workspace import fingerprint
from pathlung.compute import concurrently
from pathlung.errors import naming
from pathlung.io.atomic import make_folder, writing
from pathlung.model import Settings
from pathlung.training.examples import write_examples

# One chest has only so much to teach.
MOST_PER_SCAN = 40


def _prepare(
    case: Case, work: Path, settings: Settings, count: int, report: Callable[[str], None]
) -> list[Path]:
    key = (pathlung.__version__, settings.texture, settings.step_mm, count, case.absolute())
    folder = work / fingerprint(case.inputs, *key)[:32]
    if not folder.is_dir():
        scan = case.read()
        with naming(case.image):
            scan, chest = scan.surveyed()
        reference = next(iter(case.references(scan).values()), None)
        with writing(folder) as partial_folder:
            partial_folder.mkdir()
            seed = zlib.crc32(case.name.encode())
            write_examples(scan.volume, chest, reference, partial_folder, settings, count, seed)
    report(f"prepared {case.name}")
    return sorted(folder.glob("*.npz"))


def prepare_examples(
    cases: list[Case], work: Path, settings: Settings, simulated: int, report: Callable[[str], None]
) -> dict[str, list[Path]]:
    """Example files by patient, with about `simulated` simulated chests in all.

    Scans that an earlier run finished in `work` are not done again.
    """
    make_folder(work)
    count = min(-(-simulated // len(cases)), MOST_PER_SCAN)
    found = concurrently(
        *(partial(_prepare, case, work, settings, count, report) for case in cases)
    )
    patients: dict[str, list[Path]] = {}
    for case, paths in zip(cases, found, strict=True):
        patients.setdefault(case.patient_key, []).extend(paths)
    return patients
