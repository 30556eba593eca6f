"""What comes out for a chest, through the Python API and the command."""

import gc
import json
import multiprocessing
import os
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage
from support import dice, load, nifti, refuse, save_nifti, succeed

import pathlung
from pathlung.methods import shipped_model
from pathlung.simulation.phantom import make_phantom


def again(phantom, hu, **options):
    return pathlung.segment(hu, spacing=phantom.spacing_mm, **options)


def test_dense_disease_is_inside_and_sides_are_right(phantom, clean):
    for side in (1, 2):
        assert dice(clean.labels == side, phantom.labels == side) > 0.96
    assert (clean.labels[phantom.lesion] > 0).mean() > 0.85
    assert dice(clean.array("added") > 0, phantom.lesion) > 0.8
    assert clean.array("aerated")[phantom.lesion].astype(bool).mean() < 0.1
    assert np.array_equal(
        clean.labels > 0, (clean.array("aerated") > 0) ^ (clean.array("added") > 0)
    )


def test_a_healthy_chest_gets_no_flag_and_little_disease(phantom):
    result = again(phantom, make_phantom(phantom.spacing_mm, diseased=False).hu)
    assert result.warnings == []
    assert result.array("added").sum() < 0.03 * (result.labels > 0).sum()


def test_trachea_and_stomach_are_out_and_vessels_in(phantom, clean):
    far = ~ndimage.binary_dilation(phantom.labels > 0, iterations=2)
    # The last millimetres of a bronchus, where it enters the lung, may count: under 1 mL.
    assert np.count_nonzero(clean.labels[far & (phantom.hu < -900)]) < 55
    assert clean.array("airways").any()
    vessels = ndimage.binary_erosion(phantom.labels > 0, iterations=3) & (phantom.hu > -500)
    assert (clean.labels[vessels & ~phantom.lesion] > 0).mean() > 0.99


def test_stages_can_be_looked_at(phantom, clean):
    assert sorted(np.unique(phantom.labels[clean.array("seeds") > 0]))[-2:] == [1, 2]
    assert clean.array("hull")[phantom.labels > 0].mean() > 0.995
    assert not (clean.array("search_space") & clean.array("connectedness")).any()
    assert clean.array("strength")[clean.array("connectedness") > 0].min() >= 0.5
    assert np.median(clean.probability[phantom.lesion]) > 0.6


def test_the_paper_method_finds_aerated_lung(phantom):
    result = again(phantom, phantom.hu, method="paper")
    assert dice(result.labels > 0, (phantom.labels > 0) & ~phantom.lesion) > 0.92


@pytest.mark.parametrize("threads", [1, 3, 7])
def test_the_mask_does_not_depend_on_threads(phantom, clean, threads):
    assert np.array_equal(again(phantom, phantom.hu, threads=threads).labels, clean.labels)


def _count(path):
    return np.count_nonzero(pathlung.segment(path).labels)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_can_be_called_from_threads_and_forked_children(ct, clean):
    expected = [np.count_nonzero(clean.labels)] * 2
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(_count, [ct, ct])) == expected
    with multiprocessing.get_context("fork").Pool(2) as children:
        assert children.map_async(_count, [ct, ct]).get(120) == expected


@pytest.mark.parametrize("side", [1, 2])
def test_a_solid_lung_is_found_on_its_own_side_and_flagged(phantom, side):
    solid = ndimage.binary_dilation(phantom.labels == side) & (phantom.labels != 3 - side)
    noise = np.random.default_rng(0).normal(30, 14, phantom.hu.shape)
    result = again(phantom, np.where(solid & (phantom.hu < -110), noise, phantom.hu))
    assert "airless_side" in result.flags
    assert dice(result.labels == side, phantom.labels == side) > 0.75
    assert dice(result.labels == 3 - side, phantom.labels == 3 - side) > 0.93


def test_joined_lungs_part_along_their_junction(phantom):
    hu, truth = phantom.hu.copy(), phantom.labels.copy()
    front, junction = np.s_[42:56, 26:36], 99  # 13 mm to the left of the midline
    hu[*front, 75:112], hu[*front, junction] = -850, -650
    truth[*front, 75:junction], truth[*front, junction:112] = 1, 2
    labels = again(phantom, hu).labels
    assert (labels[44:54, 28:34, 80 : junction - 1] == 1).mean() > 0.85
    assert (labels[44:54, 28:34, junction + 2 : 108] == 2).all()


