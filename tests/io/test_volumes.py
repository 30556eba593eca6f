"""Volume files as users bring them: each gives the clean mask, or a refusal with its cause."""

import gzip
import itertools
import shutil
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage
from support import dice, load, nifti, refuse, save_nifti, succeed

from pathlung import PathlungError, segment
from pathlung.io.formats import files_written, read_raster, read_scan
from pathlung.simulation.phantom import make_phantom

ORIENTATIONS = [
    np.column_stack([order, signs])
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def assert_overlays(mask, ct):
    mask, ct = sitk.ReadImage(mask), sitk.ReadImage(ct)
    assert mask.GetSize() == ct.GetSize() and mask.GetPixelID() == sitk.sitkUInt8
    # The check that pyradiomics makes: it raises unless both lie in the same space.
    sitk.LabelStatisticsImageFilter().Execute(ct, mask)


def padded(hu, value):
    outside = ndimage.distance_transform_edt(~(hu > -500).any(axis=0)) > 3
    return np.where(outside & ~ndimage.binary_fill_holes((hu > -500).any(axis=0)), value, hu)


VALUES = {
    "padding -2048": lambda hu: padded(hu, -2048),
    "padding 0": lambda hu: padded(hu, 0),
    "padding -3024": lambda hu: padded(hu, -3024),
    "nan": lambda hu: padded(hu.astype(np.float32), np.nan),
    "float64": lambda hu: hu + 0.2,
    "int32": lambda hu: hu.astype(np.int32),
    "big-endian": lambda hu: hu.astype(">i2"),
}


@pytest.mark.parametrize("form", VALUES)
def test_other_stored_values_give_the_same_mask(chest, form, tmp_path):
    chest.assert_same(
        segment(save_nifti(tmp_path / "a.nii", VALUES[form](chest.hu), chest.spacing_mm)).labels
    )


@pytest.mark.parametrize("offset", [1000, 1024])
def test_values_without_rescale_are_shifted_by_what_air_shows_and_flagged(phantom, offset):
    stored = np.maximum(padded(phantom.hu, -3000) + offset, 0).astype(np.uint16)
    result = segment(stored, spacing=phantom.spacing_mm)
    tissue = phantom.hu > -900
    assert np.array_equal(result.ct[tissue], phantom.hu[tissue])
    assert set(result.flags) - {"uncertain"} == {"hu_guessed"}


def test_slope_and_intercept_are_applied(chest, tmp_path):
    image = nifti((chest.hu.astype(np.float32) + 1000) / 4, chest.spacing_mm)
    image.header.set_slope_inter(4, -1000)
    image.to_filename(tmp_path / "a.nii")
    assert load(tmp_path / "a.nii").min() < -900
    chest.assert_same(segment(tmp_path / "a.nii").labels)


def test_all_48_orientations_read_as_one_volume_and_restore(chest):
    from pathlung.io.memory import from_memory
    from pathlung.io.scan import Scan

    for orientation in ORIENTATIONS:
        image = nifti(chest.hu, chest.spacing_mm).as_reoriented(orientation)
        scan = Scan.of(from_memory(image)[0])
        assert np.array_equal(scan.volume.hu, chest.hu)
        assert scan.volume.spacing_mm == pytest.approx(chest.spacing_mm)
        assert np.array_equal(scan.to_source(scan.volume.hu).T, image.dataobj)
        indices = np.array([[3, 5, 7]])
        assert scan.volume.hu[*scan.points_from_source(indices)[0]] == image.dataobj[3, 5, 7]
        assert np.array_equal(scan.points_to_source(scan.points_from_source(indices)), indices)


@pytest.mark.parametrize("extension", [".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr", ".hdr"])
def test_every_format_goes_in_and_comes_out_on_the_same_grid(chest, extension, tmp_path):
    orientation = ORIENTATIONS[sum(map(ord, extension)) % 48]
    nifti(chest.hu, chest.spacing_mm).as_reoriented(orientation).to_filename(tmp_path / "first.nii")
    folder = tmp_path / "Lungenübersicht 肺"
    folder.mkdir()
    ct, mask = folder / f"c t{extension}", folder / f"mask{extension}"
    sitk.WriteImage(sitk.ReadImage(tmp_path / "first.nii"), ct)
    succeed("segment", ct, mask)
    assert_overlays(mask, ct)
    chest.assert_same(sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(mask), "LPS")))


