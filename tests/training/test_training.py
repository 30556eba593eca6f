import json

import numpy as np
import pytest
from support import ORIGIN_MM, dice, load, read_csv, refuse, save_nifti, succeed, write_csv

import pathlung
from pathlung import load_model, segment
from pathlung.training.validation import conclusion


@pytest.fixture(scope="module")
def rois(manifest):
    succeed("sample", manifest, manifest.with_name("rois.csv"))
    return manifest.with_name("rois.csv")


def test_sampled_rois_agree_with_the_masks(rois):
    masks = {f"ct{seed}.nii": load(rois.with_name(f"lung{seed}.nii")) for seed in (1, 2)}
    rows = read_csv(rois)
    assert list(rows[0]) == ["image", "x", "y", "z", "label"] and len(rows) > 1000
    for row in rows:
        inside = masks[row["image"]][int(row["z"]), int(row["y"]), int(row["x"])] > 0
        assert row["label"] == ("pathological" if inside else "normal")


def test_the_paper_method_has_the_24_features_of_table_one(rois, tmp_path):
    succeed("train", rois, tmp_path / "m.npz", "--method", "paper")
    model = load_model(tmp_path / "m.npz")
    assert model.settings.method == "paper" and len(model.passes[0].names) == 24


def test_a_bad_row_stops_training_with_no_model(ct, tmp_path):
    table = write_csv(
        tmp_path / "r.csv", ["image", "x", "y", "z", "label"], (ct, 1, 1, 1, 1), (ct, 1, 1, 999, 0)
    )
    assert "line 3" in refuse("train", table, tmp_path / "m.npz")
    assert not (tmp_path / "m.npz").exists()


def test_a_sampled_table_does_no_harm_and_train_says_how_it_did(rois, ct, clean, tmp_path):
    text = succeed("train", rois, tmp_path / "m.npz").stdout
    assert "left its patient out" in text and "the shipped one" in text.splitlines()[-1]
    assert dice(segment(ct, model=tmp_path / "m.npz").labels > 0, clean.labels > 0) > 0.99


def test_a_few_clicks_are_put_right_and_the_rest_stays(ct, clean, phantom, tmp_path):
    """This user wants the mass on the right left out."""
    clicks = [(38, 58, 47), (36, 54, 45), (41, 62, 49)]
    listed = [
        {"label": "not lung", "position": (ORIGIN_MM + np.multiply(at, (2, 2.25, 4))).tolist()}
        for at in clicks
    ]
    (tmp_path / "p.mrk.json").write_text(json.dumps({"markups": [{"controlPoints": listed}]}))
    trained = pathlung.train(
        write_csv(tmp_path / "t.csv", ("image", "points"), (ct, "p.mrk.json")), tmp_path / "m.npz"
    )
    assert "not known" in trained.conclusion
    labels = segment(ct, model=tmp_path / "m.npz").labels
    assert all(clean.labels[at[::-1]] and not labels[at[::-1]] for at in clicks)
    assert dice((labels > 0) & ~phantom.lesion, (clean.labels > 0) & ~phantom.lesion) > 0.995


def test_a_checked_cohort_teaches_what_its_masks_have_in_common(
    manifest, ct, clean, phantom, tmp_path
):
    """These users count a dome of the liver as lung."""

    def dome(spacing, shape):
        z, y, x = (a * s for a, s in zip(np.indices(shape, sparse=True), spacing, strict=True))
        return (z - 85) ** 2 + (y - 127) ** 2 + (x - 133) ** 2 < 36**2

    out, spacing = tmp_path / "out", (4, 2.4, 2.1)
    pathlung.batch(manifest, out)
    with pytest.raises(pathlung.PathlungError, match="none of its masks was accepted or edited"):
        pathlung.train(out, tmp_path / "m.npz")
    for name, step in (("1", 1), ("2", -1)):
        labels = load(out / f"{name}.nii.gz")[..., ::step]
        save_nifti(
            out / f"{name}.nii.gz",
            np.where(dome(spacing, labels.shape), 1, labels)[..., ::step],
            (4, 2.4, 2.1 * step),
        )
    scores = pathlung.train(out, tmp_path / "m.npz")
    assert [row["new_dice"] > row["shipped_dice"] + 0.005 for row in scores] == [True, True]
    assert scores.conclusion.endswith("the new model beats the shipped one")
    wanted = dome(phantom.spacing_mm, phantom.hu.shape) & (clean.labels == 0)
    assert (segment(ct, model=tmp_path / "m.npz").labels[wanted] == 1).mean() > 0.6
    rows = pathlung.evaluate(manifest, tmp_path / "scores", model=tmp_path / "m.npz")
    assert [row["trained_on"] for row in rows] == [True, True]


@pytest.mark.parametrize(
    ("row", "answer"),
    [
        (
            {
                "new_dice": 0.6,
                "shipped_dice": 0.97,
                "rois": 99,
                "new_rois_right": 95,
                "shipped_rois_right": 80,
            },
            "is worse",
        ),
        ({"new_dice": 0.9703, "shipped_dice": 0.97}, "does not beat"),
        (
            {"rois": 99, "new_rois_right": 95, "shipped_rois_right": 80, "agreement_dice": 0.6},
            "only masks can show",
        ),
    ],
)
def test_the_conclusion_does_not_flatter(row, answer):
    assert answer in conclusion([row])[-1]


def test_the_paper_method_needs_both_kinds_of_roi(ct, tmp_path):
    table = write_csv(tmp_path / "r.csv", ["image", "x", "y", "z", "label"], (ct, 1, 1, 1, 1))
    assert "both pathological and normal" in refuse(
        "train", table, tmp_path / "m.npz", "--method", "paper"
    )
