"""The U-Net method in use. Its training is in test_unet_training.py."""

import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import radiomics_oracle
from scipy import ndimage, signal
from support import dice, load, read_csv, refuse, require, succeed, write_csv

from pathlung import PathlungError, load_model, segment
from pathlung.compute.onnx_file import sealed
from pathlung.methods import shipped_model
from pathlung.stages.texture import DIRECTIONS, TextureSettings, grey_levels
from pathlung.unet.first_mask import STRIDE, TEXTURE, texture_features
from pathlung.unet.haralick import haralick
from pathlung.unet.wiener import wiener

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "models/unet.onnx"


def slow_haralick(levels, dy, dx):
    """The formulas of Haralick, Shanmugam and Dinstein (1973), on the whole matrix."""
    p = np.zeros((17, 17))
    for y, x in np.ndindex(levels.shape):
        if y + dy < len(levels) and 0 <= x + dx < len(levels):
            p[levels[y, x], levels[y + dy, x + dx]] += 1
    p = (p + p.T) / (2 * p.sum())
    i, j = np.indices(p.shape)
    margin = p.sum(axis=0)
    sums, gaps = (np.bincount(k.ravel(), p.ravel()) for k in (i + j, abs(i - j)))

    def entropy(shares):
        return -(shares[shares > 0] * np.log2(shares[shares > 0])).sum()

    def mean(shares):
        return shares @ np.arange(len(shares))

    def variance(shares):
        return shares @ (np.arange(len(shares)) - mean(shares)) ** 2

    used = np.flatnonzero(margin)
    correlation, first, second, maximal = 1, 0, 0, 1
    if len(used) > 1:
        correlation = ((i * j * p).sum() - mean(margin) ** 2) / variance(margin)
        independent = np.outer(margin, margin)
        first = (entropy(p) + (p[p > 0] * np.log2(independent[p > 0])).sum()) / entropy(margin)
        second = np.sqrt(max(1 - np.exp(-2 * (entropy(independent) - entropy(p))), 0))
        rows = p[np.ix_(used, used)] / margin[used, None]
        maximal = np.sqrt(np.sort(abs(np.linalg.eigvals(rows @ rows)))[-2])
    return [
        (p**2).sum(), (p * (i - j) ** 2).sum(), correlation, variance(margin),
        (p / (1 + (i - j) ** 2)).sum(), mean(sums), variance(sums), entropy(sums), entropy(p),
        variance(gaps), entropy(gaps), first, second, maximal,
    ]  # fmt: skip


@pytest.mark.parametrize("settings", [TEXTURE, TextureSettings()])
def test_haralick_features_follow_their_formulas(settings):
    size, offset = settings.window, settings.glcm_offset
    patches = radiomics_oracle.some_patches(60, seed=2)[:, :size, :size]
    expected = [
        [slow_haralick(levels, dy * offset, dx * offset) for dy, dx in DIRECTIONS]
        for levels in grey_levels(patches, 16, settings)
    ]
    assert haralick(patches, settings) == pytest.approx(np.array(expected), rel=1e-5, abs=3e-4)


def test_haralick_features_equal_pyradiomics():
    require(find_spec("radiomics"), "pyradiomics")
    patches = radiomics_oracle.some_patches(30, seed=3)
    expected = [radiomics_oracle.describe(p, radiomics_oracle.HARALICK, "", "") for p in patches]
    found = haralick(patches, TextureSettings()).mean(axis=1)
    # The two differ on what a flat window's last feature is.
    varied = haralick(patches, TextureSettings())[..., 3].min(axis=1) > 0
    assert varied.sum() > 15
    assert found[varied] == pytest.approx(np.array(expected)[varied], rel=1e-5, abs=3e-4)


def test_the_wiener_filter_equals_scipy_and_spares_edges():
    truth = np.where(np.arange(60) < 30, -850.0, 40.0) * np.ones((50, 1))
    noisy = truth + np.random.default_rng(0).normal(0, 30, truth.shape)
    mean = ndimage.uniform_filter(noisy, 3)
    noise = np.quantile(ndimage.generic_filter(noisy, np.var, 3)[abs(mean) < 200], 0.25)
    found = wiener(noisy[None])[0]
    assert found[1:-1, 1:-1] == pytest.approx(signal.wiener(noisy, 3, noise)[1:-1, 1:-1], abs=1e-3)
    assert (found - truth).std() < 0.65 * 30
    assert abs(found - truth)[:, 29:31].mean() < 30