def test_nifti2_and_a_trailing_axis(chest, tmp_path):
    image = nifti(chest.hu, chest.spacing_mm)
    nib.Nifti2Image(chest.hu.T[..., None], image.affine).to_filename(tmp_path / "a.nii.gz")
    segment(tmp_path / "a.nii.gz").save(tmp_path / "m.nii.gz")
    chest.assert_same(load(tmp_path / "m.nii.gz"))
    assert np.allclose(nib.load(tmp_path / "m.nii.gz").affine, image.affine)


def test_analyze_has_no_orientation_and_says_so(chest, tmp_path):
    affine = np.diag([*chest.spacing_mm[::-1], 1]) * (-1, 1, 1, 1)
    nib.AnalyzeImage(chest.hu.T[:, ::-1], affine).to_filename(tmp_path / "a.hdr")
    result = segment(tmp_path / "a.img")
    assert "orientation_unknown" in result.flags
    result.save(tmp_path / "m.hdr")
    chest.assert_same(load(tmp_path / "m.hdr")[:, ::-1])
    assert_overlays(tmp_path / "m.hdr", tmp_path / "a.hdr")
    assert "orientation_unknown" not in segment(tmp_path / "a.hdr", orientation="LAS").flags


@pytest.mark.parametrize("change", ["skew", "shift", "mirror", "metres"])
def test_odd_headers_are_copied_so_that_every_reader_overlays(chest, change, tmp_path):
    image = nifti(chest.hu, chest.spacing_mm)
    image.header["descrip"] = b"Secret^Patient"
    other = image.affine.copy()
    if change == "skew":
        other[1, 2] += 0.01
        image.set_sform(other, 1)
    elif change == "metres":
        image = nib.Nifti1Image(chest.hu.T, np.diag([1e-3, 1e-3, 1e-3, 1]) @ other)
        image.header.set_xyzt_units("meter")
    else:
        other[0] = other[0] + (0, 0, 0, 30) if change == "shift" else -other[0]
        image.set_qform(other, 1, update_affine=False)
    ct, mask = tmp_path / "a.nii", tmp_path / "m.nii"
    image.to_filename(ct)
    result = segment(ct)
    result.save(mask)
    chest.assert_same(load(mask))
    assert np.array_equal(nib.load(mask).affine, nib.load(ct).affine)
    assert_overlays(mask, ct)
    assert ("orientation_unknown" in result.flags) == (change == "mirror")
    assert b"Secret" not in mask.read_bytes()


