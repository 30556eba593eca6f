"""DICOM as scanners and archives leave it."""

import shutil
import warnings
import zipfile

import imagecodecs
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_writer import enhanced, item, make_slices, save_slices
from pydicom import uid
from support import ORIGIN_MM, dice, load, refuse, succeed

from pathlung import PathlungError, segment
from pathlung.io.formats import read_scan
from pathlung.io.itk import to_image
from pathlung.io.masks import MaskFile

SYNTAXES = [
    uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless,
]  # fmt: skip


@pytest.fixture
def slices(chest):
    return make_slices(chest.hu, chest.spacing_mm)


def read_with_simpleitk(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def assert_reads_as(path, chest, **options):
    """Equal voxels and spacing make an equal mask."""
    scan = read_scan(path, **options)
    assert np.array_equal(scan.volume.hu, chest.hu)
    assert scan.volume.spacing_mm == pytest.approx(chest.spacing_mm, abs=1e-3)
    assert not any(notice.flag for notice in scan.notices)
    return scan


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_every_transfer_syntax_with_a_rescale_that_differs_by_slice(
    chest, syntax, signed, tmp_path
):
    chest = type(chest)(chest.hu[40:46], chest.spacing_mm, None)
    intercepts = [0, -1024, 300] * 2 if signed else [-1024, -2000, -1100] * 2
    slices = make_slices(chest.hu, chest.spacing_mm, intercept=intercepts, signed=signed)
    assert_reads_as(save_slices(tmp_path, slices, syntax), chest)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLSLossless])
def test_enhanced_frames_are_sorted_and_rescaled(chest, syntax, tmp_path):
    slices = make_slices(chest.hu, chest.spacing_mm, intercept=-1024 - np.arange(len(chest.hu)))
    shuffled = [slices[i] for i in np.random.default_rng(0).permutation(len(slices))]
    assert_reads_as(save_slices(tmp_path, [enhanced(shuffled)], syntax) / "0.dcm", chest)


def test_the_mask_overlays_and_holds_no_patient_tag(chest, slices, tmp_path):
    folder = save_slices(tmp_path / "ct", slices)
    done = succeed("segment", folder, tmp_path / "m.nii", "--stats", tmp_path / "s.json")
    chest.assert_same(load(tmp_path / "m.nii"))
    sitk.LabelStatisticsImageFilter().Execute(
        read_with_simpleitk(folder), sitk.ReadImage(tmp_path / "m.nii")
    )
    texts = (
        done.stdout
        + done.stderr
        + (tmp_path / "s.json").read_text()
        + succeed("info", folder).stdout
    )
    assert b"Secret" not in texts.encode() + (tmp_path / "m.nii").read_bytes()


@pytest.mark.parametrize(
    ("turn", "directions", "step"),
    [
        (lambda a: a[:, ::-1, ::-1], (-1, 0, 0, 0, -1, 0), (0, 0, 1)),
        (lambda a: a[::-1, :, ::-1], (-1, 0, 0, 0, 1, 0), (0, 0, -1)),
        (lambda a: a.transpose(1, 0, 2)[:, ::-1], (1, 0, 0, 0, 0, -1), (0, 1, 0)),
        (lambda a: a.transpose(2, 0, 1)[:, ::-1], (0, 1, 0, 0, 0, -1), (1, 0, 0)),
    ],
    ids=["prone", "feet first", "coronal", "sagittal"],
)
def test_any_patient_position(chest, turn, directions, step, tmp_path):
    axes = np.abs([step, directions[3:], directions[:3]])
    spacing, hu = axes @ chest.spacing_mm[::-1], turn(chest.hu)
    origins = np.outer(np.arange(len(hu)) * spacing[0], step)
    folder = save_slices(tmp_path, make_slices(hu, spacing, origins=origins, directions=directions))
    scan = assert_reads_as(folder, chest)
    ours, theirs = to_image(scan.to_source(scan.volume.hu), scan.grid), read_with_simpleitk(folder)
    assert not sitk.GetArrayFromImage(sitk.Cast(theirs, sitk.sitkInt16) - ours).any()


