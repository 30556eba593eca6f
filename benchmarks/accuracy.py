"""The accuracy tables of docs/figures.md. No model scores a patient that it saw.

    python benchmarks/accuracy.py DATA --work DIR [--only real simulated ...]

DATA holds <case>/ct.nii.gz as data_manifests/ lists them. DIR keeps the models of the train split,
which take over an hour to make.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import awkward
import numpy as np
import solid_lung
from cases import parse_options, read_cases, read_rows, unseen_cases, use_split_models
from processes import print_table
from scipy.stats import spearmanr

from pathlung import pipeline
from pathlung.analysis import Analysis, find_chest
from pathlung.cases.reference import Reference
from pathlung.compute.threads import concurrently
from pathlung.evaluation.metrics import score
from pathlung.forest.correcting import prior_alone
from pathlung.imaging.components import Components
from pathlung.imaging.filters import resample
from pathlung.imaging.morphology import dilate, erode
from pathlung.io.memory import from_memory
from pathlung.io.scan import Scan
from pathlung.methods import shipped_model
from pathlung.request import Request

SPARSE_MM = 10
HOSTS = ("lctsc_101", "lctsc_201")
AWKWARD_HOSTS = ("lidc_0003", "lctsc_101", "ctmd_normal001")
NEAR_NORMAL = ("lidc_0003", "lidc_0293", "lidc_0306", "ctmd_normal001", "elastix_right")
TUMOURS = ("lung1_001", "lambin_2")
WRONG_ML = 50


def analyse(hu, spacing):
    scan = Scan.of(from_memory(np.rint(hu).astype(np.int16), spacing)[0])
    return Analysis.of_model(*find_chest(scan), shipped_model("forest"))


def largest_error_ml(analysis, reference):
    """The largest piece that is wrong where someone drew, and more than a rim of 5 mm."""
    chest, edges = analysis.stages.chest, analysis.scan.volume.edges_mm
    wrong = (analysis.labels > 0) != reference.lung
    if reference.drawn is not None:
        wrong &= reference.drawn | reference.lung
    pieces = Components(dilate(erode(resample(wrong, edges, chest.edges_mm) > 0.5)))
    return pieces.sizes.max() / 64, analysis.scan.volume.volume_ml(wrong)


def scored(analysis, reference, **names):
    """A row for the prior alone, and one with the forest."""
    volume, chest = analysis.scan.volume, analysis.stages.chest
    alone = pipeline.outline(volume, chest, prior_alone(chest)).labels
    rows = [
        names
        | {"method": method}
        | score(volume, Reference(labels > 0, sides=labels), reference, surfaces=False)
        for method, labels in (("prior", alone), ("forest", analysis.labels))
    ]
    piece, total = largest_error_ml(analysis, reference)
    flags = {notice.flag for notice in analysis.notices()} - {None, "cut_off"}
    rows[1] |= {
        "piece_ml": piece,
        "wrong_ml": total,
        "doubt_ml": analysis.stages.doubt.total_ml,
        "flags": flags,
    }
    rows[1] |= {
        "doubt_piece_ml": analysis.stages.doubt.largest_ml,
        "whole": reference.drawn is None or reference.drawn.any(),
    }
    return rows


def real_rows(case):
    analysis = Request.of(case).run()
    reference = case.references(analysis.scan)["observer1"]
    rows = scored(analysis, reference, group=case.dataset, case=case.name)
    if reference.effusion is not None:
        rows = [
            row | {"effusion_ml": analysis.scan.volume.volume_ml(reference.effusion)}
            for row in rows
        ]
    if case.dataset in ("covid", "lctsc"):
        volume = analysis.scan.volume
        step = int(np.ceil(SPARSE_MM / volume.spacing_mm[0]))
        masks = {
            name: mask[::step]
            for name, mask in vars(reference).items()
            if isinstance(mask, np.ndarray)
        }
        sparse = analyse(volume.hu[::step], np.multiply(volume.spacing_mm, (step, 1, 1)))
        rows += scored(
            sparse, replace(reference, **masks), group=f"{case.dataset}, sparse", case=case.name
        )
    return rows


def mean(rows, metric):
    values = [row[metric] for row in rows if row.get(metric) is not None]
    return f"{np.mean(values):.3f}" if values else ""


def print_groups(rows, metrics, worst):
    groups = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[row["group"]][row["method"]].append(row)
    table = [
        (
            group,
            len(own["forest"]),
            *(
                " / ".join(filter(None, (mean(own[m], name) for name in metrics)))
                for m in ("prior", "forest")
            ),
            min(
                (row[name] for row in own["forest"] for name in worst if row.get(name) is not None),
                default="",
            ),
        )
        for group, own in groups.items()
    ]
    print_table(
        (" / ".join(metrics), "scans", "prior alone", "with the forest", f"worst {worst[0]}"),
        table,
        3,
    )


def real(cases, data):
    rows = [
        row
        for own in concurrently(*(partial(real_rows, c) for c in cases.values() if c.has_reference))
        for row in own
    ]
    print_groups(
        [row for row in rows if row["dice"] is not None], ("dice", "lesion_recall"), ("dice",)
    )
    wet = [
        row | {"group": f"{row['case']}, {row['effusion_ml']:.0f} mL"}
        for row in rows
        if "effusion_ml" in row
    ]
    print_groups(wet, ("effusion_recall",), ("effusion_recall",))
    print_groups(
        [row | {"group": row["case"]} for row in rows if row["case"] in TUMOURS],
        ("lesion_recall",),
        ("lesion_recall",),
    )
    return rows


def simulated(cases, data):
    donor = next(case for case in read_cases("training.csv", data) if case.name == "lung1_002")
    scan = Request.of(donor).read()
    block = solid_lung.tumour_block(
        scan.volume.hu, donor.references(scan)["observer1"].lesion, scan.volume.spacing_mm
    )

    def rows_of(name):
        host, rows = Request.of(cases[name]).run(), []
        volume, lung = host.scan.volume, cases[name].references(host.scan)["observer1"].lung
        sides = Analysis.of_mask(host.scan, host.stages.chest, Reference(lung)).labels
        for disease in solid_lung.DISEASES:
            for side, seed in ((1, 0), (2, 0), (1, 1), (2, 1))[
                : {"mass": 4, "dependent third": 1}.get(disease, 2)
            ]:
                hu, lesion = solid_lung.make_solid(
                    volume.hu,
                    sides,
                    volume.spacing_mm,
                    disease,
                    block,
                    side=side,
                    seed=[side + 2 * seed, *name.encode()],
                )
                rows += scored(
                    analyse(hu, volume.spacing_mm),
                    Reference(lung, lesion=lesion),
                    group=disease,
                    case=f"{name}/{side}/{seed}",
                )
        return rows

    rows = [row for own in concurrently(*(partial(rows_of, name) for name in HOSTS)) for row in own]
    print_groups(rows, ("dice", "lesion_recall"), ("lesion_recall",))
    return rows


def chests(cases, data):
    """Against the same model's mask of the unedited scan, at half its resolution."""

    def rows_of(name):
        volume, rows = Request.of(cases[name]).read().volume, []
        hu, spacing = volume.hu[:, ::2, ::2], np.multiply(volume.spacing_mm, (1, 2, 2))
        labels = analyse(hu, spacing).labels
        for group, edit in awkward.EDITS.items():
            edited, truth = edit(hu, labels, spacing, np.random.default_rng(list(name.encode())))
            rows += scored(
                analyse(edited, spacing), Reference(truth > 0, sides=truth), group=group, case=name
            )
        return rows

    rows = [
        row
        for own in concurrently(*(partial(rows_of, name) for name in AWKWARD_HOSTS))
        for row in own
    ]
    print_groups(rows, ("dice_right", "dice_left"), ("dice_right", "dice_left"))
    return rows


