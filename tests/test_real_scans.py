"""Checks on real scans. Accuracy on the shipped model's own patients is no evidence, and is left
to benchmarks/accuracy.py."""

import numpy as np
import pytest
import SimpleITK as sitk
from support import dice, load, succeed, write_csv

from pathlung import segment
from pathlung.cases.reference import Reference
from pathlung.io.formats import read_raster, read_scan
from pathlung.io.masks import MaskFile


def test_every_scan_is_segmented_with_its_lung_in_the_hull(data):
    paths = sorted(data.glob("*/ct.nii.gz"))
    assert paths
    for path in paths:
        result = segment(path)
        assert not {"upside_down", "back_to_front"} & set(result.flags), path
        assert result.stats()["both"]["volume_ml"] > 1500, path
        if path.with_name("lung.nii.gz").exists():
            lung = Reference.of(load(path.with_name("lung.nii.gz"))).lung
            assert result.array("hull")[lung].mean() > 0.995, path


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
    labels, expected = structures.read(scan), MaskFile(folder / "lung.nii.gz").read(scan)
    assert min(dice(labels == side, expected == side) for side in (1, 2)) > 0.99
    assert dice(structures.read(scan, lesion=True) > 0, load(folder / "lesion.nii.gz") > 0) > 0.98


def test_a_real_series_gets_a_seg(data, tmp_path):
    result = segment(data / "dicom/lung1_001")
    result.save(tmp_path / "seg.dcm")
    assert np.array_equal(MaskFile(tmp_path / "seg.dcm").read(result.scan), result.stages.labels)


def test_other_scanners_files_decode_as_in_simpleitk(data):
    folders = sorted(data.glob("dicom/excerpt_*"))
    assert folders
    for folder in folders:
        theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
        assert np.array_equal(read_raster(folder).voxels, sitk.GetArrayFromImage(theirs))
        assert segment(folder).labels.any()


@pytest.mark.parametrize("method", ["forest", "paper"])
@pytest.mark.parametrize(
    ("source", "target"), [("covid_003", "covid_008"), ("covid_008", "covid_003")]
)
def test_997_rois_from_one_scan_are_enough(data, method, source, target, tmp_path):
    def reference(case):
        return Reference.of(load(data / case / "lung.nii.gz"), load(data / case / "lesion.nii.gz"))

    ct, known, random = data / source / "ct.nii.gz", reference(source), np.random.default_rng(0)
    anywhere = (load(ct) > -500) & ~known.lung & known.drawn
    rows = [
        (ct, x, y, z, label)
        for label, mask, count in (("Tp", known.lesion, 507), ("Tn", anywhere, 490))
        for z, y, x in random.choice(np.argwhere(mask), count, replace=False)
    ]
    table = write_csv(tmp_path / "rois.csv", ("image", "x", "y", "z", "label"), *rows)
    succeed("train", table, tmp_path / "m.npz", "--method", method)
    lung, truth = (
        segment(data / target / "ct.nii.gz", model=tmp_path / "m.npz").labels > 0,
        reference(target),
    )
    assert dice(lung & truth.drawn, truth.lung & truth.drawn) >= 0.94
    assert lung[truth.lesion].mean() >= 0.8


@pytest.mark.parametrize(("case", "least"), [("covid_006", 0.975), ("lctsc_201", 0.965)])
def test_the_unet_on_patients_that_it_never_saw_and_on_their_sparse_stacks(data, case, least):
    folder = data / case
    lesion = load(folder / "lesion.nii.gz") if case.startswith("covid") else None
    truth = Reference.of(load(folder / "lung.nii.gz"), lesion)
    drawn = np.ones_like(truth.lung) if truth.drawn is None else truth.drawn
    image = sitk.ReadImage(folder / "ct.nii.gz")
    for step, floor in ((1, least), (4, 0.96)):
        result = segment(image[:, :, ::step], method="unet")
        lung = result.labels > 0
        assert "uncertain" not in result.flags
        assert dice(lung & drawn[::step], (truth.lung & drawn)[::step]) >= floor
        assert lesion is None or lung[truth.lesion[::step]].mean() >= 0.95


def test_the_unet_leaves_bowel_gas_out_and_owns_up_to_doubt(data):
    lung = segment(data / "imlab_002/ct.nii.gz", method="unet").labels > 0
    assert dice(lung, load(data / "imlab_002/lung.nii.gz") > 0) > 0.972
    assert "uncertain" in segment(data / "ricord_1a/ct.nii.gz", method="unet").flags
