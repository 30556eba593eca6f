import nibabel as nib
import numpy as np
import pytest
from medpy.metric import binary
from scipy import ndimage, stats
from support import dice, nifti, read_csv, reference, refuse, run, save_nifti, succeed, write_csv

import pathlung
from pathlung.evaluation.metrics import score
from pathlung.volume import Volume, even_edges

SHAPE, SPACING = (20, 30, 40), (2.5, 1.0, 0.8)
VOLUME = Volume(np.zeros(SHAPE), even_edges(SHAPE, SPACING))


def boxes(right=1, left=2, shift=0):
    labels = np.zeros(SHAPE, np.uint8)
    labels[4:14, 5 + shift : 25 + shift, 2:12], labels[4:14, 5:25, 25:35] = right, left
    return labels


def scored(result, truth, lesion=None, effusion=None, **options):
    return score(VOLUME, reference(result), reference(truth, lesion, effusion), **options)


def test_slices_that_nobody_drew_count_for_lesions_alone():
    partly, lesion = boxes(), np.zeros(SHAPE, np.uint8)
    partly[9:], lesion[12:16, 6, 6] = 255, 1
    found = scored(boxes(), partly, lesion)
    assert (found["dice"], found["hd95_mm"], found["lesion_recall"]) == (1, 0, 0.5)


def test_findings_and_lobes_are_scored():
    findings, lobes = boxes(2, 3, shift=2), boxes(3, 1)
    found = scored(boxes(), boxes(), boxes(1, 0), boxes(0, 1), findings=findings)
    assert [
        found[name] for name in ("lesion_dice", "effusion_dice", "lesion_share_error")
    ] == pytest.approx([0.9, 1, 0])
    lobes[:9][lobes[:9] > 0] += 1
    moved = lobes.copy()
    moved[9][moved[9] == 3] = 4
    found = scored(moved, lobes)
    assert (found["dice_right_upper_lobe"], found["dice_right_lower_lobe"]) == (
        pytest.approx(8 / 9),
        None,
    )
    assert found["dice_lobes"] == pytest.approx((2 + 8 / 9 + 10 / 11) / 4)


