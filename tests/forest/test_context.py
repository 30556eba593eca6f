"""Each fast kernel against a slow, obvious oracle."""

import numpy as np
import pytest

from pathlung.forest import consensus, probes
from pathlung.forest.spine import Spine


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
