"""A synthetic chest with known lungs, for the demo and the tests."""

from dataclasses import dataclass

import numpy as np

FIELD_MM = (320, 270, 370)
SOFT_HU, FAT_HU, BONE_HU, LUNG_HU = 40, -100, 500, -850


@dataclass(frozen=True)
class Phantom:
    """Indexed (towards the head, the back, the patient's left). `labels`: 1 right, 2 left."""

    hu: np.ndarray
    labels: np.ndarray
    lesion: np.ndarray
    spacing_mm: tuple[float, float, float]


def make_phantom(
    spacing_mm: tuple[float, float, float] = (2.0, 1.4, 1.4),
    *,
    diseased: bool = True,
    seed: int = 0,
) -> Phantom:
    """The disease is a mass on the right chest wall and consolidation behind on the left."""
    random = np.random.default_rng(seed)
    axes = [
        np.arange(step / 2, size, step, dtype=np.float32) - size / 2
        for size, step in zip(FIELD_MM, spacing_mm, strict=True)
    ]
    z, y, x = np.ix_(*axes)

    def ellipsoid(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        dz, dy, dx = ((a - c) / r for a, c, r in zip((z, y, x), centre, radii, strict=True))
        return dz**2 + dy**2 + dx**2 < 1

    def tube(
        start: np.ndarray, end: np.ndarray, radius: float, value: int, within: np.ndarray
    ) -> None:
        low, high = np.minimum(start, end) - radius, np.maximum(start, end) + radius
        box = tuple(
            slice(*np.searchsorted(a, ends)) for a, *ends in zip(axes, low, high, strict=True)
        )
        offsets = (
            np.stack(
                np.meshgrid(*(a[b] for a, b in zip(axes, box, strict=True)), indexing="ij"), -1
            )
            - start
        )
        along = np.clip(offsets @ (end - start) / np.sum((end - start) ** 2), 0, 1)
        inside = np.linalg.norm(offsets - along[..., None] * (end - start), axis=-1) < radius
        hu[box][inside & within[box]] = value

    # Millimetres outside the pleura, roughly: the cage is a barrel that closes at the top.
    taper = np.sqrt(np.clip(1 - (np.maximum(z + 40, 0) / 182) ** 3, 1e-3, 1))
    outside = (np.hypot(x / 132, (y - 22 * (1 - taper)) / 90) - taper) * 105
    body = ellipsoid((0, 0, 0), (1e4, 124, 172))
    hu = np.where(body, FAT_HU, -1000).astype(np.float32)
    hu[ellipsoid((0, 2, 0), (1e4, 112, 158))] = SOFT_HU + 10
    hu[(outside > 13) & (outside < 17) & body] = FAT_HU
    hu[outside < 0] = FAT_HU
    ribs = (outside > 2) & (outside < 10) & ((z - 0.45 * y) % 27 < 12) & (z < 138) & body
    hu[ribs & ((y > -60) | (np.abs(x) > 55))] = BONE_HU
    hu[(outside > 1) & (outside < 12) & (y < -30) & (np.abs(x) < 15) & (z > -50) & (z < 105)] = 300

    liver, spleen = (
        ellipsoid((-150, -8, -52), (98, 100, 98)),
        ellipsoid((-165, 0, 62), (96, 98, 88)),
    )
    heart = ellipsoid((-35, -32, 20), (60, 48, 60))
    mediastinum = (
        np.abs(x - 2) < np.interp(y, [-90, -50, 20, 50, 90], [3, 16, 25, 27, 30])
    ) | ellipsoid((-38, -32, 20), (68, 53, 65))
    aorta = ellipsoid((-60, 34, 22), (150, 13, 13))
    hu[(outside < 0) & (liver | ellipsoid((-130, 45, 85), (50, 38, 36)))] = SOFT_HU + 18
    hu[heart | aorta | ellipsoid((40, -25, 0), (50, 22, 17))] = SOFT_HU
    hu[ellipsoid((-122, -28, 62), (18, 22, 26))] = -990  # gas in the stomach
    lungs = (
        (outside < 0) & ~(mediastinum | liver | spleen | aorta) & (z > -118 - 0.2 * y) & (z < 140)
    )
    labels = (lungs * (1 + (x > 2))).astype(np.uint8)
    hu[lungs] = LUNG_HU
    hu[ellipsoid((0, 56, 0), (1e4, 17, 19)) & (z % 26 < 21)] = 260
    hu[ellipsoid((0, 84, 0), (1e4, 12, 22)) | ellipsoid((0, 98, 0), (1e4, 14, 5))] = BONE_HU
    hu[ellipsoid((0, 80, 0), (1e4, 7, 8))] = SOFT_HU

    carina = np.array([45.0, 12, 0])
    for side in (1, 2):
        hilum = np.array([20.0, 14, 40 * (2 * side - 3)])
        targets = (
            np.argwhere(labels[::2, ::4, ::4] == side) * (2, 4, 4) * spacing_mm
            - np.array(FIELD_MM) / 2
        )
        for target in random.choice(targets, 90):
            start = hilum + (target - hilum) * random.uniform(0.1, 0.6)
            tube(start, target, random.uniform(0.9, 2), -100, lungs)
        tube(carina, hilum * (1, 1, 0.4), 6, -1000, ~lungs)
    tube(carina, np.array([170.0, 0, 0]), 9, -1000, ~lungs)

    lesion = np.zeros(hu.shape, bool)
    if diseased:
        consolidation = (labels == 2) & (y > 45 + 0.25 * (z + 40) + 5 * np.sin(x / 9))
        lesion = consolidation | (lungs & ellipsoid((30, -5, -108), (30, 33, 32)))
        hu[lesion] = SOFT_HU - 5
    # A scanner blurs edges and adds noise.
    for axis in (1, 2):
        hu = 0.7 * hu + 0.15 * (np.roll(hu, 1, axis) + np.roll(hu, -1, axis))
    hu += 14 * random.standard_normal(hu.shape, np.float32)
    return Phantom(np.rint(np.maximum(hu, -1024)).astype(np.int16), labels, lesion, spacing_mm)