def test_basal_emphysema_is_not_bowel_gas(phantom):
    empty = (phantom.labels == 1) & (phantom.hu < -700)
    empty[38:] = False
    assert (again(phantom, np.where(empty, -985, phantom.hu)).labels[empty] == 1).mean() > 0.97


def test_air_in_the_pleura_is_inside(phantom):
    pleural = (phantom.labels == 1) & ~ndimage.binary_erosion(phantom.labels == 1, iterations=6)
    pleural[:, 55:] = False
    result = again(phantom, np.where(pleural, -1000, phantom.hu))
    assert (result.labels[pleural] == 1).mean() > 0.93


@pytest.mark.parametrize("leak", ["tracheostomy", "chest wall", "table", "metal", "colon"])
def test_nothing_leaks(phantom, clean, leak):
    hu = np.pad(phantom.hu, ((0, 0), (0, 20), (0, 0)), constant_values=-1000)
    if leak == "tracheostomy":
        hu[76:79, :62, 89:96] = -1000
    elif leak == "chest wall":
        hu[30:55, 45:75, 15:19] = -950
    elif leak == "table":
        hu[:, 114:134, 20:165], hu[:, 117:131, 23:162] = 200, -880
    elif leak == "metal":
        hu[50:56, 12:17, 115:130] = 20000
    else:  # a bubble under the left dome, joined to the lung through a blurred spot
        z, y, x = np.indices(hu.shape, sparse=True)
        hu[(4 * (z - 14)) ** 2 + (2.25 * (y - 62)) ** 2 + (2 * (x - 122)) ** 2 < 28**2] = -995
        hu[19:25, 58:66, 118:126] = np.minimum(hu[19:25, 58:66, 118:126], -600)
    labels = again(phantom, hu).labels
    near = ndimage.binary_dilation(
        np.pad(phantom.labels > 0, ((0, 0), (0, 20), (0, 0))), iterations=3
    )
    assert np.count_nonzero(labels[~near & (hu < -500)]) * 0.018 < 2  # mL
    assert dice(labels[:, :-20] > 0, clean.labels > 0) > 0.98


def test_images_come_back_as_they_went_in(phantom, clean, ct):
    theirs = sitk.ReadImage(ct)
    back = pathlung.segment(theirs).like_input()
    assert (back.GetOrigin(), back.GetSpacing()) == (theirs.GetOrigin(), theirs.GetSpacing())
    assert np.array_equal(sitk.GetArrayFromImage(back), clean.labels)

    image = nifti(phantom.hu, phantom.spacing_mm)
    result = pathlung.segment(image)
    assert np.array_equal(result.like_input().affine, image.affine)
    assert np.array_equal(result.like_input().dataobj, clean.labels.T)
    assert np.array_equal(result.labels, clean.labels.T)
    assert np.array_equal(
        pathlung.segment(phantom.hu.T, affine=image.affine).like_input(), clean.labels.T
    )


def test_the_callers_array_is_left_alone(phantom):
    hu = phantom.hu.copy()
    again(phantom, hu)
    assert hu.flags.writeable and np.array_equal(hu, phantom.hu)


def test_an_array_needs_geometry(phantom):
    with pytest.raises(pathlung.PathlungError, match="needs its geometry"):
        pathlung.segment(phantom.hu)


def test_a_result_shows_itself_in_a_notebook(clean):
    assert clean._repr_png_().startswith(b"\x89PNG")


def test_the_command_writes_every_output(ct, clean, tmp_path):
    options = "--pathology d.nii.gz --probability p.nrrd --stats s.json --picture p.png --stages st"
    succeed("segment", ct, "m.nii.gz", "--labels", "lola11", *options.split(), cwd=tmp_path)
    assert np.array_equal(load(tmp_path / "m.nii.gz"), np.array([0, 20, 10])[clean.labels])
    assert nib.load(tmp_path / "m.nii.gz").get_data_dtype() == np.uint8
    assert np.array_equal(load(tmp_path / "d.nii.gz"), clean.pathology)
    assert np.array_equal(
        sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "p.nrrd")), clean.probability
    )
    assert np.array_equal(load(tmp_path / "st/supervoxels.nii.gz"), clean.array("supervoxels"))
    stats = json.loads((tmp_path / "s.json").read_text())
    assert stats["left"]["volume_ml"] == pytest.approx((clean.labels == 2).sum() * 0.018)
    assert stats["version"] == pathlung.__version__ and stats["model"].startswith("forest.npz")
    picture = np.asarray(Image.open(tmp_path / "p.png"))[:300, :300]
    right, left = (
        np.nonzero((picture == c).all(axis=2))[1] for c in ((86, 180, 233), (240, 228, 66))
    )
    assert right.mean() < left.mean()
    assert (
        Image.open(tmp_path / "st/stages.png").height == 6 * Image.open(tmp_path / "p.png").height
    )


