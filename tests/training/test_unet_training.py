import signal
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from support import COMMAND, dice, refuse, require, save_nifti, succeed, write_csv

import pathlung
from pathlung import load_model, segment
from pathlung.compute.threads import use_threads
from pathlung.imaging.filters import resample
from pathlung.training.hosts import make_host
from pathlung.training.unet.slices import write_slices
from pathlung.unet.model import parse


@pytest.fixture
def torch():
    require(find_spec("torch") and find_spec("onnx"), "the train-unet extra")
    return __import__("torch")


def test_a_tiny_network_learns_after_an_interruption(torch, manifest, ct, phantom, tmp_path):
    arguments = ["train", "--method", "unet", manifest, tmp_path / "m.onnx", "--threads", "1"]
    arguments += ["--simulated", "2", "--steps", "60"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        first = next(line for line in process.stderr if line.startswith("step "))
        process.send_signal(signal.SIGTERM)
        assert "interrupted" in process.stderr.read()
    assert process.returncode == 130 and not (tmp_path / "m.onnx").exists()
    progress = succeed(*arguments).stderr
    assert "resuming after step" in progress
    losses = [float(text.split("loss ")[-1].split(",")[0]) for text in (first, progress)]
    assert losses[1] < 0.7 * losses[0]
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    result = segment(ct, model=tmp_path / "m.onnx")
    chest, truth = result.analysis.stages.chest, (phantom.labels > 0).astype(np.int16)
    own = load_model(tmp_path / "m.onnx").predict(chest.hu).probability
    assert (
        dice(own > 0.5, resample(truth, result.analysis.scan.volume.edges_mm, chest.edges_mm) > 0.5)
        > 0.85
    )
    assert dice(result.labels > 0, truth > 0) > 0.85


def test_a_resumed_run_is_the_same_run_and_the_export_agrees(
    torch, clean, phantom, tmp_path, monkeypatch
):
    from pathlung.training.networks import loop
    from pathlung.training.unet.run import export, train_unet
    from pathlung.unet.recipe import Recipe

    def stop_halfway(message):
        if message.startswith("step 2 "):
            raise KeyboardInterrupt

    def train(folder, report):
        with use_threads(1):
            files = [tmp_path / "real.npy"]
            return train_unet(files, tmp_path / folder, 4, report, Recipe(texture=False))

    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 2)
    chest = clean.analysis.stages.chest
    write_slices(
        make_host(clean.analysis.scan.volume, phantom.labels, phantom.lesion * False, None),
        True,
        tmp_path,
        0,
        0,
    )
    with pytest.raises(KeyboardInterrupt):
        train("cut", stop_halfway)
    trained = train("cut", print)
    content = export(trained)
    assert content == export(train("whole", print))
    inputs = np.stack([chest.hu[40:42, :48, :80], chest.aerated[40:42, :48, :80]], axis=1)
    expected = trained.network(torch.from_numpy(inputs)).softmax(1)[:, 1].detach().numpy()
    found = parse(content, "m").session.run(None, {"slices": inputs})[0]
    assert expected.std() > 1e-3 and found == pytest.approx(expected, abs=1e-5)


def test_the_loss_is_weighted_softmax_cross_entropy(torch):
    from pathlung.training.unet.loop import weighted_loss

    def cost(y, x, hu=-800, trust=1):
        """What one wrong pixel costs, where the left half is lung."""
        batch = torch.zeros(1, 4, 9, 12)
        batch[0, 0], batch[0, 2, :, :6], batch[0, 3] = hu, 1, trust
        scores = torch.stack([1 - batch[:, 2], batch[:, 2]], 1) * 50
        scores[0, :, y, x] = 0
        return float(weighted_loss(scores, batch)) * 9 * 12

    assert cost(4, 2) == cost(4, 9, hu=40) == pytest.approx(np.log(2))
    assert cost(4, 2, hu=40) > 2 * cost(4, 2) and cost(4, 5) > 2 * cost(4, 2)
    assert cost(4, 2, trust=0) == 0


