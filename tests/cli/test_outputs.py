"""Nothing is lost or left half written."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np
import pytest
import SimpleITK as sitk
from support import COMMAND, load, refuse, succeed

import pathlung
from pathlung.compute.kernels import LAST_TESTED_NUMBA
from pathlung.io.atomic import together, write_bytes, writing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")


def test_an_input_is_never_overwritten(ct, tmp_path):
    copy = Path(shutil.copy(ct, tmp_path))
    (tmp_path / "link.nii.gz").symlink_to(copy)
    sitk.WriteImage(sitk.ReadImage(ct), tmp_path / "pair.hdr")
    for arguments in (
        (copy, copy),
        (copy, tmp_path / "link.nii.gz"),
        (copy, tmp_path / "m.nii", "--stats", copy),
        (tmp_path / "pair.hdr", tmp_path / "pair.img"),
    ):
        assert "also an input" in refuse("segment", *arguments)
    with pytest.raises(pathlung.PathlungError, match="also an input"):
        pathlung.segment(copy).save(copy)
    assert copy.read_bytes() == ct.read_bytes()


def test_bad_outputs_are_found_before_the_scan_is_read(tmp_path):
    missing, mask = tmp_path / "none.nii", tmp_path / "m.nii"
    assert "cannot write" in refuse("segment", missing, tmp_path / "no/m.nii")
    assert "must end in" in refuse("segment", missing, tmp_path / "m.dcm.txt")
    assert "another output" in refuse("segment", missing, mask, "--pathology", mask)


@posix
@pytest.mark.parametrize("name", ["m.nii", "m.nii.gz", "m.mha", "m.mhd", "m.nrrd"])
def test_a_full_disk_leaves_the_old_file(ct, clean, name, tmp_path):
    import resource

    (tmp_path / name).write_text("old")
    message = refuse(
        "segment", ct, tmp_path / name,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
    )  # fmt: skip
    assert "cannot write" in message
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_interruption_between_outputs_leaves_none(tmp_path):
    with pytest.raises(KeyboardInterrupt), together():
        write_bytes(tmp_path / "first", b"whole")
        with writing(tmp_path / "second") as partial:
            partial.write_text("half")
            raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@posix
def test_ctrl_c_ends_with_one_line(ct, tmp_path):
    command = [*COMMAND, "segment", ct, tmp_path / "m.nii", "--stages", tmp_path / "stages"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:  # fmt: skip
        while process.poll() is None and not any(
            n.startswith("hull") for _, _, names in os.walk(tmp_path) for n in names
        ):
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().strip().endswith("pathlung: interrupted")
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())


def test_it_works_where_nothing_can_be_cached(ct, clean, tmp_path):
    """Files where the cache folders would go stop even root, as a read-only install would."""
    package = Path(pathlung.__file__).parent
    shutil.copytree(package, tmp_path / "pathlung", ignore=shutil.ignore_patterns("__pycache__"))
    if not (package / "models").is_dir():
        shutil.copytree(package.parent / "models", tmp_path / "models")
    for module in list(tmp_path.glob("pathlung/**/__init__.py")):
        module.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {
        k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    done = succeed(
        "segment", ct, "m.nii", cwd=tmp_path, env=environment | {"HOME": str(tmp_path / "home")}
    )
    assert done.stderr.count("compiling") == 1
    assert np.array_equal(load(tmp_path / "m.nii"), clean.labels)


def test_the_version_is_printed():
    assert pathlung.__version__ in succeed("--version").stdout


def imported_by(*arguments):
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from pathlung.cli import main; main()"
    )
    return set(subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split())


def test_commands_import_only_what_they_need(ct, clean, tmp_path):
    assert "numpy" not in imported_by("--help")
    assert "numba" not in imported_by("info", ct)
    modules = imported_by("segment", ct, tmp_path / "m.nii.gz")
    assert "numba" in modules
    assert not modules & {"SimpleITK", "sklearn", "scipy.ndimage", "pathlung.findings.detect"}
    if numba.version_info.short <= LAST_TESTED_NUMBA:
        assert "scipy.linalg" not in modules


@posix
def test_outputs_get_the_folders_usual_permissions(tmp_path):
    tmp_path.chmod(0o2775)
    (tmp_path / "usual").mkdir()
    with writing(tmp_path / "ours") as partial:
        assert partial.parent.stat().st_mode == (tmp_path / "usual").stat().st_mode
        partial.mkdir()
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "usual").stat().st_mode