def test_orientation_overrides_the_header(ct, clean, tmp_path):
    save_nifti(tmp_path / "a.nii", load(ct)[:, :, ::-1], (4, 2.25, 2))
    succeed("segment", tmp_path / "a.nii", tmp_path / "m.nii", "--orientation", "rps")
    assert np.array_equal(load(tmp_path / "m.nii")[:, :, ::-1], clean.labels)
    assert "not one letter each" in refuse(
        "segment", ct, tmp_path / "n.nii", "--orientation", "LRS"
    )


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_slices_get_a_mask(chest, count):
    part = slice(len(chest.hu) * 2 // 3, len(chest.hu) * 2 // 3 + count)
    result = segment(chest.hu[part], spacing=chest.spacing_mm)
    for side in (1, 2):
        assert dice(result.labels == side, chest.labels[part] == side) > 0.92
    assert "cut_off" in result.flags


def test_slices_12_mm_apart(chest):
    step = round(12 / chest.spacing_mm[0])
    labels = segment(chest.hu[::step], spacing=np.multiply(chest.spacing_mm, (step, 1, 1))).labels
    assert dice(labels > 0, chest.labels[::step] > 0) > 0.95


@pytest.mark.parametrize("seed", range(8))
def test_any_orientation_spacing_and_crop(seed):
    random = np.random.default_rng(seed)
    phantom = make_phantom(
        (random.uniform(2, 8), *random.uniform(1.6, 3.2, 2)), diseased=False, seed=seed
    )
    box = tuple(
        slice(random.integers(n // 4), n - random.integers(n // 4)) for n in phantom.hu.shape
    )
    orientation = ORIENTATIONS[random.integers(48)]
    image, truth = (
        nifti(a[box], phantom.spacing_mm).as_reoriented(orientation)
        for a in (phantom.hu, phantom.labels)
    )
    labels = segment(image).labels
    for side in (1, 2):
        assert dice(labels == side, np.asarray(truth.dataobj) == side) > 0.9


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda hu: np.clip(hu / 5 + 200, 0, 255).astype(np.uint8), "8-bit"),
        (lambda hu: (hu + 1024) / 4096, "normalised"),
        (lambda hu: np.clip(hu + 1000, 0, None) * 0.4, "MR, PET"),
        (lambda hu: np.clip(hu + 1000, 0, None) * 11.0, "MR, PET"),
        (lambda hu: np.clip(hu, -160, 240), "windowed"),
        (lambda hu: hu * 0 - 1000, "no lungs"),
        (lambda hu: np.repeat(hu[8:9], 40, axis=0), "no aerated lung"),
        (lambda hu: np.stack([hu, hu]), r"4D.*slicer"),
    ],
)
def test_what_is_no_chest_ct_is_refused_with_its_cause(phantom, change, cause, tmp_path):
    with pytest.raises(PathlungError, match=f"bad.nii.*{cause}"):
        segment(save_nifti(tmp_path / "bad.nii", change(phantom.hu), phantom.spacing_mm))


def test_the_command_refuses_in_one_line_and_writes_nothing(ct, tmp_path):
    Image.new("L", (9, 9)).save(tmp_path / "ct.png")
    (tmp_path / "cut.nii.gz").write_bytes(ct.read_bytes()[:50000])
    (tmp_path / "text.txt").write_text("hello")
    sitk.WriteImage(sitk.ReadImage(ct), tmp_path / "cut.mha")
    (tmp_path / "cut.mha").write_bytes((tmp_path / "cut.mha").read_bytes()[:500000])
    causes = {
        "ct.png": "picture",
        "cut.nii.gz": "truncated",
        "cut.mha": "truncated",
        "text.txt": "not NIfTI",
        "none.nii": "no such file",
    }
    for name, cause in causes.items():
        message = refuse(
            "segment", tmp_path / name, tmp_path / "out.nii.gz", "--stages", tmp_path / "out"
        )
        assert name in message and cause in message and message.count("\n") == 1
    assert "damaged" in refuse(
        "segment", ct, tmp_path / "out.nii.gz", "--model", tmp_path / "text.txt"
    )
    assert not list(tmp_path.glob("*out*"))


def test_a_gzip_twin_and_several_members_are_read_right(ct, phantom, tmp_path):
    raw = gzip.decompress(ct.read_bytes())
    (tmp_path / "x.nii.gz").write_bytes(gzip.compress(raw[:9999], 1) + gzip.compress(raw[9999:], 1))
    save_nifti(tmp_path / "x.nii", phantom.hu * 0, phantom.spacing_mm)
    assert np.array_equal(read_scan(tmp_path / "x.nii.gz").volume.hu, phantom.hu)