def test_positions_decide_and_clutter_is_ignored(chest, slices, tmp_path):
    random = np.random.default_rng(0)
    for dataset, number in zip(slices, random.permutation(len(slices)), strict=True):
        dataset.InstanceNumber, dataset.SpacingBetweenSlices = int(number), -3
        dataset.ImagePositionPatient = [
            round(v + random.uniform(-0.01, 0.01), 4) for v in dataset.ImagePositionPatient
        ]
    slices.sort(key=lambda dataset: dataset.InstanceNumber)
    root = tmp_path / "study"
    save_slices(root / "a/b", slices[:30], name="IM{}")
    save_slices(root / "c", slices[25:], name="{}")
    scout = make_slices(
        chest.hu[:1],
        chest.spacing_mm,
        SeriesNumber=1,
        ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"],
    )
    dose = make_slices(
        chest.hu[:1], chest.spacing_mm, SeriesNumber=9, SOPClassUID=uid.SecondaryCaptureImageStorage
    )
    del dose[0].ImagePositionPatient
    others = [
        item(SOPClassUID=kind, SOPInstanceUID="1.9", Modality="RTSTRUCT")
        for kind in (uid.RTStructureSetStorage, uid.MediaStorageDirectoryStorage)
    ]
    for other in others:
        other.ensure_file_meta()
    save_slices(root, scout + dose + others[:1])
    save_slices(root, others[1:], name="DICOMDIR")
    (root / "notes.txt").write_text("hello")
    (root / "._0.dcm").write_bytes(b"\0\5\26\7")
    assert_reads_as(root, chest)
    shutil.make_archive(root, "zip", root)
    assert_reads_as(root.with_suffix(".zip"), chest)
    listing = succeed("info", root).stdout
    assert "scout" in listing and "would use series 2: it is the only CT volume" in listing


def test_the_best_chest_series_is_used_and_another_can_be_asked_for(chest, slices, tmp_path):
    save_slices(tmp_path / "thin", slices)
    thick = (chest.spacing_mm[0] * 2, *chest.spacing_mm[1:])
    save_slices(tmp_path / "thick", make_slices(chest.hu[::2], thick, SeriesNumber=3))
    save_slices(
        tmp_path / "belly",
        make_slices(chest.hu[:1].repeat(150, 0), (1, *thick[1:]), SeriesNumber=4),
    )
    assert "used series 2" in assert_reads_as(tmp_path, chest).notices[0].message
    assert np.array_equal(read_scan(tmp_path, series="3").volume.hu, chest.hu[::2])
    assert "no series 7, only 2, 3, 4" in refuse(
        "segment", tmp_path, tmp_path / "m.nii", "--series", 7
    )


@pytest.mark.parametrize("shift_mm", [0, 0.7])
@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "InstanceNumber"])
def test_two_phases_under_one_uid_are_never_interleaved(chest, slices, told_by, shift_mm, tmp_path):
    later = make_slices(
        chest.hu + 1, chest.spacing_mm, SeriesInstanceUID=slices[0].SeriesInstanceUID
    )
    for dataset in later:
        dataset.ImagePositionPatient[2] = round(dataset.ImagePositionPatient[2] + shift_mm, 4)
        setattr(
            dataset, told_by, dataset.InstanceNumber + 500 if told_by == "InstanceNumber" else 2
        )
    save_slices(tmp_path, slices + later)
    assert_reads_as(tmp_path, chest)
    assert np.array_equal(read_scan(tmp_path, series="2.2").volume.hu, chest.hu + 1)


def test_blocks_of_one_sweep_stay_together(chest, slices, tmp_path):
    for number, dataset in enumerate(slices):
        dataset.AcquisitionNumber = number // 8
    assert_reads_as(save_slices(tmp_path, slices), chest)


@pytest.mark.parametrize("kind", ["mixed steps", "missing slice"])
def test_uneven_stacks_keep_true_volumes_and_are_flagged(chest, slices, kind, tmp_path):
    kept = [
        i for i in range(len(slices)) if (i != 40 if kind == "missing slice" else i < 40 or i % 2)
    ]
    result = segment(save_slices(tmp_path, [slices[i] for i in kept]))
    assert "uneven_slices" in result.flags
    assert dice(result.labels > 0, chest.labels[kept] > 0) > 0.985
    expected_ml = np.count_nonzero(chest.labels) * np.prod(chest.spacing_mm) / 1000
    assert result.stats()["both"]["volume_ml"] == pytest.approx(expected_ml, rel=0.015)
    result.save(tmp_path / "seg.dcm")
    assert np.array_equal(
        MaskFile(tmp_path / "seg.dcm").read(result.analysis.scan).labels, result.labels
    )
    position = np.array([slices[kept[45]].ImagePositionPatient], float)
    assert result.analysis.scan.grid.indices_of(position)[0] == pytest.approx([0, 0, 45], abs=1e-3)


