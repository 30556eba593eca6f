"""Disease by kind, in our mask or in any other."""

import json

import numpy as np
import pandas
import pytest
from scipy import ndimage
from support import dice, load, refuse, save_nifti, succeed

import pathlung
from pathlung.simulation.phantom import make_phantom


def test_solid_disease_is_found_and_vessels_are_not(phantom, clean):
    assert dice(np.isin(clean.findings, (2, 3)), phantom.lesion) > 0.8
    assert (clean.findings[phantom.lesion & (phantom.labels == 1)] == 2).mean() > 0.85
    assert (
        np.array_equal(clean.pathology, clean.findings > 0)
        and not clean.findings[clean.labels == 0].any()
    )
    healthy = pathlung.segment(
        make_phantom(phantom.spacing_mm, diseased=False).hu, spacing=phantom.spacing_mm
    )
    assert healthy.stats()["both"]["pathology_share"] < 0.02


def test_fluid_is_found_and_left_out_of_densities_and_lobes(phantom, wet):
    result = pathlung.segment(wet[0], spacing=phantom.spacing_mm)
    assert dice(result.findings == 3, wet[1]) > 0.8
    assert result.stats()["right"]["mean_hu"] == pytest.approx(
        result.stats()["left"]["mean_hu"], abs=40
    )
    assert np.array_equal(result.lobes > 0, (result.labels > 0) & (result.findings != 3))


def test_ground_glass_and_a_cavity(phantom):
    z, y, x = np.indices(phantom.hu.shape, sparse=True)
    away = np.sqrt((4 * (z - 47)) ** 2 + (2.25 * (y - 58)) ** 2 + (2 * (x - 43)) ** 2)
    haze = (np.sqrt((4 * (z - 52)) ** 2 + (2.25 * (y - 60)) ** 2 + (2 * (x - 132)) ** 2) < 28) & (
        phantom.labels == 2
    )
    hu = np.where(away < 11, -980, phantom.hu + ndimage.gaussian_filter(haze * 330.0, 0.7))
    findings = pathlung.segment(hu, spacing=phantom.spacing_mm).findings
    assert dice(findings == 4, away < 11) > 0.7 and dice(findings == 1, haze) > 0.7


def test_measure_gives_what_segment_gives(ct, clean, phantom, tmp_path):
    binary = save_nifti(tmp_path / "binary.nii", clean.labels > 0, phantom.spacing_mm)
    options = "--stats s.json --findings f.nii --lobes l.nii --picture p.png --mask m.nii"
    text = succeed("measure", ct, binary, *options.split(), cwd=tmp_path).stdout
    assert f"{clean.stats()['both']['volume_ml']:.1f}" in text and "right_middle_lobe" in text
    for name, expected in (("f", clean.findings), ("l", clean.lobes), ("m", clean.labels)):
        assert np.array_equal(load(tmp_path / f"{name}.nii"), expected)
    assert json.loads((tmp_path / "s.json").read_text())["left"] == clean.stats()["left"]
    table = pandas.DataFrame(
        pathlung.measure(phantom.hu, clean.labels, spacing=phantom.spacing_mm)
    ).set_index("part")
    assert table.mass_g["right_lower_third"] == clean.stats()["right_lower_third"]["mass_g"]


def test_a_mask_with_its_sides_swapped_is_measured_by_the_anatomy(ct, clean):
    rows = pathlung.measure(ct, (3 - clean.labels) % 3)
    assert "sides_swapped" in rows.result.flags and np.array_equal(rows.result.labels, clean.labels)


def test_measure_refuses_what_gives_no_numbers_and_spares_the_mask(ct, phantom, tmp_path):
    empty = save_nifti(tmp_path / "m.nii", phantom.labels * 0, phantom.spacing_mm)
    assert "m.nii: the mask is empty" in refuse("measure", ct, empty)
    assert "also an input" in refuse("measure", ct, empty, "--findings", empty)