@pytest.mark.parametrize("extension", [".nii.gz", ".mha", ".nrrd"])
def test_damaged_compressed_bytes_never_give_other_voxels(phantom, extension, tmp_path):
    path, voxels = tmp_path / f"a{extension}", phantom.hu[40:44]
    sitk.WriteImage(sitk.GetImageFromArray(voxels), path, useCompression=True)
    content, random = path.read_bytes(), np.random.default_rng(0)
    for position in (*random.integers(600, len(content), 30), len(content) - 3):
        for rest in (b"", bytes([content[position] ^ 16]) + content[position + 1 :]):
            path.write_bytes(content[:position] + rest)
            try:
                assert np.array_equal(read_raster(path).voxels, voxels)
            except PathlungError as error:
                assert path.name in str(error)


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_header_ends_in_a_mask_or_a_clear_error(tmp_path):
    phantom = make_phantom((10, 6, 6))
    path = save_nifti(tmp_path / "a.nii", phantom.hu, phantom.spacing_mm)
    content, random, outcomes = path.read_bytes(), np.random.default_rng(0), set()
    for position in random.choice(
        [*range(4), *range(40, 56), *range(70, 124), *range(252, 328)], 40
    ):
        path.write_bytes(content[:position] + random.bytes(1) + content[position + 1 :])
        try:
            outcomes.add(segment(path).labels.any())
        except PathlungError as error:
            outcomes.add("a.nii" in str(error) and "refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((30000,) * 3, "limit"), ((2000,) * 3, "truncated"), ((9,) * 3, "far more data")],
)
def test_absurd_sizes_and_bombs_are_refused_before_allocating(shape, cause, tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_zooms((0.1,) * 3)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(2**22)))
    with pytest.raises(PathlungError, match=cause):
        segment(tmp_path / "a.nii.gz")


def test_info_describes_a_volume(ct, tmp_path):
    text = succeed("info", shutil.copy(ct, tmp_path)).stdout
    assert "185x120x80 voxels of 2 x 2.25 x 4 mm" in text
    assert "orientation: LPS" in text and "HU range: -1024" in text


@pytest.mark.parametrize("factors", [(13, 2, 2), (1, 9, 6)], ids=["1040 slices", "1080x1110"])
def test_large_scans_need_little_memory_beyond_their_voxels(phantom, factors):
    hu, expected = phantom.hu, phantom.labels
    for axis, factor in enumerate(factors):
        hu, expected = hu.repeat(factor, axis), expected.repeat(factor, axis)
    tracemalloc.start()
    labels = segment(hu, spacing=np.divide(phantom.spacing_mm, factors)).labels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < hu.nbytes + 2 * labels.nbytes + 300e6
    assert dice(labels > 0, expected > 0) > 0.97


def written_by_hand(path, phantom, *fields):
    sizes = " ".join(map(str, phantom.hu.shape[::-1]))
    if path.suffix == ".nrrd":
        lines = [
            "NRRD0004",
            "type: short",
            "dimension: 3",
            f"sizes: {sizes}",
            *fields,
            "endian: little",
            "encoding: raw",
            "",
        ]
    else:
        lines = [
            "ObjectType = Image",
            "NDims = 3",
            f"DimSize = {sizes}",
            *fields,
            "ElementType = MET_SHORT",
            "ElementDataFile = LOCAL",
        ]
    path.write_bytes("\n".join([*lines, ""]).encode() + phantom.hu.astype("<i2").tobytes())
    return path


LPS = "space: left-posterior-superior"


