"""Ordinary patients who lie, or were scanned, awkwardly."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support import dice

from pathlung import NoLungsError, pipeline, segment
from pathlung.compute import networks
from pathlung.compute.shipped import network
from pathlung.prior.fields import find_fields
from pathlung.simulation.phantom import make_phantom
from pathlung.volume import Volume, even_edges


@pytest.mark.parametrize(
    ("axis", "flag", "truth"),
    [
        ((0, 2), "upside_down", "RPI"),
        ((1, 2), "back_to_front", "RAS"),
        ((0, 1), "upside_down", "LAI"),
    ],
)
def test_a_patient_under_a_wrong_header_is_turned_and_not_mirrored(chest, axis, flag, truth):
    result = segment(np.flip(chest.hu, axis), spacing=chest.spacing_mm)
    chest.assert_same(np.flip(result.labels, axis))
    assert flag in result.flags
    told = segment(np.flip(chest.hu, axis), spacing=chest.spacing_mm, orientation=truth)
    chest.assert_same(np.flip(told.labels, axis))
    assert flag not in told.flags


def test_a_long_scan_with_bowel_gas_gives_lungs_only(chest):
    belly = np.repeat(chest.hu[:1], 150, axis=0)
    _, y, x = np.array(belly.shape) // 2
    belly[20:110, y - 28 : y - 8, x - 30 : x + 30] = -990
    labels = segment(np.concatenate([belly, chest.hu]), spacing=chest.spacing_mm).labels
    assert not labels[:140].any()
    assert dice(labels[150:] > 0, chest.labels > 0) > 0.985


@pytest.mark.parametrize("crop", ["right", "left", "top", "side", "front", "circle"])
def test_a_crop_keeps_sides_and_is_flagged(chest, crop):
    z, y, _ = (int(np.median(index)) for index in np.nonzero(chest.labels))
    middle = int(np.mean([np.nonzero(chest.labels == side)[2].mean() for side in (1, 2)]))
    boxes = {
        "right": np.s_[:, :, : middle + 3],
        "left": np.s_[:, :, middle - 3 :],
        "top": np.s_[z:],
        "side": np.s_[:, :, middle - round(90 / chest.spacing_mm[2]) :],
        "front": np.s_[:, y - 12 :],
    }
    box = boxes.get(crop, np.s_[:])
    hu, expected = chest.hu[box], chest.labels[box]
    if crop == "circle":
        rows, columns = np.indices(hu.shape[1:])
        seen = (
            np.hypot((rows - y) * chest.spacing_mm[1], (columns - middle) * chest.spacing_mm[2])
            < 110
        )
        hu, expected = np.where(seen, hu, -2048), expected * seen
    result = segment(hu, spacing=chest.spacing_mm)
    assert dice(result.labels > 0, expected > 0) > 0.94
    both = (result.labels > 0) & (expected > 0)
    assert (result.labels[both] == expected[both]).mean() > 0.98
    assert "cut_off" in result.flags


def test_a_head_in_its_rest_has_no_lungs():
    z, y, x = np.indices((60, 100, 90), sparse=True)
    radius = np.sqrt((z - 30) ** 2 * 2 + (y - 50) ** 2 + (x - 45) ** 2)
    hu = np.select([radius < 36, radius < 39, radius < 42], [30, 900, 40], -1000)
    hu[10:24, 22:36, 30:60] = -990
    hu = np.where((y > 70) & (hu == -1000) & (np.hypot(y - 50, x - 45) < 49), -900, hu)
    hu = np.where((y > 68) & (hu < -500) & (np.abs(np.hypot(y - 50, x - 45) - 48) < 1.5), 200, hu)
    hu = hu + np.random.default_rng(0).normal(0, 10, hu.shape)
    with pytest.raises(NoLungsError):
        segment(hu, spacing=(3, 2, 2))


def test_a_mirrored_scan_follows_its_header(data):
    result = segment(data / "ricord_1a/ct.nii.gz")
    spacing = result.analysis.scan.volume.spacing_mm
    mirrored = segment(result.ct[..., ::-1], spacing=spacing)
    assert dice(mirrored.labels[..., ::-1] == 2, result.labels == 1) > 0.96


@pytest.mark.parametrize("degrees", [30, -55, 90])
def test_a_rolled_patient_keeps_sides(chest, degrees):
    step = max(chest.spacing_mm[1:])
    zoom = (1, *(np.array(chest.spacing_mm[1:]) / step))
    hu, labels = (
        ndimage.rotate(
            ndimage.zoom(image, zoom, order=order), degrees, (1, 2), order=order, cval=fill
        )
        for image, order, fill in ((chest.hu, 1, -1024), (chest.labels, 0, 0))
    )
    result = segment(hu, spacing=(chest.spacing_mm[0], step, step))
    assert min(dice(result.labels == side, labels == side) for side in (1, 2)) > 0.94
    assert any("rolled by" in warning for warning in result.warnings)


@pytest.mark.parametrize("padding", [-3024, -1024, 0])
def test_padding_that_touches_the_lung_stays_out_of_mask_and_numbers(phantom, clean, padding):
    rows, columns = np.indices(phantom.hu.shape[1:])
    seen = np.hypot((rows - 56) * 2.25, (columns - 98) * 2) < 95
    result = segment(np.where(seen, phantom.hu, padding), spacing=phantom.spacing_mm)
    assert not result.labels[:, ~seen].any()
    assert min(dice(result.labels == side, (clean.labels == side) & seen) for side in (1, 2)) > 0.94
    assert result.stats()["both"]["below_950_share"] < 0.001


def test_lungs_as_empty_as_room_air_are_lungs(phantom):
    hu = make_phantom(phantom.spacing_mm, diseased=False).hu
    result = segment(
        np.where((phantom.labels > 0) & (hu < -700), hu - 140, hu), spacing=phantom.spacing_mm
    )
    assert min(dice(result.labels == side, phantom.labels == side) for side in (1, 2)) > 0.96


def test_a_network_gives_the_same_in_slabs(phantom, monkeypatch):
    hu = phantom.hu.repeat(3, 0)[:224, ::2, ::2]
    whole = network("findings").scores([hu, hu < -500, hu + 850], [-1024, 0, -174])["lesion"]
    monkeypatch.setattr(networks, "MOST_VOXELS", 1)
    parts = network("findings").scores([hu, hu < -500, hu + 850], [-1024, 0, -174])["lesion"]
    assert np.mean((whole > 0) != (parts > 0)) < 1e-4 < np.mean(whole > 0)


def test_a_box_that_is_far_too_small_grows_until_it_holds_the_lungs(phantom):
    hu, _, posture = pipeline.locate_chest(
        Volume(phantom.hu, even_edges(phantom.hu.shape, phantom.spacing_mm))
    )
    narrow = replace(posture, box=(*posture.box[:2], slice(20, 50)))
    found = [np.count_nonzero(find_fields(hu, p)[0].score > 0) for p in (narrow, posture)]
    assert found[0] == pytest.approx(found[1], rel=0.02)
