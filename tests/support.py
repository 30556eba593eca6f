"""What several test files need."""

import csv
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

import nibabel as nib
import numpy as np
import pytest

from pathlung.cases.reference import Reference
from pathlung.io.masks import Mask

ORIGIN_MM = (-180.0, -130.0, 20.0)
COMMAND = [sys.executable, "-m", "pathlung"]


@dataclass
class Chest:
    hu: np.ndarray
    spacing_mm: tuple
    labels: np.ndarray

    def assert_same(self, labels):
        assert labels.shape == self.labels.shape
        for side in (1, 2):
            assert dice(labels == side, self.labels == side) >= 0.99


def any_shape(random):
    return tuple(random.integers(1, 14, 3))


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (first.sum() + second.sum())


def nifti(array, spacing_mm):
    """From an array indexed (head, back, left)."""
    affine = np.diag([*spacing_mm[::-1], 1.0])
    affine[:3, 3] = ORIGIN_MM
    affine = np.diag([-1, -1, 1, 1]) @ affine
    image = nib.Nifti1Image(array.T.astype(np.uint8) if array.dtype == bool else array.T, affine)
    image.set_qform(affine, 1)
    image.set_sform(affine, 1)
    return image


def save_nifti(path, array, spacing_mm):
    path.parent.mkdir(parents=True, exist_ok=True)
    nifti(array, spacing_mm).to_filename(path)
    return path


def load(path):
    return np.asarray(nib.load(path).dataobj).T


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=500, **options
    )


def succeed(*arguments, **options):
    done = run(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done


def refuse(*arguments, **options):
    """The message of a run that must fail cleanly."""
    done = run(*arguments, **options)
    assert done.returncode == 1, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def reference(labels, lesion=None, effusion=None):
    """From arrays in which 255 is not drawn."""
    drawn = labels != 255
    lung = Mask((labels * drawn).astype(np.uint8), None if drawn.all() else drawn)
    return Reference.of(lung, *(None if m is None else Mask(m) for m in (lesion, effusion)))


def write_csv(path, *rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def require(present, what):
    """Skip without an optional tool, except in CI, which installs them all."""
    if not present:
        (pytest.fail if os.environ.get("PATHLUNG_REQUIRE_ALL") else pytest.skip)(f"needs {what}")


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    require(found, names[0])
    return found
