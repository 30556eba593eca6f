"""Each fast kernel against a slow, obvious oracle."""

import heapq

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import Delaunay
from skimage.segmentation import slic as reference_slic

from pathlung.forest.spine import Spine
from pathlung.compute.threads import use_threads
from pathlung.forest import consensus, probes
from pathlung.imaging import components, filters, morphology
from pathlung.measures.density import measure
from pathlung.stages import connectedness
from pathlung.stages.supervoxels import slic
from pathlung.volume import Volume, even_edges


@pytest.fixture(params=range(6))
def random(request):
    return np.random.default_rng(request.param)


def any_shape(random):
    return tuple(random.integers(1, 14, 3))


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


@pytest.mark.parametrize("share", [0, 0.3, 0.6, 1])
def test_morphology_agrees_with_scipy(random, share):
    mask = random.random(any_shape(random)) < share
    assert np.array_equal(components.fill_holes(mask), [ndimage.binary_fill_holes(p) for p in mask])
    for axes in ((0,), (1, 2), (2,)):
        assert np.array_equal(
            morphology.dilate(mask, 1, axes), ndimage.binary_dilation(mask, axes=axes)
        )
    assert np.array_equal(morphology.dilate(mask, 2), ndimage.binary_dilation(mask, iterations=2))
    assert np.array_equal(morphology.erode(mask), ndimage.binary_erosion(mask, border_value=1))


@pytest.mark.parametrize("share", [0, 0.3, 0.6, 1])
@pytest.mark.parametrize("planar", [False, True])
def test_components_agree_with_scipy(random, share, planar):
    mask, other = random.random((2, *any_shape(random))) < share
    neighbours = ndimage.generate_binary_structure(3, 1)
    neighbours[[0, 2]] &= not planar
    labels, count = ndimage.label(mask, neighbours)
    pieces = components.Components(mask, planar=planar)
    assert np.array_equal(pieces.sizes, np.bincount(labels[mask], minlength=1))
    assert np.array_equal(pieces.overlap(other), np.bincount(labels[mask & other], None, count + 1))
    table = random.integers(0, 256, count + 1, np.uint8)
    assert np.array_equal(pieces.paint(table), table[labels] * mask)
    voxels, members = pieces.voxels(table > 99)
    assert np.array_equal(voxels, np.flatnonzero((table[labels] > 99) & mask))
    assert np.array_equal(members, labels.ravel()[voxels])
    levels = [(box[0].start, box[0].stop - 1) for box in ndimage.find_objects(labels)]
    assert list(zip(*pieces.levels(), strict=True))[1:] == levels


def test_distances_are_exact_up_to_their_reach(random):
    mask = random.random((9, 14, 17)) < 0.004
    mask[0, 0, 0] = True
    expected = np.minimum(ndimage.distance_transform_edt(~mask), 6)
    assert morphology.distance_to(mask, 6) == pytest.approx(expected, abs=1e-5)


def test_convex_slices_hold_the_true_hull_and_little_more(random):
    mask = random.random((1, 50, 60)) < 0.02
    exact = Delaunay(np.argwhere(mask[0])).find_simplex(np.indices((50, 60)).T).T >= 0
    found = morphology.convex_slices(mask)[0]
    assert found[exact].all()
    assert ndimage.distance_transform_edt(~exact)[found].max() <= 3


def test_resampling_takes_means(random):
    image = random.integers(-1000, 1000, (4, 6, 8)).astype(np.int16)
    found = filters.resample(
        image, even_edges((4, 6, 8), (3, 1, 1)), even_edges((6, 2, 4), (2, 3, 2))
    )
    assert found == pytest.approx(
        image.repeat(3, 0).reshape(6, 2, 2, 3, 4, 2).mean((1, 3, 5)), abs=1e-3
    )


def test_blur_is_gaussian(random):
    image = random.random(any_shape(random))
    expected, weight = (
        ndimage.gaussian_filter(a, 2, mode="constant", radius=5) for a in (image, image * 0 + 1)
    )
    assert filters.blur(image, 2.0) == pytest.approx(expected / weight, abs=1e-5)


def test_interpolation_is_trilinear(random):
    field = random.random(any_shape(random), np.float32)
    points = random.uniform(-2, 15, (50, 3))
    expected = ndimage.map_coordinates(field, points.T, order=1, mode="nearest")
    assert probes.interpolate(field[..., None].copy(), points)[0] == pytest.approx(
        expected, abs=1e-5
    )


def test_rays_stop_at_the_first_hit(random):
    masks = random.random((3, 12, 13, 14)) < 0.1
    points = random.integers(0, 24, (20, 3))
    found = probes.Probes.at(points, Spine(np.full(24, 9.0), np.full(24, 11.5), 0.0)).rays(*masks)
    for mask, ray, point in np.ndindex(found.shape):
        direction = np.array(list(probes.DIRECTIONS.values())[ray]) * (
            1,
            1,
            np.sign(points[point, 2] - 11.5),
        )
        path = points[point] // 2 + np.rint(
            np.outer(range(1, 21), direction / np.linalg.norm(direction))
        )
        hits = [
            (v >= 0).all() and (v < masks.shape[1:]).all() and masks[mask][*v]
            for v in path.astype(int)
        ]
        assert found[mask, ray, point] == (hits.index(True) if any(hits) else 25)


def test_diffusion_is_repeated_averaging(random):
    neighbours, weights = (
        random.integers(0, 30, (30, 5), np.uint32),
        random.random((30, 5), np.float32),
    )
    expected = values = random.random(30, np.float32)
    for _ in range(4):
        expected = (weights * expected[neighbours]).sum(axis=1)
    consensus._diffuse(neighbours, weights, values, 2, np.empty_like(values))
    assert values == pytest.approx(expected, rel=1e-5)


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


def test_measures_weigh_voxels_by_their_size(random):
    hu = random.integers(-1024, 200, (6, 9, 11))
    labels, depths = random.integers(0, 3, hu.shape, np.uint8), random.integers(1, 4, 6)
    added = (labels > 0) & (hu > 0)
    volume = Volume(hu, (np.cumsum([0.0, *depths]), np.arange(10.0), np.arange(12.0)))
    found = measure(volume, labels, added.view(np.uint8))
    for part, mask in (("both", labels > 0), ("right", labels == 1), ("left", labels == 2)):
        values = hu.repeat(depths, 0)[mask.repeat(depths, 0)]
        expected = {
            "volume_ml": len(values) / 1000,
            "mean_hu": values.mean(),
            "below_950_share": np.mean(values < -950),
            "percentile_15_hu": np.percentile(values, 15, method="inverted_cdf"),
            "aerated_share": np.mean(values < -500),
            "poorly_aerated_share": np.mean((values >= -500) & (values < -100)),
            "solid_share": np.mean(values >= -100),
            "pathology_ml": np.sum(values > 0) / 1000,
        }
        assert found[part] == pytest.approx(expected, abs=1e-4)
