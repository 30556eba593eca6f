import numpy as np
import pytest
from support import dice, load, read_csv, refuse, succeed, write_csv

from pathlung import load_model, segment
from pathlung.simulation import disease
from pathlung.training.examples import make_host


@pytest.fixture(scope="module")
def rois(manifest):
    succeed("sample", manifest, manifest.with_name("rois.csv"))
    return manifest.with_name("rois.csv")


def assert_works(model, ct, phantom, recall):
    lung = segment(ct, model=model).labels > 0
    assert dice(lung, phantom.labels > 0) > 0.93
    assert lung[phantom.lesion].mean() > recall


def test_sampled_rois_agree_with_the_masks(rois):
    masks = {f"ct{seed}.nii": load(rois.with_name(f"lung{seed}.nii")) for seed in (1, 2)}
    rows = read_csv(rois)
    assert list(rows[0]) == ["image", "x", "y", "z", "label"] and len(rows) == 1200
    for row in rows:
        inside = masks[row["image"]][int(row["z"]), int(row["y"]), int(row["x"])] > 0
        assert row["label"] == ("pathological" if inside else "normal")


def test_training_from_rois(rois, ct, phantom, tmp_path):
    text = succeed("train", rois, tmp_path / "m.npz").stdout
    assert "cross-validated by scan in 2 folds" in text and "feature importances" in text
    assert_works(tmp_path / "m.npz", ct, phantom, 0.7)


def test_the_paper_method_has_the_24_features_of_table_one(rois, tmp_path):
    succeed("train", rois, tmp_path / "m.npz", "--method", "paper")
    model = load_model(tmp_path / "m.npz")
    assert model.settings.method == "paper" and len(model.passes[0].names) == 24


def test_training_from_masks_resumes_and_repeats_itself(manifest, ct, phantom, tmp_path):
    options = ("--simulated", 6, "--work", tmp_path / "work")
    assert (
        "did not see the patient" in succeed("train", manifest, tmp_path / "a.npz", *options).stdout
    )
    made = {path: path.stat().st_mtime_ns for path in tmp_path.glob("work/*/*")}
    succeed("train", manifest, tmp_path / "b.npz", *options, "--threads", 1)
    assert {"real.npz", "simulated_0.npz"} <= {path.name for path in made}
    assert made == {path: path.stat().st_mtime_ns for path in made}
    first, second = (load_model(tmp_path / name).passes[-1] for name in ("a.npz", "b.npz"))
    assert np.array_equal(first.value, second.value)
    assert_works(tmp_path / "a.npz", ct, phantom, 0.8)


def test_a_bad_row_stops_training_with_no_model(ct, tmp_path):
    table = write_csv(
        tmp_path / "r.csv", ["image", "x", "y", "z", "label"], (ct, 1, 1, 1, 1), (ct, 1, 1, 999, 0)
    )
    assert "line 3" in refuse("train", table, tmp_path / "m.npz")
    assert not (tmp_path / "m.npz").exists()


@pytest.mark.parametrize("seed", range(6))
def test_simulated_disease_stays_in_the_lung_that_it_labels(clean, seed):
    from pathlung.imaging.morphology import dilate

    random = np.random.default_rng(seed)
    hu, lung, sides = make_host(clean.scan.volume, clean.stages.chest, None).reshaped(random)
    diseased, field = disease.add_disease(hu, lung, sides, random)
    changed = np.abs(diseased - hu) > 1
    assert changed.sum() > 500 and field[lung].all()
    assert not (changed & ~dilate(field, 2)).any()
