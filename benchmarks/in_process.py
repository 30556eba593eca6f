"""The parts of speed.py that are timed inside Python."""

import time
import timeit
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import made_inputs  # noqa: F401  (it puts the tests' oracles on the path)
import numpy as np
import radiomics_oracle
from processes import print_table

import pathlung
from pathlung import pipeline
from pathlung.cases.case import Case
from pathlung.cohort.batch import BATCH
from pathlung.cohort.plan import Outcome
from pathlung.cohort.records import Record
from pathlung.compute.threads import use_threads
from pathlung.findings import detect
from pathlung.io.formats import read_scan
from pathlung.lobes import parting
from pathlung.measures import density
from pathlung.stages.texture import TextureSettings, describe_patches

STAGES = {
    "working grid and posture": (pipeline, "locate_chest"),
    "prior, seeds, connectedness, rib cage": (pipeline, "survey_chest"),
    "supervoxels, descriptors, trees": (pipeline, "decide"),
    "boundary and flags": (pipeline, "outline"),
    "all of `pathlung.segment`": (pathlung, "segment"),
    "findings": (detect, "find_findings"),
    "lobes": (parting, "find_lobes"),
    "numbers": (density, "tally"),
}


def stages(ct, floor_seconds, repeats=5):
    volume, seconds = read_scan(ct).volume, defaultdict(lambda: np.zeros((repeats, 2)))
    pathlung.segment(volume.hu, spacing=volume.spacing_mm).stats(lobes=True)

    def timed(name, function):
        def call(*arguments, **options):
            start = time.perf_counter()
            result = function(*arguments, **options)
            seconds[name][repeat, threads - 1] += time.perf_counter() - start
            return result

        return call

    with ExitStack() as stack:
        for name, (owner, function) in STAGES.items():
            stack.enter_context(
                patch.object(owner, function, timed(name, getattr(owner, function)))
            )
        for repeat, threads in np.ndindex(repeats, 2):  # noqa: B007
            threads += 1
            pathlung.segment(volume.hu, spacing=volume.spacing_mm, threads=threads).stats(
                lobes=True
            )
    medians = {name: np.median(seconds[name], axis=0) for name in STAGES}
    rows = [
        (name, one, two, one / two, two / floor_seconds) for name, (one, two) in medians.items()
    ]
    print_table(("stage", "one thread, s", "two, s", "speed-up", "times the floor"), rows)


def descriptors():
    patches = radiomics_oracle.some_patches(20_000)
    with use_threads(1):
        ours = min(timeit.repeat(lambda: describe_patches(patches, TextureSettings()), number=1))
    theirs = min(timeit.repeat(lambda: [*map(radiomics_oracle.describe, patches[:50])], number=1))
    ours, theirs = ours / len(patches) * 1e6, theirs / 50 * 1e6
    print_table(("a patch, µs", "pyradiomics, µs", "ratio"), [(ours, theirs, theirs / ours)])


def reports(ct):
    """The table and the page that end a batch."""
    record, rows = Record("", "", {}, pathlung.segment(ct).stats(lobes=True)), []
    for count in (10, 500, 5000):
        outcomes = [Outcome(Case(str(n), ct), record) for n in range(count)]
        rows.append(
            (count, min(timeit.repeat(partial(BATCH.summarise, outcomes), repeat=2, number=1)))
        )
    print_table(("cases in a batch's summary and report", "seconds"), rows)
