"""What we write as DICOM, read back by other libraries."""

import highdicom
import numpy as np
import pydicom
import pytest
from dicom_writer import enhanced, make_slices, save_slices
from skimage.measure import grid_points_in_poly
from support import ORIGIN_MM, dice, load, refuse, run, succeed

from pathlung import segment
from pathlung.io.formats import read_scan
from pathlung.io.masks import MaskFile


@pytest.mark.parametrize("multiframe", [False, True])
def test_a_seg_refers_to_its_source_and_reads_back(phantom, clean, multiframe, tmp_path):
    slices = make_slices(phantom.hu, phantom.spacing_mm)[::-1]
    sources = [enhanced(slices)] if multiframe else slices
    folder = save_slices(tmp_path / "ct", sources)
    succeed("segment", folder, folder / "lungs.dcm")
    seg = highdicom.seg.segread(folder / "lungs.dcm")
    if multiframe:
        pixels = seg.get_pixels_by_source_frame(
            sources[0].SOPInstanceUID,
            range(80, 0, -1),
            combine_segments=True,
            assert_missing_frames_are_empty=True,
        )
    else:
        pixels = seg.get_pixels_by_source_instance(
            [s.SOPInstanceUID for s in slices[::-1]], combine_segments=True
        )
    assert np.array_equal(pixels, clean.labels)
    assert seg.PatientID == "SecretID"
    assert np.array_equal(
        MaskFile(folder / "lungs.dcm").read(read_scan(folder)).labels, clean.labels
    )


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("tag", ["PatientName", "PatientBirthDate", "PatientSex"])
def test_complaints_about_a_patients_tag_do_not_quote_it(phantom, tag, tmp_path):
    with pydicom.config.disable_value_validation():
        slices = make_slices(phantom.hu[20:60:4], (16, *phantom.spacing_mm[1:]), **{tag: "SECRET"})
    done = run("segment", save_slices(tmp_path / "ct", slices), tmp_path / "lungs.dcm")
    assert "SECRET" not in done.stderr.upper() and "Traceback" not in done.stderr
    assert (tmp_path / "lungs.dcm").exists()


def test_a_seg_never_replaces_a_slice(folder, ct, tmp_path):
    assert "part of the input" in refuse("segment", folder, folder / "3.dcm")
    assert pydicom.dcmread(folder / "3.dcm").Modality == "CT"
    assert "must end in" in refuse("segment", ct, tmp_path / "m.dcm")


ODDITIES = {
    "spacing of a thinner series": lambda d, n: setattr(d, "SpacingBetweenSlices", 2),
    "sex and birth date": lambda d, n: d.update(
        {"PatientSex": "U", "PatientBirthDate": "00000000"}
    ),
    "ISO 2022": lambda d, n: d.update(
        {"SpecificCharacterSet": ["", "ISO 2022 IR 87"], "PatientName": "Yamada^Tarou=山田^太郎"}
    ),
    "scrambled class": lambda d, n: setattr(d, "SOPClassUID", "1.3.6.1.4.1.9999.1"),
    "jitter": lambda d, n: setattr(d, "ImageOrientationPatient", [1, n % 2 * 1e-5, 0, 0, 1, 0]),
    "enhanced in two files": None,
}


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_seg_of_an_odd_series_is_the_whole_volume(phantom, oddity, tmp_path):
    # 119 x 183 bits end within a byte.
    slices = make_slices(phantom.hu[:, 1:, 2:], phantom.spacing_mm)
    for number, dataset in enumerate(slices if ODDITIES[oddity] else ()):
        ODDITIES[oddity](dataset, number)
    sources = slices if ODDITIES[oddity] else [enhanced(slices[:50]), enhanced(slices[50:])]
    result = segment(save_slices(tmp_path / "ct", sources))
    result.save(tmp_path / "seg.dcm")
    assert np.array_equal(
        MaskFile(tmp_path / "seg.dcm").read(result.analysis.scan).labels, result.labels
    )
    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    volume = seg.get_volume(combine_segments=True)
    assert volume.spacing == pytest.approx(phantom.spacing_mm)
    assert np.array_equal(volume.array[::-1], result.labels[result.box()[0]])
    assert seg.PatientName == slices[0].PatientName


def test_findings_and_lobes_are_segments_with_codes(folder, clean, tmp_path):
    succeed("segment", folder, "s.dcm", "--findings", "s.dcm", "--lobes", "l.nii", cwd=tmp_path)
    seg = highdicom.seg.segread(tmp_path / "s.dcm")
    numbers = {
        part.SegmentedPropertyTypeCodeSequence[0].CodeValue: part.SegmentNumber
        for part in seg.SegmentSequence
    }
    for code, expected in (
        ("95436008", clean.findings == 2),
        ("72481006", load(tmp_path / "l.nii") == 4),
    ):
        assert seg.get_volume(segment_numbers=[numbers[code]]).array.sum() == expected.sum() > 0
    assert np.array_equal(MaskFile(tmp_path / "s.dcm").read(read_scan(folder)).lobes, clean.lobes)


@pytest.mark.parametrize("arguments", [("m.nii", "--rtstruct", "a.dcm"), ("RTSTRUCT.dcm",)])
def test_an_rtstruct_has_tg263_names_and_encloses_the_mask(folder, clean, arguments, tmp_path):
    succeed("segment", folder, *arguments, cwd=tmp_path)
    written, labels = pydicom.dcmread(tmp_path / arguments[-1]), clean.labels
    assert [roi.ROIName for roi in written.StructureSetROISequence] == ["Lung_R", "Lung_L", "Lungs"]
    for structure, expected in zip(
        written.ROIContourSequence, (labels == 1, labels == 2, labels > 0), strict=True
    ):
        mask = np.zeros(labels.shape, bool)
        for contour in structure.ContourSequence:
            points = (np.reshape(contour.ContourData, (-1, 3)) - ORIGIN_MM) / (2, 2.25, 4)
            mask[round(points[0, 2])] ^= grid_points_in_poly(mask.shape[1:], points[:, 1::-1])
        assert dice(mask, expected) == 1
