import numpy as np
import pytest

from pathlung.imaging.morphology import dilate
from pathlung.simulation import decoys, disease, fluid, mimics
from pathlung.simulation.patients import simulate
from pathlung.simulation.phantom import make_phantom
from pathlung.training.hosts import make_host
from pathlung.training.outlines import Outline
from pathlung.volume import Volume, even_edges


@pytest.fixture(scope="module")
def host():
    phantom = make_phantom((4, 3, 3), diseased=False)
    volume = Volume(phantom.hu, even_edges(phantom.hu.shape, phantom.spacing_mm))
    return make_host(volume, phantom.labels, phantom.labels * 0, None)


@pytest.mark.parametrize("add", [disease.add_disease, fluid.add_fluid])
def test_simulated_disease_stays_in_the_lung_that_it_labels(host, add, random):
    chest = host.reshaped(random)
    hu, lung = chest.hu.copy(), chest.lung.copy()
    add(chest, random)
    changed = np.abs(chest.hu - hu) > 200
    assert changed.sum() > 200 and chest.lung[lung].all()
    assert not (changed & ~dilate(chest.lung, 3)).any()
    assert (chest.lesion | chest.fluid)[changed & lung].mean() > 0.7


@pytest.mark.parametrize("add", [mimics.add_mimics, decoys.add_decoys, mimics.add_hernia])
def test_what_mimics_lung_or_disease_is_never_labelled_so(host, add, random):
    chest = host.reshaped(random)
    lung = chest.lung.copy()
    add(chest, random)
    assert not (chest.lung & ~lung).any() and np.mean(chest.hu[chest.lung] < -500) > 0.9


def test_a_seed_makes_one_patient(host):
    first, second, other = (simulate(host, np.random.default_rng(seed)).hu for seed in (1, 1, 2))
    assert np.array_equal(first, second) and not np.array_equal(first, other)


def test_outlines_are_joined_between_their_slices():
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    mask = Outline("lung", {2: 20 + 4 * square, 6: 20 + 12 * square}).mask((9, 40, 40))
    assert mask[:, 20].sum(axis=1).tolist() == [0, 0, 9, 13, 17, 21, 25, 0, 0]
