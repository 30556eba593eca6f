"""The tables of corrections and training in docs/figures.md, with the models of accuracy.py.

python benchmarks/corrections.py DATA --work DIR [--only clicks ...]
"""

import numpy as np
from cases import MANIFESTS, parse_options, read_cases, unseen_cases, use_split_models
from processes import print_table
from scipy import ndimage

import pathlung
from pathlung.analysis import Analysis
from pathlung.cases.points import Points
from pathlung.imaging.filters import resample
from pathlung.imaging.grid import convert_points
from pathlung.io.formats import write_raster
from pathlung.io.raster import Raster
from pathlung.io.tables import read_table, table_bytes
from pathlung.methods import load_model, shipped_model
from pathlung.request import Request
from pathlung.training.outlines import read_outlines

# A thinner error is two ways to draw one edge, which no click is for.
RIM_VOXELS = 1


def truth_of(case, analysis):
    """The lung field and where it is known: people's masks, mended by the committed outlines."""
    scan, reference = analysis.scan, case.references(analysis.scan)["observer1"]
    lung = reference.lung.copy()
    known = np.ones(lung.shape, bool) if reference.drawn is None else reference.drawn | lung
    for outline in read_outlines(read_table(MANIFESTS / "outlines.csv", keys=("corners",))).get(
        case.name, ()
    ):
        mask = scan.from_source(outline.mask(scan.grid.shape[::-1]))
        lung, known = (
            (lung, known & ~mask) if outline.label == "unknown" else (lung | mask, known | mask)
        )
    if case.dataset in ("lung1", "lctsc"):
        # Radiotherapy contours leave disease and vessels out, so what both results add is no error.
        known &= lung | ~Request.of(case).run().labels.astype(bool)
    return lung, known


def errors(analysis, truth, edges):
    """On the working grid: the depth of each voxel in an error, and whether it should be lung."""
    own = analysis.scan.volume.edges_mm
    wrong = resample(((analysis.labels > 0) != truth[0]) & truth[1], own, edges) > 0.5
    depth = ndimage.distance_transform_edt(wrong) * ndimage.binary_opening(
        wrong, iterations=RIM_VOXELS
    )
    return depth, resample(truth[0], own, edges) > 0.5


def click(analysis, voxel, edges):
    return analysis.scan.points_to_source(
        convert_points(np.array([voxel]), edges, analysis.scan.volume.edges_mm)
    )[0]


def clicks(data, work):
    """Each click goes to the thickest part of what is still wrong."""
    cases, table = unseen_cases(data), []
    for name, method in [
        (n, m) for m in ("forest", "paper") for n in ("lung1_001", "lung1_018", "covid_003")
    ]:
        scan, chest = Request.of(cases[name]).chest()
        analysis, edges, points = (
            Analysis.of_model(scan, chest, shipped_model(method)),
            chest.edges_mm,
            [],
        )
        truth, left = truth_of(cases[name], analysis), []
        for count in range(4):
            depth, lung = errors(analysis, truth, edges)
            left.append(np.count_nonzero(depth) / 64)
            if count < 3 and depth.any():
                voxel = np.unravel_index(depth.argmax(), depth.shape)
                points.append((click(analysis, voxel, edges), lung[voxel]))
                analysis = Analysis.of_model(scan, chest, shipped_model(method), Points.of(points))
        table.append((name, method, *left, f"{1 - left[-1] / max(left[0], 1e-9):.0%}"))
    print_table(("scan", "method", "wrong, mL", "after 1 click", "2", "3", "removed"), table, 0)


def dice_of(case, model):
    analysis = Request.of(case, model=model).run()
    reference = case.references(analysis.scan)["observer1"]
    drawn = True if reference.drawn is None else reference.drawn
    found, wanted = (analysis.labels > 0) & drawn, reference.lung & drawn
    return (
        2 * np.count_nonzero(found & wanted) / (np.count_nonzero(found) + np.count_nonzero(wanted))
    )


def harm(cases, model):
    others = (
        "covid_006",
        "lctsc_101",
        "lctsc_201",
        "radiopaedia_14",
        "radiopaedia_36",
        "imlab_002",
    )
    changes = [dice_of(cases[name], model) - dice_of(cases[name], None) for name in others]
    print(
        f"Dice of {len(others)} other scans changes by {np.mean(changes):+.4f}, and at "
        f"worst by {min(changes):+.4f}\n"
    )