def test_wrong_tables_and_names_are_refused(manifest, ct, tmp_path):
    rois = write_csv(tmp_path / "r.csv", ("image", "x", "y", "z", "label"), (ct, 1, 1, 1, 1))
    assert "trains from masks" in refuse("train", rois, tmp_path / "m.onnx")
    assert ".onnx" in refuse("train", manifest, tmp_path / "m.npz", "--method", "unet")
    assert list(tmp_path.iterdir()) == [rois]


def test_without_pytorch_the_message_names_the_extra(manifest, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from pathlung.cli import main; main()"
    command = [sys.executable, "-c", code, "train", manifest, tmp_path / "m.onnx"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "`train-unet` extra" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_3d_network_runs_as_it_was_trained(torch):
    """The kernels that fold and unfold blocks, and the export by slices, against PyTorch in 3D."""
    from pathlung.compute.networks import Layout, Network
    from pathlung.training.networks.export import export_volume_net
    from pathlung.training.networks.stream import cut
    from pathlung.training.networks.volume_net import Lesson, VolumeNet, as_tensors

    layout = Layout((2, 2, 2), ((0, -1.0, 2.0), (1, 0.0, 1.0)), ("a", "b"))
    network, images = (
        VolumeNet(layout, (4, 6), (1, 1)).eval(),
        np.random.default_rng(0).normal(size=(2, 9, 14, 19)),
    )
    found = Network(export_volume_net(network)).scores(list(images), [3, 0])
    box = np.s_[-1:11, -1:15, 0:20]
    padded = np.stack(
        [cut(image, box, fill) for image, fill in zip(images, (3, 0), strict=True)],
        dtype=np.float32,
    )
    inputs = as_tensors(
        layout,
        [Lesson(padded, np.zeros((12, 16, 20), np.uint8), np.zeros((1, 2)), np.zeros((1, 2)))],
    )[0]
    scores = (
        network(inputs.permute(0, 4, 1, 2, 3))[0].detach().numpy().reshape(2, 2, 2, 2, 6, 8, 10)
    )
    expected = scores.transpose(3, 4, 0, 5, 1, 6, 2).reshape(2, 12, 16, 20)[:, 1:10, 1:15, :19]
    assert np.stack([found["a"], found["b"]]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("part", ["findings", "lobes", "fissures"])
def test_a_shared_network_trains_into_a_folder_that_stands_in_for_the_shipped(
    torch, part, manifest, ct, clean, tmp_path, monkeypatch
):
    if part == "lobes":
        manifest = write_csv(
            tmp_path / "l.csv",
            ["image"],
            [save_nifti(tmp_path / "l.nii", clean.lobes, (4, 2.25, 2))],
        )
    before, threads = clean.stats(lobes=True), torch.get_num_threads()
    pathlung.train(manifest, tmp_path / "models", method=part, steps=2)
    assert [path.name for path in tmp_path.glob("models*/*")] == [
        f"{part}.onnx"
    ] and torch.get_num_threads() == threads
    monkeypatch.setenv("PATHLUNG_MODELS", str(tmp_path / "models"))
    after = segment(ct).stats(lobes=True)
    assert (
        after["networks"] != before["networks"]
        and after["left_upper_lobe"] != before["left_upper_lobe"]
    )


def test_the_prior_learns_and_its_forest_follows(
    torch, manifest, ct, phantom, tmp_path, monkeypatch
):
    from pathlung.training import prior

    monkeypatch.setattr(prior, "CROPS", ((48, 64, 96),))
    outlines = write_csv(
        tmp_path / "o.csv",
        ("case", "part", "label", "z", "corners"),
        (1, 1, "unknown", 9, "1 1 9 1 9 9"),
    )
    pathlung.train(
        manifest, tmp_path / "models", method="prior", steps=50, simulated=2, outlines=outlines
    )
    assert {path.name for path in tmp_path.glob("models/*")} == {
        "posture.onnx",
        "fields.onnx",
        "forest.npz",
        "examples.npz",
    }
    monkeypatch.setenv("PATHLUNG_MODELS", str(tmp_path / "models"))
    # Fifty steps find the lungs roughly.
    assert dice(segment(ct, orientation="LPS").labels > 0, phantom.labels > 0) > 0.5