@pytest.mark.parametrize(
    ("name", "fields", "flags"),
    [
        ("a.nrrd", ["spacings: 2 2.25 4"], {"orientation_unknown"}),
        ("a.nrrd", ["spacings: 0.2 0.225 0.4", 'units: "cm" "cm" "cm"'], {"orientation_unknown"}),
        (
            "a.nrrd",
            ["space dimension: 3", "space directions: (2,0,0) (0,2.25,0) (0,0,4)"],
            {"orientation_unknown"},
        ),
        (
            "a.nrrd",
            [
                LPS,
                "space directions: (0.002,0,0) (0,0.00225,0) (0,0,0.004)",
                'space units: "m" "m" "m"',
            ],
            set(),
        ),
        ("a.mha", ["ElementSpacing = 2 2.25 4"], {"orientation_unknown"}),
        ("a.mha", ["ElementSpacing = 2 2.25 4", "AnatomicalOrientation = RAI"], set()),
        (
            "a.mha",
            [
                "ElementSpacing = 0.2 0.225 0.4",
                "TransformMatrix = 1 0 0 0 1 0 0 0 1",
                "DistanceUnits = cm",
            ],
            set(),
        ),
        ("a.mha", [], {"orientation_unknown", "spacing_doubtful"}),
        ("a.nrrd", [], {"orientation_unknown", "spacing_doubtful"}),
    ],
)
def test_headers_that_leave_geometry_out_or_use_other_units(phantom, name, fields, flags, tmp_path):
    scan = read_scan(written_by_hand(tmp_path / name, phantom, *fields))
    assert {notice.flag for notice in scan.notices} == flags
    assert np.array_equal(scan.volume.hu, phantom.hu)
    assert scan.volume.spacing_mm == pytest.approx(phantom.spacing_mm if fields else (1, 1, 1))


def test_a_sheared_nrrd_keeps_its_shear(phantom, tmp_path):
    ct = written_by_hand(
        tmp_path / "a.nrrd", phantom, LPS, "space directions: (2,0,0) (0,2.25,0) (0,1,4)"
    )
    segment(ct).save(tmp_path / "m.nrrd")
    assert_overlays(tmp_path / "m.nrrd", ct)


@pytest.mark.parametrize("qform", [0, 1])
def test_an_sform_whose_scale_is_contradicted_is_flagged_and_outvoted(phantom, qform, tmp_path):
    image = nifti(phantom.hu, phantom.spacing_mm)
    image.header["srow_z"][2] *= 0.8
    image.header["qform_code"] = qform
    nib.Nifti1Image(image.dataobj, None, image.header).to_filename(tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    assert [notice.flag for notice in scan.notices] == ["spacing_doubtful"]
    assert scan.volume.spacing_mm[0] == pytest.approx(4 if qform else 3.2)


def test_a_scanners_matrix_at_exactly_one_millimetre_is_flagged(phantom, tmp_path):
    hu = np.pad(phantom.hu[40:44].repeat(3, 1).repeat(2, 2), ((0, 0), (76, 76), (71, 71)), "edge")
    for step, flags in ((1, ["spacing_doubtful"]), (0.98, [])):
        assert [
            n.flag for n in read_scan(save_nifti(tmp_path / "a.nii", hu, (1, step, step))).notices
        ] == flags


def test_a_bad_qform_beside_a_good_sform_does_no_harm(phantom, clean, tmp_path):
    image = nifti(phantom.hu, phantom.spacing_mm)
    image.header["quatern_b"] = image.header["quatern_c"] = 0.9
    nib.Nifti1Image(image.dataobj, None, image.header).to_filename(tmp_path / "a.nii")
    result = segment(tmp_path / "a.nii")
    result.save(tmp_path / "m.nii")
    assert set(result.flags) <= set(clean.flags)
    assert np.array_equal(load(tmp_path / "m.nii"), clean.labels)
    assert np.array_equal(result.to_nibabel().affine, image.affine)


@pytest.mark.parametrize("name", ["O.MHA", "50%.mhd", "50%d.nhdr", "O.NRRD", "O.HDR", "O.NII.GZ"])
def test_outputs_may_have_any_name(clean, name, tmp_path):
    clean.save(tmp_path / name)
    assert np.array_equal(read_raster(tmp_path / name).voxels, clean.labels)
    assert set(tmp_path.iterdir()) == set(files_written(tmp_path / name))
