"""The boundary, the pieces, the flags and the user's points."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import ndimage
from support import ORIGIN_MM, dice, load, refuse, save_nifti, succeed, write_csv

import pathlung
from pathlung.outline import boundary
from pathlung.outline.doubt import find_doubt
from pathlung.outline.flags import check_result
from pathlung.volume import Volume, centres


@pytest.mark.parametrize("fine", [False, True])
def test_the_boundary_kernel_agrees_with_plain_interpolation(phantom, wet, fine):
    analysis = pathlung.segment(wet[0], spacing=phantom.spacing_mm).analysis
    volume, chest, decision = analysis.scan.volume, analysis.stages.chest, analysis.stages.decision
    hu = np.maximum(volume.hu, -1024).astype(float)
    if fine:  # and cut, so that lung reaches the last rows and columns
        hu = hu[30:40, :90, :60].repeat(2, 1).repeat(2, 2)
        z, y, x = volume.edges_mm
        volume = Volume(hu, (z[30:41], np.linspace(0, y[90], 181), np.linspace(0, x[60], 121)))
        window = partial(ndimage.uniform_filter, size=(1, 3, 3), mode="constant")
        hu = window(hu) / window(np.ones_like(hu))
    axes = [
        (centres(e) - w[0]) / 2.5 - 0.5
        for e, w in zip(volume.edges_mm, chest.edges_mm, strict=True)
    ]
    points = np.meshgrid(*axes, indexing="ij")
    lung, air, fluid = (
        ndimage.map_coordinates(f, points, order=1, mode="nearest")
        for f in boundary.smooth_fields(chest, decision)
    )
    darker = np.clip(
        (boundary.EDGE_HU - hu) / boundary.EDGE_SLOPE_HU, -boundary.TISSUE_PUSH, boundary.AIR_PULL
    )
    alike = np.maximum(1 - np.abs(hu - boundary.FLUID_HU) / boundary.FLUID_WIDTH_HU, 0)
    drawn = np.minimum(fluid * boundary.FLUID_PULL * alike, boundary.AIR_PULL)
    expected = lung + drawn + darker * np.clip(1.3 * air / np.maximum(lung, 1e-9), 0, 1) > 0.5
    found = boundary.draw_boundary(volume, chest, decision) > 0
    assert np.count_nonzero(found != expected) < 1e-4 * expected.sum()
    assert expected[:, -1].any() == expected[:, :, -1].any() == fine


def test_each_lung_is_one_piece(chest):
    assert [ndimage.label(chest.labels == side)[1] for side in (1, 2)] == [1, 1]


def changed_for(flag, chest, decision):
    left, field = chest.prior.left, decision.field
    if flag == "airless_side":
        return chest, replace(decision, aerated=decision.aerated & left)
    if flag == "much_dense_lung":
        return chest, replace(
            decision, aerated=decision.aerated & (np.indices(field.shape)[0] % 3 > 0)
        )
    if flag == "implausible_volume":
        small = left | (np.indices(field.shape)[0] % 5 == 0)
        return chest, replace(decision, field=field * small, aerated=decision.aerated & small)
    score = chest.prior.score.copy()
    score[:24, :24, :24] = -0.5
    return replace(chest, prior=replace(chest.prior, score=score)), decision


@pytest.mark.parametrize(
    "flag", ["airless_side", "much_dense_lung", "implausible_volume", "uncertain"]
)
def test_each_flag_is_raised_by_its_own_cause(clean, flag):
    analysis = clean.analysis
    chest, decision = changed_for(flag, analysis.stages.chest, analysis.stages.decision)
    notices = check_result(analysis.scan.volume, chest, decision, find_doubt(chest, decision))
    assert flag in {notice.flag for notice in notices} and flag not in clean.flags


# (x, y, z): in the mass on the right, and in the liver.
MASS, LIVER = (38, 58, 47), (66, 56, 12)


def markups(path, *points):
    listed = [
        {
            "label": label,
            "position": ((ORIGIN_MM + np.multiply(at, (2, 2.25, 4))) * (-1, -1, 1)).tolist(),
        }
        for at, label in points
    ]
    path.write_text(json.dumps({"markups": [{"coordinateSystem": "RAS", "controlPoints": listed}]}))
    return path


def test_a_point_removes_its_whole_structure_and_nothing_far_away(ct, phantom, clean, tmp_path):
    table = write_csv(
        tmp_path / "p.csv", ("x", "y", "z", "label"), (*MASS, "not lung"), (*LIVER, "normal")
    )
    succeed("segment", ct, tmp_path / "m.nii", "--points", table)
    labels, mass = load(tmp_path / "m.nii"), phantom.lesion & (phantom.labels == 1)
    assert (labels[mass] > 0).mean() < 0.25 < 0.85 < (clean.labels[mass] > 0).mean()
    far = ~ndimage.binary_dilation(mass, iterations=6)
    assert np.array_equal(labels[far], clean.labels[far])
    slicer = markups(tmp_path / "p.mrk.json", (MASS, "Not lung-1"), (LIVER, "out"))
    assert np.array_equal(pathlung.segment(ct, points=slicer).labels, labels)
    (row,) = pathlung.batch(
        write_csv(tmp_path / "c.csv", ("image", "points"), (ct, slicer)), tmp_path / "out"
    )
    assert np.array_equal(load(tmp_path / "out" / row["mask"]), labels)


def test_a_point_takes_in_what_a_method_missed(ct, phantom, tmp_path):
    mass = phantom.lesion & (phantom.labels == 1)
    before, after = (
        pathlung.segment(ct, method="paper", points=p).labels
        for p in (None, markups(tmp_path / "lung.mrk.json", (MASS, "F-1")))
    )
    assert (before[mass] == 1).mean() < 0.3 and (after[mass] == 1).mean() > 0.85
    assert dice(after == 1, phantom.labels == 1) > 0.96


def test_points_that_cannot_be_meant_are_refused(ct, phantom, tmp_path):
    other = save_nifti(tmp_path / "other.nii", phantom.hu, phantom.spacing_mm)
    for points, cause in (
        (markups(tmp_path / "a.mrk.json", (MASS, "F-1")), "call it lung or not lung"),
        (
            write_csv(tmp_path / "a.csv", ("x", "y", "z", "label"), (1, 1, 999, "lung")),
            "outside the image",
        ),
        (
            write_csv(tmp_path / "b.csv", ("image", "x", "y", "z", "label"), (other, *MASS, 0)),
            "none of its rows",
        ),
    ):
        assert cause in refuse("segment", ct, tmp_path / "m.nii", "--points", points)


def test_findings_or_a_structure_can_be_left_out(ct, phantom, clean, tmp_path):
    assert np.array_equal(
        pathlung.segment(ct, without="solid").labels, clean.labels * (clean.findings != 2)
    )
    tumour = save_nifti(tmp_path / "gtv.nii", phantom.lesion, phantom.spacing_mm)
    succeed("segment", ct, tmp_path / "m.nii", "--without", tumour)
    assert np.array_equal(load(tmp_path / "m.nii"), clean.labels * ~phantom.lesion)
    assert "neither a finding" in refuse("segment", ct, tmp_path / "m.nii", "--without", "tumor")
