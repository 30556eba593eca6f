import os
from pathlib import Path

import numpy as np
import pytest
from dicom_writer import make_slices, save_slices
from scipy import ndimage
from support import Chest, require, save_nifti, write_csv

import pathlung
from pathlung.simulation.phantom import make_phantom

# Three different steps and sizes, so that a swapped axis cannot hide.
SPACING_MM = (4.0, 2.25, 2.0)


@pytest.fixture(scope="session")
def phantom():
    return make_phantom(SPACING_MM)


@pytest.fixture(scope="session")
def clean(phantom):
    """The phantom's result, which every other form of it must repeat."""
    return pathlung.segment(phantom.hu, spacing=SPACING_MM)


@pytest.fixture(params=range(6))
def random(request):
    return np.random.default_rng(request.param)


@pytest.fixture(scope="session")
def wet(phantom):
    """The phantom's healthy twin with fluid behind its right lung: HU, and the fluid."""
    hu = make_phantom(SPACING_MM, diseased=False).hu
    fluid = (phantom.labels == 1) & (np.arange(hu.shape[1])[:, None] > 82)
    rim = ndimage.binary_dilation(fluid) & (phantom.labels == 0) & (hu < -110)
    return np.where(fluid | rim, np.random.default_rng(0).normal(8, 12, hu.shape), hu).astype(
        np.int16
    ), fluid


@pytest.fixture(scope="session")
def ct(phantom, tmp_path_factory):
    return save_nifti(tmp_path_factory.mktemp("ct") / "ct.nii.gz", phantom.hu, SPACING_MM)


@pytest.fixture
def folder(phantom, tmp_path):
    return save_slices(tmp_path / "ct", make_slices(phantom.hu, phantom.spacing_mm))


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Two other chests than the one that models are tried on, one of them stored mirrored."""
    folder = tmp_path_factory.mktemp("training")
    for seed, step in ((1, 1), (2, -1)):
        phantom = make_phantom((4, 2.4, 2.1), seed=seed)
        for name, image in (("ct", phantom.hu), ("lung", phantom.labels)):
            save_nifti(folder / f"{name}{seed}.nii", image[:, :, ::step], (4, 2.4, 2.1 * step))
    rows = [(seed, f"ct{seed}.nii", f"lung{seed}.nii") for seed in (1, 2)]
    return write_csv(folder / "cases.csv", ("case", "image", "observer1"), *rows)


@pytest.fixture(scope="session")
def data():
    """The folder of real scans: <case>/ct.nii.gz, with lung.nii.gz and lesion.nii.gz."""
    require(os.path.isdir(os.environ.get("PATHLUNG_DATA", "")), "real scans in PATHLUNG_DATA")
    return Path(os.environ["PATHLUNG_DATA"])


@pytest.fixture(scope="session", params=["phantom", "real"])
def chest(request):
    """A phantom, and a real scan with heavy disease at half its resolution."""
    if request.param == "phantom":
        hu, spacing = request.getfixturevalue("phantom").hu, SPACING_MM
    else:
        volume = pathlung.segment(
            request.getfixturevalue("data") / "covid_003/ct.nii.gz"
        ).analysis.scan.volume
        hu = np.array(volume.hu[::2, 30:-30:2, ::2])
        spacing = tuple(round(2 * step, 3) for step in volume.spacing_mm)
    return Chest(hu, spacing, pathlung.segment(hu, spacing=spacing).labels)
