"""The tables of lobes in docs/figures.md.

    python benchmarks/lobes.py DATA --work DIR [--only masks points]

DATA/lobes holds the masks of data_manifests/lobes.csv. DIR keeps a model for each fold.
"""

import os
from collections import defaultdict
from unittest.mock import patch

import numpy as np
from cases import parse_options, read_rows, train_on
from drawn_lobes import made_up_ct
from processes import print_table
from scipy.spatial import KDTree

from pathlung.compute.shipped import OVERRIDE
from pathlung.evaluation.metrics import overlap_ml
from pathlung.imaging.morphology import bounding_box
from pathlung.labels import LOBES, SIDE_OF_LOBE
from pathlung.lobes.parting import find_lobes
from pathlung.request import Request
from pathlung.training.parts import read_lobes

FOLDS = 3


def masks(data, work):
    rows, scores = read_rows("lobes.csv"), defaultdict(list)
    for fold in range(FOLDS):
        folder = work / f"lobes_{fold}"
        if not (folder / "lobes.onnx").exists():
            train_on(
                [row for n, row in enumerate(rows) if n % FOLDS != fold],
                data / "lobes",
                folder,
                "lobes",
            )
        for number in range(fold, len(rows), FOLDS):
            grid, truth = read_lobes(data / "lobes" / rows[number]["image"])
            truth = truth[bounding_box(truth, 4)].copy()
            volume, sides = (
                made_up_ct(truth, grid.spacing_mm, number),
                np.array(SIDE_OF_LOBE, np.uint8)[truth],
            )
            for name, look in (("From shape alone", False), ("With drawn fissures", True)):
                with patch.dict(os.environ, {OVERRIDE: str(folder)}):
                    table = overlap_ml(
                        volume.edges_mm,
                        find_lobes(volume, sides, sides * 0, 0, look=look).labels,
                        truth,
                    )
                scores[name].append((2 * np.diag(table) / (table.sum(0) + table.sum(1) + 1e-9))[1:])
    table = [
        (name, np.mean(own), np.mean(own, 1).min(), *np.mean(own, 0))
        for name, own in scores.items()
    ]
    print_table(
        ("Dice", "mean", "worst patient", *(lobe.structure[-3:] for lobe in LOBES)), table, 3
    )


def border_distances(lobes, points, spacing):
    faces = []
    for axis in range(3):
        ahead = np.roll(lobes, -1, axis)
        faces.append(
            np.argwhere((lobes != ahead) & (lobes > 0) & (ahead > 0) & ((lobes < 3) == (ahead < 3)))
            + np.eye(3)[axis] / 2
        )
    return KDTree(np.concatenate(faces) * spacing).query(points * spacing)[0]


def points(data, work):
    marked, table = defaultdict(list), []
    for row in read_rows("fissure_points.csv"):
        marked[row["case"]].append([float(row[axis]) for axis in "xyz"])
    for name, indices in marked.items():
        analysis = Request(data / name / "ct.nii.gz").run()
        volume, places = analysis.scan.volume, analysis.scan.points_from_source(np.array(indices))
        guess = find_lobes(volume, analysis.labels, analysis.findings, 0, look=False).labels
        before, after = (
            border_distances(lobes, places, volume.spacing_mm)
            for lobes in (guess, analysis.lobes.labels)
        )
        seen = ", ".join(f"{share:.0%}" for share in analysis.lobes.seen.values())
        table.append(
            (
                name,
                volume.spacing_mm[0],
                len(places),
                np.median(before),
                np.median(after),
                after.max(),
                seen,
                bool(analysis.lobes.notices),
            )
        )
    print_table(
        (
            "scan",
            "step, mm",
            "points",
            "shape alone, median mm",
            "median mm",
            "worst",
            "seen",
            "flagged",
        ),
        table,
        1,
    )


def main():
    parts = {part.__name__: part for part in (masks, points)}
    options = parse_options(__doc__, parts)
    for name in options.only:
        parts[name](options.data, options.work)


if __name__ == "__main__":
    main()
