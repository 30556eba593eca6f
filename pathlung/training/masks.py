"""Turn a manifest of masks into files of real and simulated examples, for either method."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pathlung
from pathlung.cases.case import Case
from pathlung.cases.reference import Reference
from pathlung.cohort.workspace import fingerprint
from pathlung.compute.threads import concurrently
from pathlung.errors import naming
from pathlung.io.atomic import make_folder, writing
from pathlung.stages.chest import Chest
from pathlung.volume import Volume

# One chest has only so much to teach.
MOST_PER_SCAN = 40

# Writes a scan's examples into a folder, given a count of simulated chests and a seed.
Writer = Callable[[Volume, Chest, Reference | None, Path, int, int], None]


def _prepare(
    case: Case, work: Path, write: Writer, count: int, report: Callable[[str], None]
) -> list[Path]:
    key = (pathlung.__version__, write.__name__, count, case.absolute())
    folder = work / fingerprint(case.inputs, *key)[:32]
    if not folder.is_dir():
        scan = case.read()
        with naming(case.image):
            scan, chest = scan.surveyed()
        reference = next(iter(case.references(scan).values()), None)
        with writing(folder) as unfinished:
            unfinished.mkdir()
            write(scan.volume, chest, reference, unfinished, count, zlib.crc32(case.name.encode()))
    report(f"prepared {case.name}")
    return sorted(folder.glob("*.np[yz]"))


def prepare_examples(
    cases: list[Case], work: Path, write: Writer, simulated: int, report: Callable[[str], None]
) -> dict[str, list[Path]]:
    """Example files by patient, with about `simulated` simulated chests in all.

    Scans that an earlier run finished in `work` are not done again.
    """
    make_folder(work)
    count = min(-(-simulated // len(cases)), MOST_PER_SCAN)
    found = concurrently(*(partial(_prepare, case, work, write, count, report) for case in cases))
    patients: dict[str, list[Path]] = {}
    for case, paths in zip(cases, found, strict=True):
        patients.setdefault(case.patient_key, []).extend(paths)
    return patients
