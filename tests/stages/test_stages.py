"""Each fast kernel against a slow, obvious oracle."""

import heapq

import numpy as np
import pytest
from scipy import ndimage
from skimage.segmentation import slic as reference_slic
from support import any_shape

from pathlung.compute.threads import use_threads
from pathlung.stages import connectedness
from pathlung.stages.junction import follow_junction
from pathlung.stages.supervoxels import slic


def dijkstra(levels, seeds):
    strength = np.zeros(levels.shape)
    queue = [(-float(levels[seed]), seed) for seed in map(tuple, seeds)]
    heapq.heapify(queue)
    while queue:
        best, voxel = heapq.heappop(queue)
        if -best > strength[voxel]:
            strength[voxel] = -best
            for step in (*np.eye(3, dtype=int), *-np.eye(3, dtype=int)):
                other = tuple(voxel + step)
                if min(other) >= 0 and (np.array(other) < levels.shape).all():
                    heapq.heappush(queue, (max(best, -float(levels[other])), other))
    return strength


def test_connectedness_is_max_min_path_strength(random):
    hu = random.uniform(-900, 0, any_shape(random)).astype(np.float32)
    seeds, within = random.integers(0, hu.shape, (2, 3)), random.random(hu.shape) < 0.9
    expected = dijkstra(connectedness.affinity(hu) * within, seeds)
    assert connectedness.strength_map(hu, seeds, within) == pytest.approx(
        expected, abs=0.5001 / 255
    )
    assert np.array_equal(connectedness.connected_mask(hu, seeds, within), expected >= 0.5)


def test_the_stronger_seed_wins(random):
    levels = random.integers(0, 256, (5, 8, 9)).astype(np.uint8)
    seeds = np.zeros(levels.shape, np.uint8)
    seeds[0, 0, 0], seeds[4, 7, 8], levels[0, 0, 0], levels[4, 7, 8] = 1, 2, 255, 255
    first, second = (dijkstra(levels, np.argwhere(seeds == label)) for label in (1, 2))
    strength, winner = connectedness.compete(levels, seeds)
    assert np.array_equal(strength, np.maximum(first, second))
    assert (winner[first > second] == 1).all() and (winner[second > first] == 2).all()


def test_affinity_is_one_sided():
    assert connectedness.affinity(np.array([-900, -550, -400])) == pytest.approx(
        [1, 1, np.exp(-0.5)]
    )


def test_supervoxels_follow_edges_as_well_as_scikit_image(random):
    bright = ndimage.gaussian_filter(random.normal(size=(18, 24, 30)), 3) > 0
    hu = (bright * 140 - 100 + random.normal(0, 5, bright.shape)).astype(np.float32)
    found = slic(hu, np.ones(hu.shape, bool))
    theirs = reference_slic(
        hu, len(found.sizes), 60 / np.ptp(hu), channel_axis=None, enforce_connectivity=False
    )

    def impurity(labels):
        inside, sizes = np.bincount(labels.ravel(), bright.ravel()), np.bincount(labels.ravel())
        return np.minimum(inside, sizes - inside).sum() / labels.size

    assert impurity(found.labels) <= impurity(theirs) + 0.005
    assert found.sizes.mean() == pytest.approx(27, rel=0.1)


@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_supervoxels_fill_exactly_their_space(random, share):
    hu = random.uniform(-400, 200, any_shape(random)).astype(np.float32)
    space = random.random(hu.shape) < share
    found = slic(hu, space)
    numbers = np.arange(1, len(found.sizes) + 1)
    assert np.array_equal(found.labels > 0, space)
    assert np.array_equal(found.labels[*found.keypoints.T], numbers)
    assert found.mean_hu == pytest.approx([hu[found.labels == n].mean() for n in numbers], abs=0.01)


def test_supervoxels_do_not_depend_on_threads(random):
    hu = ndimage.gaussian_filter(random.normal(0, 1500, (70, 12, 13)), 2).astype(np.float32)
    space = ndimage.gaussian_filter(random.normal(size=hu.shape), 2) > -0.03
    found = []
    for count in (1, 9):
        with use_threads(count):
            found.append(vars(slic(hu, space)))
    assert all(np.array_equal(found[0][name], found[1][name]) for name in found[0])


@pytest.mark.parametrize("line", [25, 30, 36, None])
def test_touching_lungs_part_at_their_line_or_else_where_the_prior_says(line):
    hu = np.random.default_rng(0).normal(-860, 15, (12, 14, 60))
    if line:
        hu[..., line] = -700
    prior = np.indices(hu.shape)[2] >= 30
    left, border = follow_junction(hu, hu < -400, prior), line or 30
    assert not left[..., : border - 1].any() and left[..., border + 1 :].all()
