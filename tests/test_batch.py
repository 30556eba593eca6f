"""Cohorts: finding cases, surviving faults, and losing nothing."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
from dicom_writer import make_slices, save_slices
from support import COMMAND, load, read_csv, refuse, succeed, write_csv

from pathlung.cases.discovery import find_cases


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
        p for p in psutil.Process(process.pid).children() if "spawn_main" in " ".join(p.cmdline())
    ]


def test_cases_are_files_and_study_folders(phantom, tmp_path):
    for name in (
        "a.b.nii.gz",
        "x/ct.mha",
        "y/ct.nrrd",
        "pair.hdr",
        "pair.img",
        "z.zip",
        "notes.txt",
        "old/.pathlung/lock",
        "old/m.nii.gz",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    for study, folder in ((1, "p1/study/s1"), (1, "p1/study/s2"), (2, "site/p2"), (3, "site/p3")):
        save_slices(
            tmp_path / folder,
            make_slices(phantom.hu[:1], phantom.spacing_mm, StudyInstanceUID=f"1.{study}"),
        )
    assert sorted(case.name for case in find_cases(tmp_path, [])) == [
        "a.b",
        "p1",
        "p2",
        "p3",
        "pair",
        "x_ct",
        "y_ct",
        "z",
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
    assert "2.nii.gz" not in after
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
    (out / "0.nii.gz").write_text("corrected by hand")
    assert "changed since" in refuse("batch", source, out, "--labels", "binary")
    assert (out / "0.nii.gz").read_text() == "corrected by hand"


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
