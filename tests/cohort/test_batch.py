"""Cohorts: finding cases, surviving faults, and losing nothing."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import nibabel as nib
import numpy as np
import pandas
import psutil
import pytest
import SimpleITK as sitk
from dicom_writer import make_slices, save_slices
from filelock import FileLock
from support import COMMAND, load, read_csv, refuse, succeed, write_csv

import pathlung
from pathlung.cohort.limits import cgroup_limits


def cohort(ct, folder, count):
    folder.mkdir()
    for number in range(count):
        shutil.copy(ct, folder / f"{number}.nii.gz")
    return folder


def masks_in(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.nii.gz")}


def wait_until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(stack, *command):
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def workers_of(process):
    return [
        p for p in psutil.Process(process.pid).children() if "popen_loky" in " ".join(p.cmdline())
    ]


def test_a_bad_scan_costs_that_case_alone(ct, phantom, clean, tmp_path):
    source = cohort(ct, tmp_path / "in", 1)
    (source / "bad.nii.gz").write_bytes(ct.read_bytes()[:9000])
    save_slices(source / "study", make_slices(phantom.hu, phantom.spacing_mm))
    out = source / "out"
    for _ in range(2):
        assert "case bad: " in refuse("batch", source, out)
        rows = {row["case"]: row for row in read_csv(out / "summary.csv")}
        assert {name: row["status"] for name, row in rows.items()} == {
            "0": "ok",
            "bad": "failed",
            "study": "ok",
        }
    assert "truncated" in rows["bad"]["error"]
    assert float(rows["study"]["right_volume_ml"]) == clean.stats()["right"]["volume_ml"]
    assert np.array_equal(load(out / "study.nii.gz"), clean.labels)
    assert not any(b"Secret" in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_only_what_is_missing_or_outdated_is_done_again(ct, tmp_path):
    source, out = cohort(ct, tmp_path / "in", 4), tmp_path / "out"
    succeed("batch", source, out)
    before = masks_in(out)
    (out / "0.nii.gz").unlink()
    os.utime(source / "1.nii.gz")
    (source / "2.nii.gz").write_text("now broken")
    refuse("batch", source, out)
    after = masks_in(out)
    assert {name for name in after if after[name] != before[name]} == {"0.nii.gz", "1.nii.gz"}
    assert after["2.nii.gz"] == before["2.nii.gz"]
    assert [row["status"] for row in read_csv(out / "summary.csv")] == [
        "ok",
        "ok",
        "outdated",
        "ok",
    ]
    (source / "2.nii.gz").unlink()
    for option in (("--labels", "binary"), ("--labels", "binary", "--method", "paper")):
        assert "(0 earlier)" in succeed("batch", source, out, *option).stdout
    assert load(out / "3.nii.gz").max() == 1


def test_files_that_are_not_our_own_are_never_replaced(ct, tmp_path):
    source, out = cohort(ct, tmp_path / "in", 1), tmp_path / "out"
    assert "also the input" in refuse("batch", source, source)
    manifest = write_csv(tmp_path / "m.csv", ["image"], ["in/0.nii.gz"])
    assert "also an input" in refuse("batch", manifest, source)
    out.mkdir()
    (out / "summary.csv").write_text("mine")
    assert "not batch's own" in refuse("batch", source, out)
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
    (out / "summary.csv").unlink()
    succeed("batch", source, out)
    for name in ("0.nii.gz", "pictures/0.png"):
        (out / name).write_text("mine")
        assert name in refuse("batch", source, out, "--labels", "binary")
        assert (out / name).read_text() == "mine"


def test_a_manifest_renames_cases_but_not_out_of_the_folder(ct, tmp_path):
    manifest = write_csv(
        tmp_path / "m.csv", ("case", "image"), ("../up", ct), ("=cmd()", ct), ("gone", "none.nii")
    )
    assert "1 failed" in refuse("batch", manifest, tmp_path / "out")
    assert sorted(p.name for p in tmp_path.rglob("*.nii.gz") if p.parent.name == "out") == [
        "=cmd().nii.gz",
        "__up.nii.gz",
    ]
    assert [row["case"] for row in read_csv(tmp_path / "out/summary.csv")] == [
        "../up",
        "'=cmd()",
        "gone",
    ]


def test_a_killed_worker_costs_one_case(ct, tmp_path):
    source, out = cohort(ct, tmp_path / "in", 6), tmp_path / "out"
    with ExitStack() as stack:
        batch = start(stack, *COMMAND, "batch", source, out, "--jobs", 1)
        wait_until(lambda: masks_in(out))
        time.sleep(0.1)
        workers_of(batch)[0].kill()
        assert batch.wait(180) == 1
    (failed,) = [row for row in read_csv(out / "summary.csv") if row["status"] == "failed"]
    assert "killed or ran out of memory" in failed["error"]
    assert "6 of 6 cases done (5 earlier)" in succeed("batch", source, out).stdout


def test_a_run_resumes_after_kill_9_and_leaves_no_workers(ct, tmp_path):
    source, out = cohort(ct, tmp_path / "in", 8), tmp_path / "out"
    with ExitStack() as stack:
        batch = start(stack, *COMMAND, "batch", source, out, "--jobs", 2)
        wait_until(lambda: len(list(out.glob(".pathlung/cases/*.json"))) >= 2)
        workers = workers_of(batch)
    wait_until(lambda: all(not p.is_running() or p.status() == "zombie" for p in workers))
    before = masks_in(out)
    succeed("batch", source, out)
    assert len(masks_in(out)) == 8 > len(before)
    assert len(before.items() & masks_in(out).items()) >= 2
    assert not list(out.rglob(".pathlung-partial*"))


def test_a_dask_cluster_survives_the_loss_of_a_worker(ct, clean, tmp_path):
    distributed = pytest.importorskip("distributed")
    source, out, contact = (
        cohort(ct, tmp_path / "in", 8),
        tmp_path / "out",
        tmp_path / "scheduler.json",
    )
    dask = (sys.executable, "-m", "dask")
    local = (
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        contact,
    )
    with ExitStack() as stack:
        start(stack, *dask, "scheduler", "--port", 0, *local)
        client = stack.enter_context(distributed.Client(scheduler_file=contact, timeout=120))
        workers = [
            start(stack, *dask, "worker", "--nthreads", 1, "--no-nanny", *local) for _ in range(2)
        ]
        client.wait_for_workers(2, timeout=120)
        batch = start(
            stack, *COMMAND, "batch", source, out, "--scheduler", client.scheduler.address
        )
        wait_until(lambda: masks_in(out))
        assert not [c for c in psutil.Process(batch.pid).net_connections() if c.status == "LISTEN"]
        workers[0].kill()
        assert len(masks_in(out)) < 8
        assert batch.wait(180) == 0
    assert all(np.array_equal(load(out / f"{number}.nii.gz"), clean.labels) for number in range(8))


@pytest.fixture
def done(ct, tmp_path):
    """A manifest of one case, and its finished folder."""
    cohort(ct, tmp_path / "in", 1)
    manifest = write_csv(
        tmp_path / "m.csv",
        ("case", "image", "Age", "status"),
        ("Smith", "in/0.nii.gz", -1.5, "dead"),
    )
    pathlung.batch(manifest, tmp_path / "out")
    return manifest, tmp_path / "out"


def test_python_returns_the_summary_with_the_manifests_columns(done, clean):
    table, written = (
        pandas.DataFrame(pathlung.batch(*done)),
        pandas.read_csv(done[1] / "summary.csv"),
    )
    assert list(table) == list(written)
    for rows in (table, written):
        assert rows.loc[0, ["Age", "manifest_status", "status"]].tolist() == [-1.5, "dead", "ok"]
        assert rows.right_solid_finding_ml[0] == clean.stats()["right"]["solid_finding_ml"] > 20


def test_a_mask_outlives_an_input_that_is_away_for_a_moment(done, tmp_path):
    before = masks_in(done[1])
    (tmp_path / "in").rename(tmp_path / "away")
    (row,) = pathlung.batch(*done)
    assert row["status"] == "outdated" and "no such file" in row["error"]
    (tmp_path / "away").rename(tmp_path / "in")
    assert pathlung.batch(*done).reused == 1 and masks_in(done[1]) == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits")
def test_a_mask_outlives_a_full_disk(done):
    import resource

    before = (done[1] / "Smith.nii.gz").read_bytes()
    for limit in (2000, 100_000):
        refuse(
            "batch",
            *done,
            "--labels",
            "lola11",
            preexec_fn=lambda n=limit: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n)),
        )
        assert (done[1] / "Smith.nii.gz").read_bytes() == before
    assert read_csv(done[1] / "summary.csv")[0]["status"] == "outdated"


def test_a_killed_rerun_leaves_no_old_mask_called_ok(ct, tmp_path):
    source, out = cohort(ct, tmp_path / "in", 3), tmp_path / "out"
    pathlung.batch(source, out)
    before = masks_in(out)
    with ExitStack() as stack:
        start(stack, *COMMAND, "batch", source, out, "--labels", "lola11", "--jobs", 1)
        wait_until(lambda: masks_in(out) != before)
    assert {load(out / name).max() for name in before} == {2, 20}
    assert {row["status"] for row in read_csv(out / "summary.csv")} == {"outdated"}
    assert {row["status"] for row in pathlung.batch(source, out)} == {"ok"}
    assert {load(out / name).max() for name in before} == {2}


@pytest.mark.parametrize("file_too", [False, True])
def test_a_renamed_case_leaves_its_old_name_nowhere(done, file_too, tmp_path):
    image = (tmp_path / "in/0.nii.gz").rename(tmp_path / f"in/{int(file_too)}.nii.gz")
    rows = pathlung.batch(write_csv(done[0], ("case", "image"), ("case1", image)), done[1])
    assert [(row["case"], row["status"]) for row in rows] == [("case1", "ok")] and rows.reused == 1
    files = [path for path in done[1].rglob("*") if path.is_file()]
    assert not any("Smith" in path.name or b"Smith" in path.read_bytes() for path in files)


def test_a_case_that_leaves_the_list_keeps_its_mask_and_is_marked(done, ct):
    rows = pathlung.batch(write_csv(done[0], ("case", "image"), ("b", ct)), done[1])
    assert [(row["case"], row["status"]) for row in rows] == [("b", "ok"), ("Smith", "outdated")]
    assert not rows.errors and (done[1] / "Smith.nii.gz").exists()


@pytest.mark.parametrize(
    "name", ["Smith.nii.gz", "Smith.nii.gz.seg.nrrd"], ids=["ITK-SNAP", "Slicer"]
)
def test_an_edited_mask_is_kept_measured_and_redrawn(done, name):
    manifest, out = done
    picture, mask = (
        (out / "pictures/Smith.png").read_bytes(),
        sitk.ReadImage(out / "Smith.nii.gz", sitk.sitkUInt16),
    )
    mask[:, :, 50:] = 0
    sitk.WriteImage(mask[5:, 5:] if name.endswith("nrrd") else mask, out / name)
    content, expected = (
        (out / name).read_bytes(),
        np.count_nonzero(sitk.GetArrayFromImage(mask) == 2) * 0.018,
    )
    for options in ({}, {"method": "paper", "labels": "binary"}):
        (row,) = pathlung.batch(manifest, out, **options)
        assert (row["status"], row["edited"], row["mask"]) == ("ok", True, name)
        assert (
            row["left_volume_ml"] == pytest.approx(expected)
            and (out / name).read_bytes() == content
        )
    assert (out / "pictures/Smith.png").read_bytes() != picture


def test_an_edit_is_never_measured_on_another_scan(done, ct):
    image = nib.load(done[1] / "Smith.nii.gz")
    nib.Nifti1Image(np.asarray(image.dataobj, np.int16), image.affine).to_filename(
        done[1] / "Smith.nii.gz"
    )
    (row,) = pathlung.batch(write_csv(done[0], ("case", "image"), ("Smith", ct)), done[1])
    assert "edited for another scan" in row["error"]


def test_a_verdict_is_carried_over_and_lapses_with_its_mask(done):
    verdicts = write_csv(
        done[1] / "verdicts.csv", ("Case", "Verdict", "Note"), ("Smith", "Accepted", "=ok")
    )
    (row,) = pathlung.batch(*done)
    assert (row["verdict"], row["note"]) == ("accept", "=ok")
    assert (
        pathlung.batch(*done, method="paper")[0]["verdict"]
        == pathlung.batch(*done, method="paper")[0]["verdict"]
        == ""
    )
    verdicts.unlink()
    assert pathlung.batch(*done)[0]["verdict"] == "accept"


def test_maps_are_written_when_asked_and_then_kept_up_to_date(done, clean):
    assert not (done[1] / "lobes").exists()
    (row,) = pathlung.batch(*done, findings=True, lobes=True)
    assert np.array_equal(load(done[1] / "findings/Smith.nii.gz"), clean.findings)
    assert row["right_middle_lobe_volume_ml"] == pytest.approx((clean.lobes == 4).sum() * 0.018)
    pathlung.batch(*done, labels="lola11")
    assert set(np.unique(load(done[1] / "lobes/Smith.nii.gz"))) == {0, 10, 11, 20, 21, 22}


def test_a_second_run_on_one_folder_is_refused(done):
    with FileLock(done[1] / ".pathlung/lock"):
        assert "another run is writing" in refuse("batch", *done)


def test_a_script_without_a_main_guard_runs_once(ct, tmp_path):
    cohort(ct, tmp_path / "in", 2)
    (tmp_path / "study.py").write_text(
        "import pathlung\nprint([r['status'] for r in pathlung.batch('in', 'out')])"
    )
    assert (
        subprocess.check_output([sys.executable, "study.py"], cwd=tmp_path, text=True)
        == "['ok', 'ok']\n"
    )


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/slurm/job", "memory/slurm/job/memory.limit_in_bytes"),
    ],
)
def test_the_memory_limit_is_that_of_the_own_control_group(line, file, tmp_path):
    for name, text in (
        ("proc/self/cgroup", line),
        (f"sys/fs/cgroup/{file}", "4000"),
        ("sys/fs/cgroup/memory.max", "max"),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert list(cgroup_limits(tmp_path)) == [4000]
