"""Trees built to the layouts that the data sets document. We have none of the sets themselves."""

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_writer import make_slices, save_slices
from support import read_csv, refuse, save_nifti, succeed


def listed(dataset, root, *observers):
    options = [part for folder in observers for part in ("--observer", root.parent / folder)]
    succeed("manifest", dataset, root, root.parent / "m.csv", *options)
    return read_csv(root.parent / "m.csv")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_lola11_is_listed_and_scored_against_lobes(ct, phantom, tmp_path):
    touch(tmp_path, "set/readme.txt")
    sitk.WriteImage(sitk.ReadImage(ct), tmp_path / "set/lola11-01.mhd")
    lobes = np.array([0, 20, 10], np.uint8)[phantom.labels]
    lobes[:40] += lobes[:40] > 0
    save_nifti(tmp_path / "set/lobes/lola11-01.nii.gz", lobes, phantom.spacing_mm)
    assert listed("lola11", tmp_path / "set", "set/lobes") == [
        {
            "case": "lola11-01",
            "dataset": "lola11",
            "image": "set/lola11-01.mhd",
            "observer1": "set/lobes/lola11-01.nii.gz",
        }
    ]
    succeed("evaluate", tmp_path / "m.csv", tmp_path / "out")
    assert float(read_csv(tmp_path / "out/cases.csv")[0]["lola11_overlap_right"]) > 0.95


def test_masks_pair_by_whole_names(tmp_path):
    touch(tmp_path, "set/TB_1.nii.gz", "set/x/TB_10.hdr", "set/x/TB_10.img")
    touch(tmp_path, "one/tb_10_mask.nii.gz", "one/tb_1_mask.nii.gz", "two/TB_10/lung.mha")
    rows = listed("tb", tmp_path / "set", "one", "two")
    assert [(row["case"], row["observer1"], row["observer2"]) for row in rows] == [
        ("TB_1", "one/tb_1_mask.nii.gz", ""),
        ("TB_10", "one/tb_10_mask.nii.gz", "two/TB_10/lung.mha"),
    ]
    touch(tmp_path, "one/TB_1_lesion.nii")
    assert "match case TB_1" in refuse(
        "manifest", "tb", tmp_path / "set", tmp_path / "n.csv", "--observer", tmp_path / "one"
    )


def test_exact09_has_a_folder_for_each_case(tmp_path):
    touch(tmp_path, "set/Training/CASE01/1.dcm", "set/Testing/CASE21/1.dcm")
    assert {row["case"]: row["image"] for row in listed("exact09", tmp_path / "set")} == {
        "CASE01": "set/Training/CASE01", "CASE21": "set/Testing/CASE21",
    }  # fmt: skip


def test_medgift_masks_pair_by_their_trailing_number(phantom, tmp_path):
    hu, lung, spacing = phantom.hu[::-3], phantom.labels[::-3] > 0, (-12, *phantom.spacing_mm[1:])
    for patient in ("3", "8/CT-2"):
        folder = tmp_path / "set/ILD_DB_lungMasks" / patient
        slices = make_slices(hu, spacing)
        save_slices(folder, slices, name="CT-0002-{:04}.dcm")
        masks = make_slices(
            lung * 255, spacing, intercept=0, SeriesInstanceUID=slices[0].SeriesInstanceUID
        )
        save_slices(folder / "lung_mask", masks, name="lung_mask_7_{}.dcm")
    assert [row["case"] for row in listed("medgift", tmp_path / "set")] == ["3", "8_CT-2"]
    succeed("evaluate", tmp_path / "m.csv", tmp_path / "out")
    assert [float(row["dice"]) > 0.94 for row in read_csv(tmp_path / "out/cases.csv")] == [True] * 2


@pytest.mark.parametrize("dataset", ["tb", "lola11", "exact09", "medgift"])
def test_a_wrong_folder_is_refused(dataset, tmp_path):
    assert "found no" in refuse("manifest", dataset, tmp_path, tmp_path / "m.csv")