def rois(data, work):
    """15 clicks on the errors of two scans, at least 15 mm apart."""
    cases, rows = unseen_cases(data), []
    for name, count in (("lung1_001", 8), ("covid_003", 7)):
        analysis = Request.of(cases[name]).run()
        edges = analysis.stages.chest.edges_mm
        truth = truth_of(cases[name], analysis)
        depth, lung = errors(analysis, truth, edges)
        while count and depth.any():
            voxel = np.unravel_index(depth.argmax(), depth.shape)
            depth[*(slice(max(c - 6, 0), c + 7) for c in voxel)] = 0
            x, y, z = click(analysis, voxel, edges).tolist()
            if (analysis.scan.to_source(analysis.labels)[z, y, x] > 0) != lung[voxel]:
                rows.append(
                    {
                        "image": cases[name].image.absolute(),
                        "x": x,
                        "y": y,
                        "z": z,
                        "label": int(lung[voxel]),
                    }
                )
                count -= 1
    (work / "clicks.csv").write_bytes(table_bytes(list(rows[0]), rows))
    print(pathlung.train(work / "clicks.csv", work / "clicks.npz").conclusion)
    masks = {
        image: pathlung.segment(image, model=work / "clicks.npz").labels
        for image in {row["image"] for row in rows}
    }
    right = sum(
        (masks[row["image"]][row["z"], row["y"], row["x"]] > 0) == row["label"] for row in rows
    )
    print(f"{right} of {len(rows)} clicks are put right")
    harm(cases, load_model(work / "clicks.npz"))


def _calcified(analysis, seed):
    """A plate of calcified pleura, as after an empyema. The simulator draws nothing as dense."""
    random, volume = np.random.default_rng(seed), analysis.scan.volume
    hu, lung, spacing = (
        volume.hu[:, ::2, ::2],
        analysis.labels[:, ::2, ::2],
        np.multiply(volume.spacing_mm, (1, 2, 2)),
    )
    side = 1 + seed % 2
    voxels = np.argwhere(lung == side)
    outermost = voxels[
        np.argsort(voxels @ (random.uniform(-0.5, 0.5), random.uniform(0, 1), 2 * side - 3))[-1]
    ]
    away = np.sqrt(
        sum(
            ((a - c) * s) ** 2
            for a, c, s in zip(np.indices(hu.shape, sparse=True), outermost, spacing, strict=True)
        )
    )
    lesion = (
        (lung == side)
        & (away < random.uniform(55, 75))
        & (ndimage.distance_transform_edt(lung > 0, spacing) < random.uniform(18, 28))
    )
    rim = ndimage.binary_dilation(lesion) & (lung == 0) & (hu < -100)
    return (
        np.where(lesion | rim, random.normal(random.uniform(350, 600), 60, hu.shape), hu).astype(
            np.int16
        ),
        lung,
        lesion,
        spacing,
    )


def new_disease(data, work):
    """Five masks of a disease that no model was shown, and four other patients with it."""
    from pathlung.io.memory import from_memory

    cases, rows = unseen_cases(data) | {c.name: c for c in read_cases("training.csv", data)}, []
    taught, tested = (
        ("lidc_0001", "lidc_0005", "lctsc_104", "ctmd_normal002", "covid_005"),
        ("lidc_0003", "lidc_0293", "lctsc_101", "ctmd_normal001"),
    )
    for seed, name in enumerate(taught + tested):
        *images, spacing = _calcified(Request.of(cases[name]).run(), seed)
        rows.append(
            {column: f"{name}_{column}.nii.gz" for column in ("image", "observer1", "lesion")}
        )
        for file, image in zip(rows[-1].values(), images, strict=True):
            write_raster(
                work / file, Raster(image.astype(np.int16), from_memory(image, spacing)[0].grid)
            )
    for table, own in (("taught", rows[: len(taught)]), ("tested", rows[len(taught) :])):
        (work / f"{table}.csv").write_bytes(table_bytes(list(own[0]), own))
    print(pathlung.train(work / "taught.csv", work / "taught.npz").conclusion)
    table = []
    for name, model in (("shipped", None), ("taught", work / "taught.npz")):
        scores = pathlung.evaluate(work / "tested.csv", work / name, model=model)
        table.append(
            (
                name,
                *(np.mean([row[metric] for row in scores]) for metric in ("dice", "lesion_recall")),
            )
        )
    print_table(("model", "Dice", "lesion recall"), table, 3)
    harm(cases, load_model(work / "taught.npz"))


def main():
    parts = {part.__name__: part for part in (clicks, rois, new_disease)}
    options = parse_options(__doc__, parts)
    use_split_models(options.data, options.work)
    for name in options.only:
        parts[name](options.data, options.work)


if __name__ == "__main__":
    main()
