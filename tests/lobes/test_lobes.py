import itertools

import numpy as np
import pytest
from scipy import ndimage
from support import dice, load, succeed

import pathlung
from pathlung.lobes import fissures
from pathlung.lobes.parting import cut_off
from pathlung.lobes.surface import Surface, bridge
from pathlung.simulation.phantom import make_phantom
from pathlung.volume import Volume, centres, even_edges


def test_lobes_fill_their_lungs_in_one_piece_each(chest):
    result = pathlung.segment(chest.hu, spacing=chest.spacing_mm)
    lobes = result.lobes
    assert np.array_equal(
        np.array([0, 2, 2, 1, 1, 1])[lobes], result.labels * (result.findings != 3)
    )
    for lobe in range(1, 6):
        sizes = np.bincount(ndimage.label(lobes == lobe)[0].ravel())[1:]
        # Fluid can cut a few voxels of lung off from all lobes.
        assert sizes.max() > 0.995 * sizes.sum()
    z, y, _ = np.array(ndimage.center_of_mass(lobes > 0, lobes, range(1, 6))).T
    assert z[0] > z[1] and z[2] > z[3] and y[3] < y[4] and y[0] < y[1]
    stats = result.stats(lobes=True)
    assert stats["left_lower_lobe"]["volume_ml"] == pytest.approx(
        (lobes == 2).sum() * np.prod(chest.spacing_mm) / 1000
    )


def test_a_border_moves_onto_a_faint_broken_fissure_and_says_what_it_saw():
    phantom = make_phantom((1.5, 1.3, 1.3), diseased=False)
    blind = pathlung.segment(phantom.hu, spacing=phantom.spacing_mm)
    guess = blind.lobes
    assert (
        "lobes_uncertain" in blind.flags
        and max(blind.stats(lobes=True)["fissures_seen"].values()) < 0.2
    )
    # Fissures that lie 12 mm above and 8 mm before where they are expected.
    hu, truth = phantom.hu.astype(np.float32), guess.copy()
    for first, second in ((1, 2), ((3, 4), 5), (3, 4)):
        sign = np.isin(guess, first) * 1.0 - (guess == second)
        height = np.roll(ndimage.gaussian_filter(sign.astype(np.float32), 3), (8, -6), (0, 1))
        own = np.isin(truth, (*np.ravel(first), second))
        truth[own] = np.where(height[own] < 0, second, np.ravel(first)[0])
        if first == (3, 4):
            truth[(truth == 3) & (guess == 4)] = 4
    sheets = (
        ndimage.maximum_filter(truth, 2) != ndimage.minimum_filter(np.where(truth, truth, 9), 2)
    ) & (truth > 0)
    gaps = np.sin(np.indices(hu.shape, sparse=True)[2] / 7) > 0.75
    hu += ndimage.gaussian_filter(sheets * ~gaps * np.float32(110), 0.5)
    result = pathlung.segment(hu, spacing=phantom.spacing_mm)
    before, after = (
        np.mean([dice(lobes == n, truth == n) for n in range(1, 6)])
        for lobes in (guess, result.lobes)
    )
    assert before < 0.92 and after > 0.96 and "lobes_uncertain" not in result.flags


def test_lola11_numbers(ct, clean, tmp_path):
    succeed("segment", ct, tmp_path / "m.nii", "--lobes", tmp_path / "l.nii", "--labels", "lola11")
    assert np.array_equal(load(tmp_path / "l.nii"), np.array([0, 10, 11, 20, 21, 22])[clean.lobes])


@pytest.mark.parametrize(
    "box", [np.s_[68:], np.s_[50:51], np.s_[:, :, :90]], ids=["apices", "a slice", "one lung"]
)
def test_a_cut_off_lung_has_lobes_and_a_flag(phantom, box):
    result = pathlung.segment(phantom.hu[box], spacing=phantom.spacing_mm)
    assert np.array_equal(result.lobes > 0, (result.labels > 0) & (result.findings != 3))
    assert "lobes_uncertain" in result.flags


def test_a_gap_in_a_plane_is_bridged_by_that_plane(random):
    u, v = np.indices((30, 22))
    plane, known = random.normal() * u + random.normal() * v + 3, random.random((30, 22)) < 0.5
    known[8:22, 5:15] = False
    assert bridge(plane * known, known * 1.0, 1, 1e-9) == pytest.approx(plane, abs=1e-3)


def test_cutting_and_sampling_agree_with_plain_interpolation(random):
    volume = Volume(
        random.integers(-900, -700, (20, 30, 25)), even_edges((20, 30, 25), (2, 1, 1.5))
    )
    places = np.stack(np.meshgrid(*map(centres, volume.edges_mm), indexing="ij"), -1)
    points = random.uniform(0, 35, (200, 3))
    points[:, 0] = 20 + 4 * np.sin(points[:, 1] / 20) + 0.2 * points[:, 2]
    border, lobes = (
        Surface.through(points, np.array([1.0, 0, 0]), places.reshape(-1, 3)),
        np.ones(volume.hu.shape, np.uint8),
    )
    assert np.abs(border.above(points)).mean() < 0.3
    cut_off(lobes, volume, border, 1, 2)
    assert np.mean(lobes != 1 + (border.above(places) > 0)) < 1e-3
    at, depths = random.uniform(9, 21, (4, 5, 3)), np.arange(-3.0, 4)
    indices = (at[:, :, None] + depths[:, None] * border.axes[2]) / volume.spacing_mm - 0.5
    expected = ndimage.map_coordinates(volume.hu * 1.0, np.moveaxis(indices, -1, 0), order=1)
    found = fissures.read_slab(volume, lobes * 0 + 1, 1, at, border.axes[2], depths)
    assert np.ptp(found - expected) < 25 < np.ptp(expected)


def test_the_best_depths_along_a_row_are_those_of_the_best_path(random):
    gain = random.random((4, 1, 5), np.float32) / 4

    def worth(path):
        steps = np.abs(np.diff(path))
        return gain[range(4), 0, path].sum() - (fissures.STEP_COST * (steps + steps**2 / 4)).sum()

    assert tuple(fissures.best_depths(gain)[:, 0]) == max(
        itertools.product(range(5), repeat=4), key=worth
    )
