"""References as clinics and tools save them: the right mask, or a refusal with its cause."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from dicom_writer import item, make_slices, save_rtstruct, save_slices
from scipy import ndimage
from support import ORIGIN_MM, dice, nifti, save_nifti

from pathlung import PathlungError
from pathlung.cases.case import Case
from pathlung.cases.reference import Reference
from pathlung.io.formats import read_scan
from pathlung.io.masks import MaskFile
from pathlung.io.structure_names import choose_structures
from pathlung.request import Request


def square(column, row, size, level=30):
    corners = (np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size + (column, row) - 0.5) * (2, 2.25)
    points = np.column_stack([corners, [4 * level] * 4]) + ORIGIN_MM
    return item(ContourGeometricType="CLOSED_PLANAR", ContourData=points.ravel().tolist())


def test_rtstruct_contours_have_sides_and_holes(folder, tmp_path):
    shapes = {
        "Lung_R": [square(20, 30, 10), square(23, 33, 2)], "LeftLung": [square(100, 40, 5)],
        "Lungs-GTV": [square(0, 0, 90)], "GTV 1": [square(50, 50, 3)],
    }  # fmt: skip
    path, scan = save_rtstruct(tmp_path / "rs.dcm", shapes), read_scan(folder)
    expected = np.zeros(scan.volume.hu.shape)
    expected[30, 30:40, 20:30], expected[30, 33:35, 23:25], expected[30, 40:45, 100:105] = 1, 0, 2
    assert np.array_equal(MaskFile(path).read(scan).labels, expected)
    assert MaskFile(path).read(scan, "lesion").labels.sum() == 9
    assert MaskFile(path, "lungs-gtv").read(scan).labels.sum() == 8100
    with pytest.raises(PathlungError, match="Lung_R, LeftLung"):
        MaskFile(path, "Heart").read(scan)


OTHERS = [
    "A_Pulmonary_L", "A_Pulmonary_R", "V_Pulmonary", "Valve_Pulmonic", "Globe_L", "Globe_R",
    "Lobe_Frontal_L", "Lobe_Frontal_R", "Lungs-GTV", "Lungs-PTV", "Lung~_L", "zLung_opt",
    "Musc_Masseter_L", "Liver-GTV", "GTV+5", "PTV_lung", "Lung_L_PRV",
]  # fmt: skip
LOBES = ["Lung_LUL", "Lung_LLL", "Lung_RUL", "Lung_RML", "Lung_RLL"]


@pytest.mark.parametrize(
    ("kind", "wanted", "beside"),
    [
        ("lung", ["Lungs"], ["GTV_lung", "Lung_R", "Lung_RUL"]),
        ("lung", ["Lung_L", "Lung_R"], ["Lungs", "Lung tumor"]),
        ("lung", ["LT LUNG", "RT_Lung"], []),
        ("lung", ["Total Lung"], []),
        ("lung", ["Poumon G", "Poumon D"], []),
        ("lung", LOBES, ["Lungs"]),
        ("lesion", ["GTV_lung", "GTVp1", "Lung tumor"], ["Lungs"]),
        ("effusion", ["Pleural effusion"], ["Pericardial effusion"]),
    ],
)
def test_structures_are_picked_by_whole_names(kind, wanted, beside):
    names = dict(enumerate([*OTHERS, *beside, *wanted]))
    assert list(choose_structures(names, [], None, kind).values()) == wanted


@pytest.mark.parametrize(
    ("left", "tags", "cause"),
    [
        ([], {}, "Lung_L has no contours"),
        (None, {"PatientID": "Other"}, "another patient"),
        (None, {"FrameOfReferenceUID": "1.7"}, "frame of reference"),
    ],
)
def test_what_is_no_reference_for_this_scan_is_refused(folder, left, tags, cause, tmp_path):
    shapes = {
        "Lung_R": [square(20, 30, 10)],
        "Lung_L": [square(100, 40, 5)] if left is None else left,
    }
    with pytest.raises(PathlungError, match=cause):
        MaskFile(save_rtstruct(tmp_path / "rs.dcm", shapes, **tags)).read(read_scan(folder))


def test_an_rtstruct_decides_its_series_and_fits_no_other(phantom, folder, tmp_path):
    save_slices(
        folder,
        make_slices(phantom.hu[::2], (8, 2.25, 2), SeriesInstanceUID="1.5", SeriesNumber=3),
        name="b{}",
    )
    shapes = {"Lungs": [square(20, 30, 10, level) for level in range(20, 40, 2)]}
    mask = MaskFile(save_rtstruct(tmp_path / "rs.dcm", shapes, series="1.5"))
    scan = Request.of(Case("a", folder, observers={"observer1": mask})).read()
    assert len(scan.volume.hu) == 40 and mask.read(scan).structures == "Lungs"
    with pytest.raises(PathlungError, match="thicker series"):
        mask.read(read_scan(folder))


@pytest.fixture
def read(ct, phantom, tmp_path):
    scan = read_scan(ct)

    def read(voxels, suffix=""):
        path = (
            voxels
            if not isinstance(voxels, np.ndarray)
            else save_nifti(tmp_path / "m.nii", voxels, phantom.spacing_mm)
        )
        return Reference.of(MaskFile.parse(f"{path}{suffix}").read(scan))

    return read


@pytest.mark.parametrize("axis", [0, 1])
def test_255_is_not_drawn_only_where_it_fills_whole_slices(read, phantom, axis):
    labels = phantom.labels.copy()
    np.moveaxis(labels, axis, 0)[:50] = 255
    found = read(labels)
    assert np.array_equal(found.drawn, labels != 255) and np.array_equal(found.sides, labels % 255)
    labels = phantom.labels.copy()
    labels[40, :9] = 255
    with pytest.raises(PathlungError, match="255 must fill"):
        read(labels)


@pytest.mark.parametrize("numbers", [(255, 255), (128, 255), (1000, 65535)])
def test_high_labels_are_lung(read, phantom, numbers):
    found = read(np.array([0, *numbers], np.uint16)[phantom.labels])
    assert found.drawn is None and np.array_equal(found.lung, phantom.labels > 0)


@pytest.mark.parametrize("sigma", [0.3, 1])
def test_grey_edges_are_cut_at_half_height(read, phantom, sigma):
    grey = ndimage.gaussian_filter((phantom.labels > 0) * 255.0, sigma).round().astype(np.uint8)
    assert dice(read(grey).lung, phantom.labels > 0) > 0.985


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda hu: hu, "as a CT does"),
        (lambda hu: (hu + 1024).astype(np.uint16), "is a CT"),
        (lambda hu: (hu / 8 + 128).astype(np.uint8), "is a CT|litres"),
        (lambda hu: hu > -500, "litres"),
    ],
)
def test_a_ct_or_a_body_is_no_lung_mask(read, phantom, change, cause):
    with pytest.raises(PathlungError, match=cause):
        read(change(phantom.hu))


def test_labels_that_a_scale_factor_left_beside_whole_numbers(read, phantom, tmp_path):
    image = nifti(np.array([0, 20, 10], np.float32)[phantom.labels], phantom.spacing_mm)
    image.set_data_dtype(np.uint8)
    image.to_filename(tmp_path / "scaled.nii")
    assert 10 not in np.unique(nib.load(tmp_path / "scaled.nii").get_fdata())
    assert np.array_equal(read(tmp_path / "scaled.nii").sides, phantom.labels)


def test_a_mask_cropped_on_the_scans_lattice(read, clean, ct, tmp_path):
    mask = sitk.GetImageFromArray(clean.labels)
    mask.CopyInformation(sitk.ReadImage(ct))
    sitk.WriteImage(sitk.DICOMOrient(mask[clean.box()[::-1]], "RAS"), tmp_path / "m.nrrd")
    assert np.array_equal(read(tmp_path / "m.nrrd").sides, clean.labels)


@pytest.mark.parametrize(
    "numbers", [(1, 2, 3, 4, 5), (10, 11, 20, 21, 22), (10, 11, 12, 13, 14), (13, 14, 15, 16, 17)]
)
def test_lobes_are_read_in_other_tools_numbers(read, clean, numbers):
    found = read(np.array([0, *numbers], np.uint8)[clean.lobes])
    assert np.array_equal(found.lobes, clean.lobes)
    assert np.array_equal(found.sides, clean.labels * (clean.lobes > 0))


def test_labels_can_be_picked_from_a_map_of_many_organs(read, phantom):
    organs = np.where(
        phantom.labels > 0, 30, np.indices(phantom.hu.shape)[0] // 3 * (phantom.hu > 20)
    ).astype(np.uint8)
    with pytest.raises(PathlungError, match="many organs"):
        read(organs)
    assert np.array_equal(read(organs, "#30").lung, phantom.labels > 0)


def test_a_seg_nrrd_has_names_and_colours_and_reads_back_by_name(read, ct, tmp_path):
    from pathlung import segment

    result, path = segment(ct), tmp_path / "m.seg.nrrd"
    result.save(path, labels="lola11")
    image = sitk.ReadImage(path)
    fields = [image.GetMetaData(f"Segment1_{name}") for name in ("Name", "LabelValue", "Color")]
    assert fields == ["Left lung", "10", "0.9412 0.8941 0.2588"]
    # Slicer numbers segments anew, and puts them on layers.
    layers = sitk.GetImageFromArray(
        np.stack([result.labels == 1, result.labels == 2], -1).view(np.uint8), True
    )
    layers.CopyInformation(image)
    for n, name in enumerate(("Right lung", "Left lung")):
        for field, value in (("Name", name), ("LabelValue", 1), ("Layer", n)):
            layers.SetMetaData(f"Segment{n}_{field}", str(value))
    assert np.array_equal(read(path).sides, result.labels)
    sitk.WriteImage(layers, path)
    assert np.array_equal(read(path).sides, result.labels)
