"""Awkward chests, as edits of real scans. They share no code with the training simulator.

Each takes HU, labels, spacing and a generator, and returns HU and labels. Pixels are square.
"""

import numpy as np
from scipy import ndimage


def _millimetres(labels, spacing):
    """Coordinates from the middle of the lungs' box, and that box's size."""
    box = ndimage.find_objects(np.minimum(labels, 1))[0]
    axes = np.indices(labels.shape, np.float32, sparse=True)
    places = [(a - (b.start + b.stop) / 2) * s for a, b, s in zip(axes, box, spacing, strict=True)]
    return places, [(b.stop - b.start) * s for b, s in zip(box, spacing, strict=True)]


def _field_of_view(width_mm, padding, square):
    def edit(hu, labels, spacing, random):
        (_, y, x), _ = _millimetres(labels, spacing)
        y, x = np.abs(y + 18), np.abs(x - 14)
        seen = (np.maximum(y, x) if square else np.hypot(y, x)) < width_mm / 2
        box = (slice(None), *ndimage.find_objects(seen.view(np.uint8))[0][1:])
        return np.where(seen, hu, padding)[box], (labels * seen)[box]

    return edit


def _rolled(degrees):
    def edit(hu, labels, spacing, random):
        return [
            ndimage.rotate(image, degrees, (1, 2), order=order, cval=fill)
            for image, order, fill in ((np.maximum(hu, -1024), 1, -1024), (labels, 0, 0))
        ]

    return edit


def emphysema(hu, labels, spacing, random):
    (z, _, _), _ = _millimetres(labels, spacing)
    empty = (labels > 0) & (hu < -650) & (z > random.choice([-1000, -30]))
    return np.where(empty, random.normal(-990, 12, hu.shape), hu), labels


def solid_bases(hu, labels, spacing, random):
    z = np.indices(hu.shape, sparse=True)[0]
    low = z <= np.quantile(np.nonzero(labels)[0], 0.1)
    near = ndimage.maximum_filter(labels > 0, (1, 3, 3)) & (hu < -100)
    return np.where(low & ((labels > 0) | near), random.normal(35, 15, hu.shape), hu), labels


def colon(hu, labels, spacing, random):
    """A loop of stool 4 mm under the left dome."""
    left = labels == 2
    floor = ndimage.median_filter(
        np.where(left.sum(axis=0) * spacing[0] > 60, left.argmax(axis=0), 0), 9
    )
    top = ndimage.uniform_filter(floor * 1.0, round(50 / spacing[1]))
    row, column = np.unravel_index(top.argmax(), top.shape)
    z, y, x = np.indices(hu.shape, sparse=True)
    depth = (floor - z) * spacing[0]
    loop = (
        (depth > 4) & (depth < 55) & (np.hypot(y - row, x - column) * spacing[1] < 42) & (hu < 200)
    )
    loop &= ~ndimage.maximum_filter(labels > 0, (3, 5, 5))
    stool = ndimage.gaussian_filter(random.standard_normal(hu.shape, np.float32), 1)
    return np.where(loop, np.clip(-600 + 250 * stool / stool.std(), -1000, 30), hu), labels


def hernia(hu, labels, spacing, random):
    (z, y, x), (height, _, _) = _millimetres(labels, spacing)
    away = np.sqrt(((z + 0.22 * height) / 1.2) ** 2 + (y - 5) ** 2 + (x - 8) ** 2)
    content = np.where((away < 28) & (y < 18), -980, 35) + random.normal(0, 12, hu.shape)
    return np.where(away < 33, content, hu), labels * (away >= 33)


def wall_air(hu, labels, spacing, random):
    inside = ndimage.minimum_filter(hu > -300, (1, 5, 5))
    closed = ndimage.maximum_filter1d(labels > 0, round(70 / spacing[2]) | 1, 2)
    reach = round(12 / spacing[1])
    wall = (
        inside
        & ~ndimage.maximum_filter(closed, (3, 2 * reach + 1, 2 * reach + 1))
        & (labels > 0).any(axis=(1, 2), keepdims=True)
    )
    return np.where(wall & (ndimage.uniform_filter(hu, (1, 3, 3)) < -40), -900, hu), labels


def apices(hu, labels, spacing, random):
    first = int(np.flatnonzero(labels.any(axis=(1, 2)))[-1] - 45 / spacing[0])
    return hu[first:], labels[first:]


EDITS = {
    "cardiac circle of 190 mm": _field_of_view(190, -2048, False),
    "cardiac square of 180 mm": _field_of_view(180, -2048, True),
    "padding that touches the lung": _field_of_view(250, -1024, False),
    "0 HU outside the circle": _field_of_view(250, 0, False),
    "severe emphysema": emphysema,
    "rolled by 30 degrees": _rolled(30),
    "on one side": _rolled(-90),
    "the lowest tenth solid": solid_bases,
    "stool under the dome": colon,
    "hiatal hernia": hernia,
    "air in the chest wall": wall_air,
    "only the apices": apices,
}
