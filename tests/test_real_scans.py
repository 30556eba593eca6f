"""Checks on real scans. Accuracy on the shipped model's own patients is no evidence, and is left
to benchmarks/accuracy.py."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from support import dice, load, read_csv, reference

from pathlung import segment
from pathlung.io.formats import read_raster, read_scan
from pathlung.io.masks import MaskFile


@pytest.mark.parametrize("case", ["imlab_001", "imlab_002", "elastix_right"])
def test_patients_that_no_model_saw(data, case):
    result = segment(data / case / "ct.nii.gz")
    assert dice(result.labels > 0, load(data / case / "lung.nii.gz") > 0) > 0.96
    if case == "elastix_right":
        assert (result.labels == 2).sum() < 0.005 * (result.labels == 1).sum()
        assert {"cut_off", "airless_side"} <= set(result.flags)


def test_a_real_series_and_its_rtstruct(data):
    scan, folder = read_scan(data / "dicom/lung1_001"), data / "lung1_001"
    assert np.array_equal(scan.volume.hu, read_scan(folder / "ct.nii.gz").volume.hu)
    structures = MaskFile(data / "dicom/lung1_001/RTSTRUCT.dcm")
    labels, expected = (
        structures.read(scan).labels,
        MaskFile(folder / "lung.nii.gz").read(scan).labels,
    )
    assert min(dice(labels == side, expected == side) for side in (1, 2)) > 0.99
    assert (
        dice(structures.read(scan, "lesion").labels > 0, load(folder / "lesion.nii.gz") > 0) > 0.98
    )


def test_a_real_series_gets_a_seg(data, tmp_path):
    result = segment(data / "dicom/lung1_001")
    result.save(tmp_path / "seg.dcm")
    assert np.array_equal(
        MaskFile(tmp_path / "seg.dcm").read(result.analysis.scan).labels,
        result.analysis.stages.labels,
    )


def test_other_scanners_files_decode_as_in_simpleitk(data):
    folders = sorted(data.glob("dicom/excerpt_*"))
    assert folders
    for folder in folders:
        theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
        assert np.array_equal(read_raster(folder).voxels, sitk.GetArrayFromImage(theirs))
        assert segment(folder).labels.any()


@pytest.mark.parametrize(("case", "least"), [("covid_006", 0.975), ("lctsc_201", 0.965)])
def test_the_unet_on_whole_and_sparse_stacks(data, case, least):
    folder = data / case
    lesion = load(folder / "lesion.nii.gz") if case.startswith("covid") else None
    truth = reference(load(folder / "lung.nii.gz"), lesion)
    drawn = np.ones_like(truth.lung) if truth.drawn is None else truth.drawn
    image = sitk.ReadImage(folder / "ct.nii.gz")
    for step, floor in ((1, least), (4, 0.96)):
        result = segment(image[:, :, ::step], method="unet")
        lung = result.labels > 0
        assert "uncertain" not in result.flags
        assert dice(lung & drawn[::step], (truth.lung & drawn)[::step]) >= floor
        assert lesion is None or lung[truth.lesion[::step]].mean() >= 0.95


def test_every_scan_is_segmented_as_it_lies_with_its_lung_in_the_hull(data):
    paths = sorted(data.glob("*/ct.nii.gz"))
    assert len(paths) > 20
    for path in paths:
        result = segment(path, threads=1)
        assert not {"upside_down", "back_to_front"} & set(result.flags), path
        assert (
            "cut_off" in result.flags or result.analysis.scan.volume.volume_ml(result.labels) > 2000
        ), path
        if path.with_name("lung.nii.gz").exists():
            assert (
                result.array("hull")[reference(load(path.with_name("lung.nii.gz"))).lung].mean()
                > 0.995
            ), path


def test_the_aorta_stays_out_of_a_scan_that_no_model_saw(data):
    rows = read_csv(Path(__file__).parents[1] / "data_manifests/organ_points.csv")
    points = [
        (int(row["z"]), int(row["y"]), int(row["x"])) for row in rows if row["case"] == "ricord_1a"
    ]
    labels = segment(data / "ricord_1a/ct.nii.gz").labels
    assert len(points) > 4 and not any(labels[point] for point in points)


def test_the_unet_leaves_bowel_gas_out(data):
    lung = segment(data / "imlab_002/ct.nii.gz", method="unet").labels > 0
    assert dice(lung, load(data / "imlab_002/lung.nii.gz") > 0) > 0.972