def test_gantry_tilt_keeps_positions_and_volumes(chest, tmp_path):
    tilt = np.radians(15)
    origins = ORIGIN_MM + np.outer(
        np.arange(len(chest.hu)), (0, 0, chest.spacing_mm[0] / np.cos(tilt))
    )
    slices = make_slices(
        chest.hu,
        chest.spacing_mm,
        origins=origins,
        directions=(1, 0, 0, 0, np.cos(tilt), -np.sin(tilt)),
    )
    result = segment(save_slices(tmp_path / "ct", slices))
    chest.assert_same(result.labels)
    assert "tilted by 15.0" in result.warnings[0]
    for name in ("m.nii", "m.mha"):
        result.save(tmp_path / name)
        assert np.prod(sitk.ReadImage(tmp_path / name).GetSpacing()) == pytest.approx(
            np.prod(chest.spacing_mm), rel=1e-4
        )
        assert np.array_equal(
            MaskFile(tmp_path / name).read(result.analysis.scan).labels, result.labels
        )
    result.save(tmp_path / "seg.dcm")
    assert np.array_equal(
        MaskFile(tmp_path / "seg.dcm").read(result.analysis.scan).labels, result.labels
    )
    last = nib.load(tmp_path / "m.nii").affine @ (0, 0, len(origins) - 1, 1)
    assert last[:3] * (-1, -1, 1) == pytest.approx(origins[-1], abs=1e-3)


@pytest.mark.parametrize("modality", ["MR", "PT", "DX"])
def test_other_modalities_are_named(phantom, modality, tmp_path):
    with pytest.raises(PathlungError, match=f"modality is {modality}"):
        segment(
            save_slices(
                tmp_path, make_slices(phantom.hu[:3], phantom.spacing_mm, Modality=modality)
            )
        )


def test_several_patients_are_not_guessed_between(phantom, folder):
    save_slices(folder / "other", make_slices(phantom.hu[:9], phantom.spacing_mm, PatientID="B"))
    with pytest.raises(PathlungError, match="several patients"):
        segment(folder)


def test_one_file_of_a_series_points_to_its_folder(folder, tmp_path):
    message = refuse("segment", folder / "3.dcm", tmp_path / "m.nii")
    assert "one slice of a series" in message and message.strip().endswith(str(folder))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.JPEGLosslessSV1])
