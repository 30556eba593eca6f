"""The paper's claim: descriptors at keypoints against descriptors at every voxel.

    python benchmarks/keypoints.py DATA --work DIR

DIR is that of accuracy.py: its first fold's models score that fold's patients.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from accuracy import fold_models, folds
from cases import read_cases
from processes import print_table

from pathlung import pipeline
from pathlung.cases.reference import Reference
from pathlung.compute.threads import use_threads
from pathlung.evaluation.metrics import score
from pathlung.forest import voting
from pathlung.imaging.filters import resample
from pathlung.imaging.grid import nearest
from pathlung.stages.descriptors import as_matrix, describe_texture
from pathlung.stages.merging import weigh_votes

STEPS_MM = (2.5, 5, 7.5, 10, 15, 20)


def every_voxel(volume, chest, model):
    """The published method's forest on each of the scan's own voxels in the search space."""
    settings, forest = model.settings, model.passes[0]
    space = nearest(chest.cage.search_space, chest.edges_mm, volume.edges_mm)
    votes = np.zeros(space.shape, np.float32)
    for z in np.flatnonzero(space.any(axis=(1, 2))):
        points = np.argwhere(space[z : z + 1]) + np.array([z, 0, 0])
        features = describe_texture(volume.hu, points, settings.texture)
        votes[*points.T] = forest.predict(as_matrix(features, forest.names))
    probability = resample(votes, volume.edges_mm, chest.edges_mm)
    rules = settings.threshold, settings.support_mm, settings.bulk_gain
    diseased = weigh_votes(probability, chest.cage.search_space, *rules)
    return voting.Votes(chest, {}, probability, diseased), np.count_nonzero(space)


def keypoints(volume, chest, model, step_mm):
    votes = voting.vote(
        volume, chest, replace(model, settings=replace(model.settings, step_mm=step_mm))
    )
    return votes, votes.images["supervoxels"].max()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    cases = read_cases("training.csv", options.data)
    held = folds(cases)[0]
    models = fold_models(cases, held, options.data, options.work, 0)
    ways = {("paper", "every voxel"): partial(every_voxel, model=models["paper"])}
    for method, model in models.items():
        ways |= {
            (method, f"{mm} mm"): partial(keypoints, model=model, step_mm=mm) for mm in STEPS_MM
        }
    found = defaultdict(list)
    for case in held:
        scan, chest = case.read().surveyed()
        volume, reference = scan.volume, case.references(scan)["observer1"]
        pipeline.run(volume, chest, models["forest"])
        for name, way in ways.items():
            with use_threads(1):
                start = time.process_time()
                votes, count = way(volume, chest)
                seconds = time.process_time() - start
            mask = Reference.of_result(pipeline.finish(volume, votes).labels)
            scores = score(volume, mask, reference, surfaces=False)
            found[name].append([count, seconds, scores["dice"], scores["lesion_recall"]])
    means = {name: np.nanmean(np.array(rows, float), axis=0) for name, rows in found.items()}
    rows = [(*name, round(count), *others) for name, (count, *others) in means.items()]
    print_table(("method", "step", "points", "CPU seconds", "Dice", "lesion recall"), rows, 3)


if __name__ == "__main__":
    main()
