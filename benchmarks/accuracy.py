"""The accuracy table of docs/accuracy.md: every scan scored by models that never saw its patient.

    python benchmarks/accuracy.py DATA --work DIR

DATA holds <case>/ct.nii.gz as data_manifests/ lists them. DIR keeps examples and fold models, so
an interrupted run resumes; empty it after changing the code.
"""

import argparse
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import solid_lung

from pathlung import pipeline
from pathlung.cli.training import SIMULATED_CHESTS
from pathlung.cohort.manifest import read_manifest
from pathlung.compute import concurrently
from pathlung.evaluation.metrics import score
from pathlung.io.tables import read_table, table_bytes
from pathlung.model import Settings, load_model, shipped_model
from pathlung.reference import Reference
from pathlung.stages.grid import nearest
from pathlung.stages.morphology import dilate
from pathlung.stages.sides import split_sides
from pathlung.training import cascade, masks, rois
from pathlung.volume import Volume

MANIFESTS = Path(__file__).parent.parent / "data_manifests"
FOLDS = 3
METHODS = ("threshold", "connectedness", "paper", "forest")
GROUPS = {"lung1": "real tumours", "4dlung": "real tumours"}
COLUMNS = ("group", "case", "method", "dice", "lesion_recall", "side_agreement", "flags")


def fold_models(cases, held, data, work, number):
    keys = {case.patient_key for case in held}
    paths = {method: work / f"{method}_{number}.npz" for method in ("paper", "forest")}
    if not paths["paper"].exists():
        scans = rois.read_rois(read_table(MANIFESTS / "rois.csv", data))
        kept = [scan for scan in scans if scan.case.patient_key not in keys]
        rois.train_from_rois(kept, Settings("paper"), print)[0].save(paths["paper"])
    if not paths["forest"].exists():
        examples = masks.prepare_examples(cases, work, cascade.SETTINGS, SIMULATED_CHESTS, print)
        kept = [files for patient, files in examples.items() if patient not in keys]
        cascade.fit_cascade(kept, print)[0].save(paths["forest"])
    return {method: load_model(path) for method, path in paths.items()}


def score_methods(volume, reference, models, **names):
    located = pipeline.locate_chest(volume)
    chest = pipeline.survey_chest(*located)
    near = nearest(dilate(located[3], 3), chest.edges_mm, volume.edges_mm)
    results = {
        "threshold": (((volume.hu < -400) & near).view(np.uint8), []),
        "connectedness": (pipeline.aerated_labels(volume, chest), []),
    }
    for method, model in models.items():
        stages = pipeline.run(volume, chest, model)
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


def print_table(rows):
    groups = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[row["group"]][row["method"]].append(row)

    def values(rows, metric):
        return [row[metric] for row in rows if row[metric] is not None]

    def cell(rows):
        means = (np.mean(v) for m in ("dice", "lesion_recall") if (v := values(rows, m)))
        return " / ".join(f"{mean:.3f}" for mean in means)

    print(f"| Dice / lesion recall | scans | {' | '.join(METHODS)} | forest's worst Dice |")
    print("| --- " * (len(METHODS) + 3) + "|")
    for group in sorted(groups, key=lambda name: (name.startswith("simulated"), name)):
        by_method = groups[group]
        cells = " | ".join(cell(by_method[method]) for method in METHODS)
        worst = min(values(by_method["forest"], "dice"))
        print(f"| {group} | {len(by_method['forest'])} | {cells} | {worst:.3f} |")
    sides = values([row for row in rows if row["method"] == "forest"], "side_agreement")
    print(
        f"\nforest, right side: mean {np.mean(sides):.4f}, worst {min(sides):.4f} of {len(sides)}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    cases, held_out = (
        read_manifest(read_table(MANIFESTS / name, options.data), masks="optional")
        for name in ("training.csv", "held_out.csv")
    )
    donor = next(case for case in cases if case.name == "lung1_002")
    scan = donor.read()
    lesion = donor.references(scan)["observer1"].lesion
    block = solid_lung.tumour_block(scan.volume.hu, lesion, scan.volume.spacing_mm)

    scored = [case for case in cases if case.observers or case.lesion]
    jobs = []
    for number in range(FOLDS):
        held = scored[number::FOLDS]
        models = fold_models(cases, held, options.data, options.work, number)
        jobs += [partial(score_case, case, models, block) for case in held]
    shipped = {method: shipped_model(method) for method in ("paper", "forest")}
    jobs += [partial(score_case, case, shipped, block) for case in held_out if case.observers]
    rows = [row for rows in concurrently(*jobs) for row in rows]
    (options.work / "scores.csv").write_bytes(table_bytes(COLUMNS, rows))
    print_table(rows)


if __name__ == "__main__":
    main()
