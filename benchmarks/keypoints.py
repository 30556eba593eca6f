"""The paper's claim: descriptors at keypoints against descriptors at every voxel.

    python benchmarks/keypoints.py DATA --work DIR

DIR is that of accuracy.py. The paper's forest learns from the train split's ROIs.
"""

import time
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from cases import parse_options, read_rows, train_on, unseen_cases, use_split_models
from processes import print_table

from pathlung import load_model, pipeline
from pathlung.cases.reference import Reference
from pathlung.compute.threads import use_threads
from pathlung.evaluation.metrics import score
from pathlung.forest import cascade
from pathlung.imaging.filters import resample
from pathlung.imaging.grid import nearest
from pathlung.request import Request
from pathlung.stages.descriptors import as_matrix, describe_texture

STEPS_MM = (2.5, 7.5, 15)
CASES = ("covid_003", "covid_006", "lctsc_201")


def every_voxel(volume, chest, model):
    forest = model.passes[0]
    space = nearest(chest.cage.search_space, chest.edges_mm, volume.edges_mm)
    answers = np.zeros(space.shape, np.float32)
    for z in np.flatnonzero(space.any(axis=(1, 2))):
        points = np.argwhere(space[z : z + 1]) + np.array([z, 0, 0])
        features = describe_texture(volume.hu, points, model.settings.texture)
        answers[*points.T] = forest.predict(as_matrix(features, forest.names))
    probability = resample(answers, volume.edges_mm, chest.edges_mm)
    return cascade.decision_from(chest, probability, model.settings), np.count_nonzero(space)


def keypoints(volume, chest, model, step_mm):
    decision = cascade.decide(
        volume, chest, replace(model, settings=replace(model.settings, step_mm=step_mm))
    )
    return decision, decision.images["supervoxels"].max()


def main():
    options = parse_options(__doc__, ())
    use_split_models(options.data, options.work)
    cases, path = unseen_cases(options.data), options.work / "paper.npz"
    train_on(
        [row for row in read_rows("rois.csv") if row["image"].split("/")[0] not in cases],
        options.data,
        path,
        "paper",
    )
    ways = {"every voxel": every_voxel} | {
        f"{mm} mm": partial(keypoints, step_mm=mm) for mm in STEPS_MM
    }
    found, model = defaultdict(list), load_model(path)
    for case in map(cases.get, CASES):
        scan, chest = Request.of(case).chest()
        volume, reference = scan.volume, case.references(scan)["observer1"]
        chest = pipeline.decide(volume, chest, model)[0]
        for name, way in ways.items():
            with use_threads(1):
                start = time.process_time()
                decision, count = way(volume, chest, model)
                seconds = time.process_time() - start
            scores = score(
                volume,
                Reference(pipeline.outline(volume, chest, decision).labels > 0),
                reference,
                surfaces=False,
            )
            found[name].append([count, seconds, scores["dice"], scores["lesion_recall"]])
    means = {name: np.nanmean(np.array(rows, float), axis=0) for name, rows in found.items()}
    rows = [(name, round(count), *others) for name, (count, *others) in means.items()]
    print_table(("step", "points", "CPU seconds", "Dice", "lesion recall"), rows, 3)


if __name__ == "__main__":
    main()