def organs(cases, data):
    points, inside = defaultdict(list), defaultdict(list)
    for row in read_rows("organ_points.csv"):
        points[row["case"]].append(row)
    for name, rows in points.items():
        analysis = Request.of(cases[name]).run()
        for row in rows:
            at = analysis.scan.points_from_source(np.array([[int(row[axis]) for axis in "xyz"]]))[0]
            inside[row["organ"]] += [name] if analysis.labels[*at] else [None]
    print_table(
        ("organ", "points", "inside the mask"),
        [(organ, len(own), " ".join(filter(None, own))) for organ, own in inside.items()],
    )
    return []


def findings(cases, data):
    def row_of(case):
        analysis = Request.of(case).run()
        row = [case.name, 100 * analysis.stats()["both"]["pathology_share"], "", "", "", ""]
        if reference := next(iter(case.references(analysis.scan).values()), None):
            found = score(
                analysis.scan.volume,
                Reference(analysis.labels > 0),
                reference,
                analysis.findings,
                surfaces=False,
            )
            if case.dataset in ("covid", "radiopaedia"):
                row[2:4] = found["lesion_dice"], 100 * found["lesion_share_error"]
            row[4] = "" if found["effusion_dice"] is None else found["effusion_dice"]
            if case.name in TUMOURS:
                row[5] = float(
                    np.mean(analysis.findings[reference.lesion & (analysis.labels > 0)] == 2)
                )
        return row

    chosen = [
        case for case in cases.values() if case.lesion or case.effusion or case.name in NEAR_NORMAL
    ]
    header = (
        "scan",
        "any finding, %",
        "lesion Dice",
        "error of the share, points",
        "fluid Dice",
        "tumour labelled solid",
    )
    print_table(header, concurrently(*(partial(row_of, case) for case in chosen)), 3)
    return []


def print_flags(rows):
    rows = [row for row in rows if row["method"] == "forest" and row["whole"]]
    bad = [row for row in rows if row["piece_ml"] >= WRONG_ML]
    good = [row for row in rows if row["piece_ml"] < WRONG_ML]
    table = [
        (
            name,
            len(own),
            sum(bool(r["flags"]) for r in own),
            sum("uncertain" in r["flags"] for r in own),
        )
        for name, own in (("50 mL wrong in one piece", bad), ("the others", good))
    ]
    print_table(("cases", "count", "flagged", "flagged uncertain"), table)
    print(
        "doubt against the largest wrong piece: Spearman "
        f"{spearmanr(*([row[n] for row in rows] for n in ('doubt_ml', 'piece_ml')))[0]:.2f}\n"
    )
    shown = [
        (
            r["group"],
            r["case"],
            r["piece_ml"],
            r["doubt_ml"],
            r["doubt_piece_ml"],
            " ".join(sorted(r["flags"])),
        )
        for r in sorted(rows, key=lambda r: -r["piece_ml"])
    ]
    print_table(
        ("group", "case", "largest wrong piece, mL", "doubt, mL", "in one piece", "flags"), shown, 0
    )


def main():
    parts = {part.__name__: part for part in (real, simulated, chests, organs, findings)}
    options = parse_options(__doc__, parts)
    use_split_models(options.data, options.work)
    cases = unseen_cases(options.data)
    if rows := [row for name in options.only for row in parts[name](cases, options.data)]:
        print_flags(rows)


if __name__ == "__main__":
    main()
