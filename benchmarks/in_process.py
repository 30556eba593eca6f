"""The parts of speed.py that are timed inside Python."""

import time
import timeit
from collections import defaultdict
from contextlib import ExitStack
from unittest.mock import patch

import made_inputs  # noqa: F401  (it puts the tests' oracles on the path)
import numpy as np
import radiomics_oracle
from processes import print_table

import pathlung
from pathlung import pipeline
from pathlung.cases.case import Case
from pathlung.cases.reference import Reference
from pathlung.cohort.batch import BATCH
from pathlung.cohort.runner import Outcome
from pathlung.compute.threads import use_threads
from pathlung.evaluation.evaluate import EVALUATE
from pathlung.evaluation.metrics import score
from pathlung.forest import voting
from pathlung.forest.consensus import Consensus
from pathlung.forest.trees import Forest
from pathlung.io.formats import read_scan
from pathlung.stages.texture import TextureSettings, describe_patches

STAGES = {
    "working grid and body": (pipeline, "locate_chest"),
    "seeds, connectedness, rib cage, tissues": (pipeline, "survey_chest"),
    "supervoxels": (voting, "slic"),
    "descriptors": (voting, "describe"),
    "descriptors of the later passes": (Consensus, "describe"),
    "trees": (Forest, "predict"),
    "merging, sides and boundary": (pipeline, "finish"),
    "all of `pathlung.segment`": (pathlung, "segment"),
}


def stages(ct, floor_seconds, repeats=7):
    volume, seconds = read_scan(ct).volume, defaultdict(lambda: np.zeros((repeats, 2)))
    pathlung.segment(volume.hu, spacing=volume.spacing_mm)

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
            pathlung.segment(volume.hu, spacing=volume.spacing_mm, threads=threads)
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
    """The tables and the page that end a run."""
    result = pathlung.segment(ct)
    mask = Reference.of_result(result.stages.labels)
    scored = {"scores": {"observer1": score(result.scan.volume, mask, mask)}}
    runs = (BATCH, result.stats()), (EVALUATE, scored | {"agreement": {}, "flags": ""})
    rows = []
    for run, numbers in runs:
        for count in (10, 5000):
            outcomes = [Outcome(Case(str(n), ct), str(n), numbers) for n in range(count)]
            seconds = timeit.repeat(lambda: run.summarise(outcomes), repeat=2, number=1)  # noqa: B023
            rows.append((run.command, count, min(seconds)))
    print_table(("report of", "cases", "seconds"), rows)
