"""Every scan in a folder is a case, and all else that could be one is named."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_writer import enhanced, make_slices, save_slices
from support import save_nifti

from pathlung.cases.discovery import find_cases
from pathlung.request import Request


def test_cases_are_files_and_study_folders(phantom, tmp_path):
    for name in (
        "a.b.nii.gz",
        "x/ct.mha",
        "y/ct.nrrd",
        "pair.hdr",
        "pair.img",
        "z.zip",
        "notes.txt",
        "old/.pathlung/lock",
        "old/m.nii.gz",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for study, folder in ((1, "p1/study/s1"), (1, "p1/study/s2"), (2, "site/p2"), (3, "site/p3")):
        save_slices(
            tmp_path / folder,
            make_slices(phantom.hu[:1], phantom.spacing_mm, StudyInstanceUID=f"1.{study}"),
        )
    assert sorted(case.name for case in find_cases(tmp_path, []).cases) == [
        "a.b",
        "m",
        "p1",
        "p2",
        "p3",
        "pair",
        "x_ct",
        "y_ct",
        "z",
    ]


@pytest.mark.parametrize("form", ["classic", "multi-frame", "zip", "img"])
def test_each_study_in_one_folder_is_a_case(phantom, form, tmp_path):
    for count, date in ((5, "20210101"), (4, "20200101")):
        slices = make_slices(
            phantom.hu[40 : 40 + count],
            phantom.spacing_mm,
            StudyInstanceUID=f"1.{count}",
            StudyDate=date,
        )
        ending = "img" if form == "img" else "dcm"
        save_slices(
            tmp_path / "in/p",
            [enhanced(slices)] if form == "multi-frame" else slices,
            name=f"{count}_{{}}.{ending}",
        )
    if form == "zip":
        shutil.make_archive(tmp_path / "in/p", "zip", tmp_path / "in/p")
        shutil.rmtree(tmp_path / "in/p")
    cases = find_cases(tmp_path / "in", []).cases
    assert {case.name: len(Request.of(case).read().volume.hu) for case in cases} == {
        "p_1": 4,
        "p_2": 5,
    }


def test_masks_are_told_from_scans_and_a_pattern_narrows(phantom, ct, tmp_path):
    shutil.copy(ct, tmp_path / "a.nii.gz")
    save_nifti(tmp_path / "b.nii", phantom.hu, phantom.spacing_mm)
    save_nifti(tmp_path / "a2.nii.gz", phantom.labels, phantom.spacing_mm)
    save_nifti(tmp_path / "b2.nii", phantom.lesion.astype(np.float32), phantom.spacing_mm)
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a2.nii.gz"), tmp_path / "c.seg.nrrd", True)
    (tmp_path / "d.mgz").write_bytes(bytes(2**20))
    found = find_cases(tmp_path, [])
    assert [case.name for case in found.cases] == ["a", "b"]
    assert all(
        name in " ".join(found.notes) for name in ("a2.nii.gz", "b2.nii", "c.seg.nrrd", "d.mgz")
    )
    assert [case.name for case in find_cases(tmp_path, [], "A*").cases] == ["a"]
