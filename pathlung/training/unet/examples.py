"""Turn a manifest of masks into files of real and simulated slices."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pathlung
from pathlung.cases.case import Case
from pathlung.cohort.workspace import fingerprint
from pathlung.compute.threads import concurrently
from pathlung.io.atomic import make_folder, writing
from pathlung.training.hosts import load_host
from pathlung.training.unet.slices import write_slices

# One chest has only so much to teach.
MOST_PER_SCAN = 40


def _prepare(case: Case, work: Path, count: int, report: Callable[[str], None]) -> list[Path]:
    folder = (
        work
        / fingerprint(case.inputs, pathlung.__version__, count, case.name, case.absolute())[:32]
    )
    if not folder.is_dir():
        host = load_host(case)[0]
        with writing(folder) as unfinished:
            unfinished.mkdir()
            write_slices(
                host, case.has_reference, unfinished, count, zlib.crc32(case.name.encode())
            )
    report(f"prepared {case.name}")
    return sorted(folder.glob("*.npy"))


def prepare_examples(
    cases: list[Case], work: Path, simulated: int, report: Callable[[str], None]
) -> list[Path]:
    """With about `simulated` simulated chests in all. What `work` holds is not done again."""
    make_folder(work)
    count = min(-(-simulated // len(cases)), MOST_PER_SCAN)
    found = concurrently(*(partial(_prepare, case, work, count, report) for case in cases))
    return [path for paths in found for path in paths]