def test_the_first_mask_passes_through_its_samples(clean):
    first_mask, hu = shipped_model("unet").first_mask, clean.analysis.stages.chest.hu[40:42]
    points = np.indices(hu.shape)[:, :, ::STRIDE, ::STRIDE].reshape(3, -1).T
    expected = first_mask.predict(texture_features(hu, points))
    assert first_mask.draw(hu)[*points.T] == pytest.approx(expected, abs=1e-5)


class Eroding:
    """A network that takes a pixel off the mask, down to a core."""

    def __init__(self, core):
        self.core = core

    def run(self, _, feed):
        mask = feed["slices"][0, 1] > 0.5
        return [(ndimage.binary_erosion(mask) | self.core)[None].astype(np.float32)]


@pytest.mark.parametrize(("rim", "most", "passes"), [(0, 9, 2), (3, 9, 4), (3, 3, 3)])
def test_passes_end_when_the_contour_rests_or_at_the_bound(rim, most, passes):
    core = np.zeros((16, 16), bool)
    core[6:10, 6:10] = True
    inputs = np.zeros((2, 16, 16), np.float32)
    inputs[1, 6 - rim : 10 + rim, 6 - rim : 10 + rim] = 1
    model = shipped_model("unet")
    settings = replace(model.settings, recipe=replace(model.settings.recipe, passes=most))
    assert replace(model, settings=settings, session=Eroding(core))._refine(inputs) == passes
    assert np.array_equal(inputs[1], core)


def test_the_network_takes_each_slice_on_its_own(clean):
    model, hu = shipped_model("unet"), clean.analysis.stages.chest.hu[20:80:10]
    assert np.array_equal(model.predict(hu).probability[2], model.predict(hu[2:3]).probability[0])


def test_the_command_and_the_api_agree(ct, phantom, tmp_path):
    options = ("--method", "unet", "--stages", tmp_path / "s", "--stats", tmp_path / "s.json")
    succeed("segment", ct, tmp_path / "m.nii.gz", *options)
    labels = load(tmp_path / "m.nii.gz")
    assert np.array_equal(labels, segment(ct, method="unet", threads=1).labels)
    assert min(dice(labels == side, phantom.labels == side) for side in (1, 2)) > 0.94
    names = {path.name for path in (tmp_path / "s").iterdir()}
    assert names == {
        "prior.nii.gz",
        "denoised.nii.gz",
        "first_mask.nii.gz",
        "added.nii.gz",
        "stages.png",
    }
    assert '"method": "unet"' in (tmp_path / "s.json").read_text()


def test_batch_and_evaluate_take_the_method(ct, tmp_path):
    table = write_csv(tmp_path / "c.csv", ("case", "image"), ("a", ct))
    succeed("batch", table, tmp_path / "b", "--method", "unet")
    assert read_csv(tmp_path / "b/summary.csv")[0]["model"].startswith("unet.onnx ")
    write_csv(table, ("case", "image", "observer1"), ("a", ct, tmp_path / "b/a.nii.gz"))
    succeed("evaluate", table, tmp_path / "e", "--method", "unet")
    assert float(read_csv(tmp_path / "e/cases.csv")[0]["dice"]) == 1


def test_segmenting_imports_no_pytorch(ct):
    code = "import sys, pathlung; pathlung.segment(sys.argv[1], method='unet'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, ct], text=True).split()
    assert "onnxruntime" in modules and not {"torch", "onnx", "sklearn"} & set(modules)


def test_a_damaged_or_foreign_model_is_refused(ct, tmp_path):
    content, path = SHIPPED.read_bytes(), tmp_path / "m.onnx"
    for at in np.random.default_rng(0).integers(len(content), size=20):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(PathlungError, match=r"m\.onnx: damaged"):
                load_model(path)
    path.write_bytes(sealed(content.replace(b'"format_version": 1', b'"format_version": 9')))
    with pytest.raises(PathlungError, match="upgrade pathlung"):
        load_model(path)
    path.write_bytes(sealed(bytes(range(200))))
    assert "not a pathlung model" in refuse("segment", ct, tmp_path / "m.nii", "--model", path)


def test_the_shipped_model_is_small_and_names_no_path():
    content = SHIPPED.read_bytes()
    assert len(content) < 10e6 and b"site-packages" not in content and b".py:" not in content
