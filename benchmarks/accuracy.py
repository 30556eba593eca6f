"""The accuracy tables of docs/figures.md. No model scores a patient that it saw.

    python benchmarks/accuracy.py DATA --work DIR

DATA holds <case>/ct.nii.gz as data_manifests/ lists them. DIR keeps examples and fold models, so
an interrupted run resumes; empty it after changing the code.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import solid_lung
from cases import MANIFESTS, read_cases, unseen_by_unet
from processes import print_table

from pathlung import pipeline
from pathlung.anatomy.sides import split_sides
from pathlung.cases.reference import Reference
from pathlung.cli.training import SIMULATED_CHESTS
from pathlung.compute.threads import concurrently
from pathlung.evaluation.metrics import score
from pathlung.forest import voting
from pathlung.forest.model import Settings
from pathlung.imaging.grid import nearest
from pathlung.imaging.morphology import dilate
from pathlung.io.tables import read_table, table_bytes
from pathlung.methods import load_model, shipped_model
from pathlung.training import cascade, masks, rois
from pathlung.training.examples import write_examples
from pathlung.volume import Volume, even_edges

FOLDS = 3
SPARSE_MM = 10
GROUPS = {"lung1": "real tumours", "4dlung": "real tumours"}
COLUMNS = ("group", "case", "method", "dice", "lesion_recall", "side_agreement", "flags")


def folds(cases):
    """The U-Net has one split: it trains on all but the first of these."""
    scored = [case for case in cases if case.observers or case.lesion]
    return [scored[number::FOLDS] for number in range(FOLDS)]


def fold_models(cases, held, data, work, number):
    keys = {case.patient_key for case in held}
    paths = {method: work / f"{method}_{number}.npz" for method in ("paper", "forest")}
    if not paths["paper"].exists():
        scans = rois.read_rois(read_table(MANIFESTS / "rois.csv", data))
        kept = [scan for scan in scans if scan.case.patient_key not in keys]
        rois.train_from_rois(kept, Settings("paper"), print)[0].save(paths["paper"])
    if not paths["forest"].exists():
        examples = masks.prepare_examples(cases, work, write_examples, SIMULATED_CHESTS, print)
        kept = [files for patient, files in examples.items() if patient not in keys]
        cascade.fit_cascade(kept, print)[0].save(paths["forest"])
    return {method: load_model(path) for method, path in paths.items()}


def averaged(chest, *votes):
    """The mean of the methods' probabilities, each moved so that its threshold is one half."""
    mean = np.mean([np.maximum(each.diseased, each.chest.aerated) for each in votes], axis=0)
    return voting.network_votes(chest, mean, 0.5)


def thinned(volume, reference):
    """Every few slices, at least SPARSE_MM apart."""
    step = int(np.ceil(SPARSE_MM / volume.spacing_mm[0]))
    hu, spacing = volume.hu[::step], np.multiply(volume.spacing_mm, (step, 1, 1))
    masks = {name: mask[::step] for name, mask in vars(reference).items() if mask is not None}
    return Volume(hu, even_edges(hu.shape, spacing)), replace(reference, **masks)


def score_methods(volume, reference, models, **names):
    located = pipeline.locate_chest(volume)
    chest = pipeline.survey_chest(*located)
    near = nearest(dilate(located[3], 3), chest.edges_mm, volume.edges_mm)
    results = {
        "threshold": (((volume.hu < -400) & near).view(np.uint8), []),
        "connectedness": (pipeline.aerated_labels(volume, chest), []),
    }
    votes = {method: voting.vote(volume, chest, model) for method, model in models.items()}
    if "unet" in votes:
        votes["average"] = averaged(chest, votes["forest"], votes["unet"])
    for method, own in votes.items():
        stages = pipeline.finish(volume, own)
        results[method] = stages.labels, [notice.flag for notice in stages.notices]
    return [
        names
        | {"method": method, "flags": " ".join(flags)}
        | score(volume, Reference.of_result(labels), reference, surfaces=False)
        for method, (labels, flags) in results.items()
    ]


def score_case(case, models, block):
    scan, chest = case.read().surveyed()
    volume, reference = scan.volume, case.references(scan)["observer1"]
    group = GROUPS.get(case.dataset, case.dataset)
    rows = score_methods(volume, reference, models, group=group, case=case.name)
    if case.dataset in ("covid", "lctsc"):
        names = {"group": f"sparse: {group}", "case": case.name}
        rows += score_methods(*thinned(volume, reference), models, **names)
    if case.dataset == "lctsc":
        sides = nearest(split_sides(chest, chest.aerated), chest.edges_mm, volume.edges_mm)
        for disease in solid_lung.DISEASES:
            for side in (1, 2)[: 1 if disease == "dependent third" else 2]:
                hu, lesion = solid_lung.make_solid(
                    volume.hu, sides * reference.lung, volume.spacing_mm, disease, block,
                    side=side, seed=[side, *case.name.encode()],
                )  # fmt: skip
                solid, truth = Volume(hu, volume.edges_mm), Reference(reference.lung, lesion=lesion)
                names = {"group": f"simulated: {disease}", "case": f"{case.name}/{side}"}
                rows += score_methods(solid, truth, models, **names)
    return rows


def print_scores(rows, methods):
    """Of the scans that all of `methods` scored. The worst Dice is that of the last."""
    scans = {(row["group"], row["case"]) for row in rows if row["method"] == methods[-1]}
    groups = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if (row["group"], row["case"]) in scans:
            groups[row["group"]][row["method"]].append(row)

    def values(rows, metric):
        return [row[metric] for row in rows if row[metric] is not None]

    def cell(rows):
        means = (np.mean(v) for m in ("dice", "lesion_recall") if (v := values(rows, m)))
        return " / ".join(f"{mean:.3f}" for mean in means)

    table = []
    for group in sorted(groups, key=lambda name: (name.startswith("simulated"), name)):
        last = groups[group][methods[-1]]
        cells = (cell(groups[group][method]) for method in methods)
        table.append((group, len(last), *cells, min(values(last, "dice"))))
    print_table(
        ("Dice / lesion recall", "scans", *methods, f"{methods[-1]}'s worst Dice"), table, 3
    )
    sides = values([row for row in rows if row["method"] == methods[-1]], "side_agreement")
    print(f"right side: mean {np.mean(sides):.4f}, worst {min(sides):.4f} of {len(sides)}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    cases, held_out = (read_cases(name, options.data) for name in ("training.csv", "held_out.csv"))
    donor = next(case for case in cases if case.name == "lung1_002")
    scan = donor.read()
    lesion = donor.references(scan)["observer1"].lesion
    block = solid_lung.tumour_block(scan.volume.hu, lesion, scan.volume.spacing_mm)

    tests = []
    for number, held in enumerate(folds(cases)):
        models = fold_models(cases, held, options.data, options.work, number)
        tests += [(case, models) for case in held]
    shipped = {method: shipped_model(method) for method in ("paper", "forest")}
    tests += [(case, shipped) for case in held_out if case.observers]
    unet = {case.name: {"unet": shipped_model("unet")} for case in unseen_by_unet(options.data)}
    jobs = [partial(score_case, c, models | unet.get(c.name, {}), block) for c, models in tests]
    rows = [row for rows in concurrently(*jobs) for row in rows]
    (options.work / "scores.csv").write_bytes(table_bytes(COLUMNS, rows))
    print_scores(rows, ("threshold", "connectedness", "paper", "forest"))
    print_scores(rows, ("forest", "average", "unet"))


if __name__ == "__main__":
    main()
