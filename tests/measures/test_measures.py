import numpy as np
import pytest
from scipy import ndimage

import pathlung
from pathlung.measures.density import measure_lungs
from pathlung.volume import Volume, even_edges


def test_measures_weigh_voxels_by_their_size(random):
    hu = random.integers(-1024, 200, (6, 9, 11))
    labels, depths = random.integers(0, 3, hu.shape, np.uint8), random.integers(1, 4, 6)
    findings = random.integers(0, 5, hu.shape, np.uint8)
    volume = Volume(hu, (np.cumsum([0.0, *depths]), np.arange(10.0), np.arange(12.0)))
    found = measure_lungs(volume, labels, findings, 1)
    for part, mask in (("both", labels > 0), ("right", labels == 1), ("left", labels == 2)):
        kinds, values = (
            image.repeat(depths, 0)[mask.repeat(depths, 0)] for image in (findings, hu)
        )
        values = values[kinds != 3]
        expected = {
            "volume_ml": len(kinds) / 1000,
            "mass_g": np.maximum(values + 1000, 0).sum() / 1e6,
            "mean_hu": values.mean(),
            "percentile_15_hu": np.percentile(values, 15, method="inverted_cdf"),
            **{f"below_{level}_share": np.mean(values < -level) for level in (950, 910, 856)},
            "high_attenuation_share": np.mean((values >= -600) & (values <= -250)),
            "aerated_share": np.mean(values < -500),
            "poorly_aerated_share": np.mean((values >= -500) & (values < -100)),
            "solid_share": np.mean(values >= -100),
            "pathology_ml": np.sum(kinds > 0) / 1000,
            "ground_glass_share": np.mean(kinds == 1),
            "solid_finding_ml": np.sum(kinds == 2) / 1000,
            "fluid_ml": np.sum(kinds == 3) / 1000,
            "cavity_share": np.mean(kinds == 4),
        }
        assert {name: found[part][name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_the_corrected_share_is_that_of_averaged_pixels(random):
    hu, labels = random.integers(-1100, -780, (3, 21, 31)), np.zeros((3, 21, 31), np.uint8)
    labels[:, 1:-1, 1:-1] = 1
    mean = ndimage.uniform_filter(np.minimum(hu, -830.0), (1, 3, 3))[:, 2:-1:2, 2:-1:2]
    found = measure_lungs(Volume(hu, even_edges(hu.shape, (1, 1, 1))), labels, labels * 0, 1)
    assert found["both"]["below_950_corrected_share"] == pytest.approx(
        np.mean(mean < -950 - 1e-6), abs=1e-4
    )
    assert found["left"]["mean_hu"] is None and found["left"]["volume_ml"] == 0


def test_thirds_are_of_equal_volume_from_the_top(clean, phantom):
    stats = clean.stats()
    thirds = [stats[f"left_{name}_third"] for name in ("upper", "middle", "lower")]
    assert [third["volume_ml"] for third in thirds] == pytest.approx(
        [stats["left"]["volume_ml"] / 3] * 3, rel=0.06
    )
    assert thirds[0]["pathology_ml"] < 0.1 * thirds[2]["pathology_ml"]


def test_noise_is_measured_corrected_for_and_flagged(phantom):
    hu = np.where((phantom.labels > 0) & (phantom.hu < -700), phantom.hu - 55, phantom.hu)
    hu[50:][(phantom.labels[50:] == 1) & (hu[50:] < -700)] = -985
    quiet, noisy = (
        pathlung.segment(
            hu + np.random.default_rng(0).normal(0, spread, hu.shape), spacing=phantom.spacing_mm
        ).stats()
        for spread in (0, 45)
    )
    assert [each["acquisition"]["noise_hu"] for each in (quiet, noisy)] == pytest.approx(
        [14, 47], rel=0.15
    )
    true = quiet["both"]["below_950_share"]
    assert noisy["both"]["below_950_share"] > true + 0.05
    assert noisy["both"]["below_950_corrected_share"] == pytest.approx(true, abs=0.035)
    assert "noisy" in noisy["flags"] and "noisy" not in quiet["flags"]


def test_the_scanners_settings_stand_beside_the_numbers(phantom, tmp_path):
    from dicom_writer import make_slices, save_slices

    slices = make_slices(phantom.hu, phantom.spacing_mm, KVP=100, ConvolutionKernel="B70f")
    found = pathlung.segment(save_slices(tmp_path, slices)).stats()["acquisition"]
    assert list(found.values())[:4] == [1, 4, "B70f", 100]
