from importlib.util import find_spec

import numpy as np
import pytest
import radiomics_oracle
from support import require

from pathlung.stages.texture import NAMES, TextureSettings, describe_patches, patches_at


def test_descriptors_equal_pyradiomics():
    require(find_spec("radiomics"), "pyradiomics")
    patches = radiomics_oracle.some_patches(100, seed=1)
    expected = np.array([radiomics_oracle.describe(patch) for patch in patches])
    assert describe_patches(patches, TextureSettings()) == pytest.approx(
        expected, rel=1e-6, abs=1e-6
    )


def test_descriptors_equal_stored_pyradiomics_values():
    expected = np.loadtxt(radiomics_oracle.TABLE, delimiter=",")
    found = describe_patches(radiomics_oracle.some_patches(12), TextureSettings())
    assert found.shape == (12, len(NAMES)) == (12, 24)
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_patches_repeat_the_edge():
    hu = np.arange(2 * 5 * 9).reshape(2, 5, 9)
    expected = np.pad(hu[1], 3, mode="edge")[0:7, 8:15]
    assert np.array_equal(patches_at(hu, np.array([[1, 0, 8]]), 7)[0], expected)