def test_the_demo_runs_again_but_spares_a_users_scan(tmp_path):
    for _ in range(2):
        succeed("demo", tmp_path)
    assert load(tmp_path / "mask.nii.gz").shape == load(tmp_path / "ct.nii.gz").shape
    (tmp_path / "ct.nii.gz").write_text("mine")
    assert "not demo's own" in refuse("demo", tmp_path)
    assert (tmp_path / "ct.nii.gz").read_text() == "mine"


@pytest.mark.parametrize("method", ["forest", "unet"])
@pytest.mark.parametrize("threads", [1, 3])
def test_memory_is_freed_without_the_garbage_collector(phantom, method, threads):
    again(phantom, phantom.hu, method=method)
    gc.disable()
    tracemalloc.start()
    try:
        again(phantom, phantom.hu, method=method, threads=threads)
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < 0.02 * peak


def test_a_result_shares_no_memory_with_the_caller(phantom, clean):
    hu = phantom.hu[::-1].copy()[::-1]
    result = again(phantom, hu)
    hu[:] = 0
    result.labels[:] = 200
    assert result.stats() == clean.stats() and np.array_equal(result.ct, phantom.hu)
    assert min(again(phantom, phantom.hu[:, ::-1, ::-1]).labels.strides) > 0


@pytest.mark.parametrize("options", [{}, {"model": shipped_model("unet")}], ids=["forest", "unet"])
def test_a_result_can_leave_its_process(folder, options):
    result = pathlung.segment(folder, **options)
    copy = pickle.loads(pickle.dumps(result))
    assert np.array_equal(copy.labels, result.labels) and copy.stats() == result.stats()


def test_kept_results_are_small_and_notice_a_changed_scan(phantom, tmp_path):
    path = save_nifti(tmp_path / "a.nii", phantom.hu, phantom.spacing_mm)
    tracemalloc.start()
    results = [pathlung.segment(path)]
    first = tracemalloc.get_traced_memory()[0]
    results += [pathlung.segment(path) for _ in range(3)]
    assert tracemalloc.get_traced_memory()[0] - first < 2e6 < first
    tracemalloc.stop()
    assert results[0].stats() == results[3].stats()
    save_nifti(path, phantom.hu + 1, phantom.spacing_mm)
    assert np.array_equal(results[1].labels, results[3].labels)
    with pytest.raises(pathlung.PathlungError, match="changed since"):
        results[1].picture()


def test_a_crop_holds_the_lungs_and_keeps_its_place(ct, phantom):
    for source in (ct, nib.load(ct)):
        result = pathlung.segment(source)
        assert np.count_nonzero(result.labels[result.box()]) == np.count_nonzero(result.labels)
        box, crop = result.box(9), result.crop(margin_mm=9)
        if source is ct:
            assert np.array_equal(sitk.GetArrayFromImage(crop), phantom.hu[box])
            assert sitk.ReadImage(ct).TransformPhysicalPointToIndex(crop.GetOrigin()) == tuple(
                b.start for b in box[::-1]
            )
        else:
            assert np.array_equal(crop.dataobj, phantom.hu.T[box])
            assert np.array_equal(crop.affine, source.slicer[box].affine)


@pytest.mark.parametrize("space", ["RAS", "LPS"])
def test_tensors_with_an_affine_bring_their_geometry(phantom, clean, space):
    """As TorchIO's images and MONAI's tensors do."""
    image = nifti(phantom.hu, phantom.spacing_mm).as_reoriented([[0, -1], [1, -1], [2, 1]])
    affine = np.diag([1, 1, 1, 1] if space == "RAS" else [-1, -1, 1, 1]) @ image.affine
    tensor = SimpleNamespace(
        affine=affine,
        meta={"space": space},
        numpy=lambda: np.array(image.dataobj, np.float32)[None],
    )
    result = pathlung.segment(tensor)
    assert set(result.flags) <= set(clean.flags)
    assert np.array_equal(result.labels[::-1, ::-1], clean.labels.T)