@pytest.mark.parametrize("seed", range(4))
def test_scores_equal_medpys(seed):
    random = np.random.default_rng(seed)
    first, second = (ndimage.gaussian_filter(random.normal(size=SHAPE), 3) > 0.01 for _ in range(2))
    found = scored(first.view(np.uint8), second.view(np.uint8))
    a, b = (mask & ~ndimage.binary_erosion(mask) for mask in (first, second))
    distances = np.concatenate(
        [ndimage.distance_transform_edt(~p, SPACING)[q] for p, q in ((a, b), (b, a))]
    )
    expected = {
        "dice": binary.dc(first, second),
        "jaccard": binary.jc(first, second),
        "sensitivity": binary.sensitivity(first, second),
        "precision": binary.precision(first, second),
        "hd95_mm": binary.hd95(first, second, SPACING),
        "mean_surface_distance_mm": binary.assd(first, second, SPACING),
        "surface_dice": np.mean(distances <= 2),
        "volume_error_ml": (int(first.sum()) - second.sum()) * 0.002,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_sides_are_scored_only_where_both_masks_have_them():
    found = scored(boxes(shift=2), boxes())
    assert (found["dice_right"], found["dice_left"], found["side_agreement"]) == pytest.approx(
        (0.9, 1, 1)
    )
    assert scored(boxes(2, 1), boxes())["side_agreement"] == 0
    assert scored(boxes(), boxes(1, 1))["dice_right"] is None
    assert scored(boxes(20, 10), boxes(22, 11))["dice_right"] == 1


def test_an_empty_mask_scores_zero():
    found = scored(boxes(0, 0), boxes())
    assert (found["dice"], found["precision"], found["hd95_mm"]) == (0, None, None)


def test_lola11_overlap_forgives_two_millimetres():
    assert scored(boxes(shift=2), boxes(), lola11=True)["lola11_overlap_right"] == 1
    # The core is 16 x 6 voxels a slice. One of its rows is missed, and a row of 10 lies beyond.
    found = scored(boxes(shift=3), boxes(), lola11=True)
    assert found["lola11_overlap_right"] == pytest.approx(15 * 6 / (16 * 6 + 10))


@pytest.fixture
def folder(tmp_path):
    save_nifti(tmp_path / "ct.nii", np.zeros(SHAPE, np.int16), SPACING)
    for shift in (0, 2, 4):
        save_nifti(tmp_path / f"{shift}.nii", boxes(shift=shift), SPACING)
    nifti(boxes(shift=2), SPACING).as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(
        tmp_path / "turned.nii"
    )
    return tmp_path


HEADER = ("case", "dataset", "image", "observer1", "observer2", "prediction")


def test_table_iv_has_a_true_total_and_the_observers_agreement(folder):
    manifest = write_csv(
        folder / "m.csv", HEADER,
        ("a", "tb", "ct.nii", "0.nii", "turned.nii", "0.nii"),
        ("b", "tb", "ct.nii", "0.nii", "4.nii", "2.nii"),
        ("c", "lola11", "ct.nii", "0.nii", "", "4.nii"),
    )  # fmt: skip
    text = succeed("evaluate", manifest, folder / "out").stdout
    cases = read_csv(folder / "out/cases.csv")
    assert list(cases[0])[:4] == ["case", "dataset", "observer", "dice"]
    assert [(row["case"], row["observer"][-1], float(row["dice"])) for row in cases] == [
        ("a", "1", 1), ("a", "2", 0.95), ("b", "1", 0.95), ("b", "2", 0.95), ("c", "1", 0.9),
    ]  # fmt: skip
    assert float(cases[-1]["lola11_overlap_left"]) == 1
    summary = {
        (row["dataset"], row["observer"]): row for row in read_csv(folder / "out/summary.csv")
    }
    total = summary["Total", "observer1"]
    assert [float(total[f"dice_{n}"]) for n in ("mean", "std", "ci_low")] == pytest.approx(
        [0.95, 0.05, 0.825793]
    )
    assert float(summary["tb", "observer1 vs observer2"]["dice_mean"]) == 0.925
    assert "0.9500 (0.0500) n=3" in text.split("Total")[1] and "observer1 vs observer2" in text


@pytest.mark.parametrize("change", ["spacing", "origin"])
def test_another_grid_is_an_error(folder, change):
    image = nifti(boxes(), (2.6 if change == "spacing" else 2.5, 1, 0.8))
    affine = image.affine + np.outer((change == "origin", 0, 0, 0), (0, 0, 0, 1))
    nib.Nifti1Image(image.dataobj, affine).to_filename(folder / "off.nii")
    manifest = write_csv(folder / "m.csv", HEADER, ("a", "tb", "ct.nii", "off.nii", "", "0.nii"))
    assert "off.nii: it is on another grid" in refuse("evaluate", manifest, folder / "out")
    assert not (folder / "out").exists()


def test_without_a_prediction_the_image_is_segmented(ct, phantom, clean, tmp_path):
    save_nifti(tmp_path / "lung.nii", phantom.labels * ~phantom.lesion, phantom.spacing_mm)
    save_nifti(tmp_path / "lesion.nii", phantom.lesion, phantom.spacing_mm)
    manifest = write_csv(
        tmp_path / "m.csv", ("image", "observer1", "lesion"), (ct, "lung.nii", "lesion.nii")
    )
    succeed("evaluate", manifest, tmp_path / "out")
    (row,) = read_csv(tmp_path / "out/cases.csv")
    assert float(row["dice"]) == pytest.approx(dice(clean.labels > 0, phantom.labels > 0), abs=1e-6)
    assert float(row["lesion_recall"]) == pytest.approx(
        (clean.labels[phantom.lesion] > 0).mean(), abs=1e-6
    )


def test_a_manifest_called_cases_csv_is_not_overwritten(folder):
    manifest = write_csv(folder / "cases.csv", HEADER, ("a", "tb", "ct.nii", "0.nii", "", "0.nii"))
    assert "also an input" in refuse("evaluate", manifest, folder)
    assert list(read_csv(manifest)[0]) == list(HEADER)


def test_a_case_that_cannot_be_segmented_counts_as_zero(folder, ct, phantom):
    save_nifti(folder / "lung.nii", phantom.labels, phantom.spacing_mm)
    (folder / "broken.nii").write_text("x")
    rows = (
        ("a", ct, "lung.nii"),
        ("blank", "ct.nii", "0.nii"),
        ("broken", "broken.nii", "0.nii"),
        ("off", ct, "0.nii"),
    )
    found = pathlung.evaluate(
        write_csv(folder / "m.csv", ("case", "image", "observer1"), *rows), folder / "out"
    )
    assert [(row["case"], row["dice"] > 0.9, "not_segmented" in row["flags"]) for row in found] == [
        ("a", True, False), ("blank", False, True), ("broken", False, True),
    ]  # fmt: skip
    total = found.summary[-1]
    assert (total["cases"], total["not_segmented"], total["hd95_mm_cases"]) == (3, 2, 1)
    assert total["dice_mean"] == pytest.approx(found[0]["dice"] / 3)
    assert {name for name, _ in found.errors} == {"blank", "broken", "off"}


def test_methods_are_compared_case_by_case(folder):
    pairs = [(2, 0), (4, 0), (4, 2), (4, 0), (2, 4), (2, 0), (4, "")]
    rows = [
        (n, "ct.nii", "0.nii", f"{a}.nii", f"{b}.nii" * (b != "")) for n, (a, b) in enumerate(pairs)
    ]
    manifest = write_csv(
        folder / "m.csv",
        ("case", "image", "observer1", "prediction_lungmask", "prediction_ours"),
        *rows,
    )
    found = pathlung.evaluate(manifest, folder / "out")
    scores = {
        m: np.array([row["dice"] for row in found if row["method"] == m])
        for m in ("lungmask", "ours")
    }
    assert scores["ours"] == pytest.approx([1, 1, 0.95, 1, 0.9, 1, 0])
    row = next(
        row for row in found.comparisons if (row["dataset"], row["metric"]) == ("Total", "dice")
    )
    paired = stats.ttest_rel(scores["ours"], scores["lungmask"]).confidence_interval()
    assert (row["method"], row["ci_low"], row["ci_high"]) == ("ours", *map(pytest.approx, paired))
    assert row["wilcoxon_p"] == pytest.approx(
        stats.wilcoxon(scores["ours"], scores["lungmask"]).pvalue
    )
    text = run("evaluate", manifest, folder / "out").stdout
    assert "lungmask, Dice" in text and "ours, Dice" in text and "ours - lungmask" in text
