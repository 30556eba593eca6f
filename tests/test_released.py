"""What 0.2.0 stored. `released/` was written at 8028033, from phantoms, and must never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import dice, load, read_csv, refuse, write_csv

import pathlung
from pathlung.forest.consensus import Consensus
from pathlung.forest.context import describe_context
from pathlung.forest.frame import Frame
from pathlung.forest.spine import Spine
from pathlung.forest.tissues import map_tissues
from pathlung.imaging.filters import resample
from pathlung.io.formats import read_scan
from pathlung.stages.descriptors import as_matrix, describe_texture
from pathlung.stages.ribcage import RibCage
from pathlung.stages.supervoxels import slic

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("name", ["from_masks.npz", "from_rois.npz", "paper.npz", "unet.onnx"])
def test_a_released_model_gives_its_result(name):
    labels = pathlung.segment(RELEASED / "ct.nii.gz", model=RELEASED / name).labels
    stored, truth = (load(RELEASED / f"{stem}.nii.gz") for stem in (name.split(".")[0], "lung"))
    for side in (1, 2):
        assert dice(labels == side, stored == side) > 0.96
        assert dice(labels == side, truth == side) > dice(stored == side, truth == side) - 0.01


def test_all_195_descriptors_of_format_1_keep_their_values():
    """From the anatomy that 0.2.0 measured them from."""
    stored, model = (
        np.load(RELEASED / "descriptors.npz"),
        pathlung.load_model(RELEASED / "from_masks.npz"),
    )
    volume, aerated = read_scan(RELEASED / "ct.nii.gz").volume, stored["aerated"]
    edges = tuple(
        start + 2.5 * np.arange(n + 1)
        for start, n in zip(stored["starts_mm"], aerated.shape, strict=True)
    )
    hu = resample(volume.hu, volume.edges_mm, edges)
    cage = RibCage(*(stored[name] for name in ("body", "ribs", "cavity", "hull", "search_space")))
    spine = Spine(stored["spine_y"], stored["spine_x"], float(stored["roll"]))
    supervoxels = slic(hu, cage.search_space, 7.5)
    found = describe_texture(hu, supervoxels.keypoints, model.settings.texture)
    found |= describe_context(
        Frame(hu, aerated, stored["airways"], cage, spine, map_tissues(hu)), supervoxels.keypoints
    )
    first = model.passes[0].predict(as_matrix(found, model.passes[0].names))
    active, later = Consensus(supervoxels, aerated, spine).describe(first)
    found = {name: values[stored["supervoxels"]] for name, values in found.items()}
    found |= {
        name: values[np.searchsorted(active, stored["supervoxels"])]
        for name, values in later.items()
    }
    assert len(found) == 195
    for name, values in zip(stored["names"], stored["values"], strict=True):
        assert found[name] == pytest.approx(values, rel=1e-3, abs=1e-3), name


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "study"))
    return tmp_path / "study"


def test_a_released_batch_folder_opens_whole_and_is_brought_up_to_date(study):
    (old,), mask = read_csv(study / "batch/summary.csv"), (study / "batch/a.nii.gz").read_bytes()
    (study / "ct.nii.gz").rename(study / "away")
    (row,) = pathlung.batch("cases.csv", "batch")
    assert (row["status"], row["volume_ml"], row["version"]) == (
        "outdated",
        float(old["volume_ml"]),
        "0.2.0",
    )
    assert (study / "batch/a.nii.gz").read_bytes() == mask
    (study / "away").rename(study / "ct.nii.gz")
    (row,) = pathlung.batch(
        write_csv(study / "cases.csv", ("case", "image"), ("b", "ct.nii.gz")), "batch"
    )
    assert row["status"] == "ok" and row["volume_ml"] == pytest.approx(
        float(old["volume_ml"]), rel=0.04
    )
    assert old.keys() <= row.keys() and not list(study.glob("batch/**/a.*"))


def test_a_mask_that_was_edited_before_the_upgrade_is_kept(study):
    shutil.copy(study / "lung.nii.gz", study / "batch/a.nii.gz")
    (row,) = pathlung.batch("cases.csv", "batch")
    assert (
        row["edited"]
        and (study / "batch/a.nii.gz").read_bytes() == (study / "lung.nii.gz").read_bytes()
    )


def test_a_released_evaluate_folder_is_brought_up_to_date(study):
    (old,), (row,) = (
        read_csv(study / "evaluate/cases.csv"),
        pathlung.evaluate("cases.csv", "evaluate"),
    )
    assert old.keys() <= row.keys() and row["dice"] > float(old["dice"]) - 0.01


def test_a_folder_of_a_newer_format_is_refused_untouched(study):
    (record,) = study.glob("batch/.pathlung/cases/*.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 99}))
    assert "a newer pathlung wrote this folder" in refuse("batch", "cases.csv", "batch")
    assert (study / "batch/summary.csv").read_bytes() == (
        RELEASED / "batch/summary.csv"
    ).read_bytes()