def test_a_truncated_file_is_named(phantom, syntax, tmp_path):
    save_slices(tmp_path, make_slices(phantom.hu[40:45], phantom.spacing_mm), syntax)
    content = (tmp_path / "2.dcm").read_bytes()
    for length in (*range(0, 1100, 23), len(content) // 2, len(content) - 40):
        (tmp_path / "2.dcm").write_bytes(content[:length])
        with pytest.raises(PathlungError, match=r"2\.dcm"):
            read_scan(tmp_path)


def test_a_damaged_header_ends_in_a_volume_or_a_clear_error(phantom, tmp_path):
    save_slices(tmp_path, make_slices(phantom.hu[40:45], phantom.spacing_mm))
    content, random, outcomes = (tmp_path / "2.dcm").read_bytes(), np.random.default_rng(0), set()
    for position in random.integers(128, 1000, 150):
        (tmp_path / "2.dcm").write_bytes(
            content[:position] + random.bytes(1) + content[position + 1 :]
        )
        try:
            outcomes.add(read_scan(tmp_path).volume.hu.shape[1:] == phantom.hu.shape[1:])
        except PathlungError as error:
            outcomes.add("Secret" not in str(error) and "refused")
    assert outcomes == {True, "refused"}


def test_a_zip_bomb_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("1.dcm", bytes(2**26 + 1))
    with pytest.raises(PathlungError, match="zip bomb"):
        segment(tmp_path / "a.zip")


def test_a_series_uid_of_its_own_on_every_slice(chest, slices, tmp_path):
    for dataset in slices:
        dataset.SeriesInstanceUID = uid.generate_uid()
    assert_reads_as(save_slices(tmp_path, slices), chest)


def test_two_studies_in_one_folder_are_flagged(phantom, folder):
    save_slices(
        folder, make_slices(phantom.hu[::2], (8, 2.25, 2), StudyInstanceUID="1.9"), name="b{}"
    )
    assert [notice.flag for notice in read_scan(folder).notices] == ["several_studies"]
    assert len(read_scan(folder, series="1.9").volume.hu) == 40


@pytest.mark.parametrize(
    ("stored", "value", "limit"), [(4095, 4095, None), (1024, 1024, None), (3000, 3010, 2990)]
)
def test_declared_padding_is_air_at_any_value(phantom, stored, value, limit, tmp_path):
    hu, outside = phantom.hu[40:44].copy(), np.zeros(phantom.hu.shape[1:], bool)
    outside[:, :30] = True
    hu[:, outside] = stored - 1024
    slices = make_slices(hu, phantom.spacing_mm)
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", "US", value)
        dataset.add_new("PixelPaddingRangeLimit", "US", limit)
    found = read_scan(save_slices(tmp_path, slices)).volume.hu
    assert (found[:, outside] < -1024).all()
    # Tissue that only shares the value stays.
    assert np.array_equal(found[:, 9:-9, 40:-9], hu[:, 9:-9, 40:-9])


def test_a_modality_lut_is_applied(phantom, tmp_path):
    hu = phantom.hu[40:44] // 2 * 2
    slices = make_slices(hu // 2, phantom.spacing_mm, intercept=-512)
    table = item(LUTDescriptor=[2048, 0, 16], ModalityLUTType="HU")
    table.add_new("LUTData", "OW", np.arange(-1024, 3072, 2, dtype="<i2").tobytes())
    table["LUTDescriptor"].VR = "US"
    for dataset in slices:
        del dataset.RescaleSlope, dataset.RescaleIntercept
        dataset.ModalityLUTSequence = [table]
    assert np.array_equal(read_scan(save_slices(tmp_path, slices)).volume.hu, hu)


@pytest.mark.parametrize("kind", ["bytes after the end", "13 signed bits"])
def test_odd_but_whole_jpeg_streams_are_read(phantom, kind, tmp_path):
    hu = phantom.hu[40:44]
    slices = make_slices(hu, phantom.spacing_mm, intercept=0, signed=True)
    save_slices(tmp_path, slices, uid.JPEG2000Lossless)
    for number, (dataset, plane) in enumerate(zip(slices, hu, strict=True)):
        bits, tail = (16, bytes(60)) if kind == "bytes after the end" else (13, b"")
        stream = imagecodecs.jpeg2k_encode(
            plane.view("u2") & (2**bits - 1), codecformat="j2k", reversible=True, bitspersample=bits
        )
        dataset.PixelData = pydicom.encaps.encapsulate([bytes(stream) + tail])
        dataset.save_as(tmp_path / f"{number}.dcm", enforce_file_format=True)
    assert np.array_equal(read_scan(tmp_path).volume.hu, hu)


def test_a_decimal_comma_is_read_and_a_bad_tag_is_named(phantom, folder):
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes().replace(b"2.25\\2.0", b"2,25\\2,0", 1))
    assert read_scan(folder).volume.spacing_mm == phantom.spacing_mm
    file.write_bytes(file.read_bytes().replace(b"2,25\\2,0", b"2,25\\two", 1))
    with pytest.raises(PathlungError, match=f"{file.name}: its tag PixelSpacing is not"):
        read_scan(folder)


def test_dicom_leaves_the_callers_settings_alone(folder, tmp_path):
    settings = pydicom.config.settings
    # These libraries add filters of their own when they are imported.
    segment(folder).save(tmp_path / "first.dcm")
    before = (
        list(warnings.filters),
        settings.reading_validation_mode,
        settings.writing_validation_mode,
    )
    segment(folder).save(tmp_path / "seg.dcm")
    assert before == (
        warnings.filters,
        settings.reading_validation_mode,
        settings.writing_validation_mode,
    )
    assert not any("pydicom" in str(each[3]) for each in warnings.filters)
