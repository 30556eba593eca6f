"""Each fast kernel against a slow, obvious oracle."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import Delaunay
from support import any_shape

from pathlung.imaging import components, filters, morphology, sampling
from pathlung.imaging.grid import nearest
from pathlung.imaging.painting import paint_inside
from pathlung.imaging.runs import Runs, distinct_values
from pathlung.volume import even_edges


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
    assert sampling.interpolate(field[..., None].copy(), points)[0] == pytest.approx(
        expected, abs=1e-5
    )


def test_components_of_one_label_in_long_rows(random):
    labels = (random.random((3, 4, 150)) * 3).astype(np.uint8).repeat(random.integers(1, 40), 2)
    expected = ndimage.label(labels == 2)[0]
    assert np.array_equal(
        components.Components(labels, value=2).sizes[1:], np.bincount(expected.ravel())[1:]
    )


def test_rolling_turns_as_scipy_does_and_turns_back(random):
    image, angle = (
        ndimage.gaussian_filter(random.random((2, 31, 37), np.float32), 2),
        random.uniform(-3, 3),
    )
    turned = sampling.rolled(image, angle, sampling.rolled_shape(image.shape, angle), 0)
    expected = ndimage.rotate(image, -np.degrees(angle), (1, 2), reshape=False, order=1)
    middle = np.s_[:, 8:-8, 11:-11]
    assert sampling.rolled(image, angle, image.shape, 0)[middle] == pytest.approx(
        expected[middle], abs=1e-4
    )
    assert sampling.rolled(turned, -angle, image.shape, 0)[middle] == pytest.approx(
        image[middle], abs=0.01
    )


def test_painting_is_nearest_neighbour_inside_the_mask(random):
    coarse, mask = (
        random.integers(0, 4, (4, 5, 6), np.uint8),
        random.integers(0, 2, (8, 15, 12), np.uint8),
    )
    source, target = even_edges(coarse.shape, (2, 3, 2)), even_edges(mask.shape, (1, 1, 1))
    assert np.array_equal(
        paint_inside(coarse, source, mask, target), nearest(coarse, source, target) * mask
    )


def test_runs_hold_their_image(random):
    image = random.integers(0, 5, any_shape(random), np.uint8).repeat(70, 1)
    assert np.array_equal(Runs.of(image).image(), image)
    assert np.array_equal(distinct_values(image), np.unique(image))
