"""Real and simulated axial slices on the working grid. They wait on disk, a file a chest."""

from pathlib import Path

import numpy as np

from pathlung.imaging.filters import resample
from pathlung.imaging.grid import VOXEL_MM
from pathlung.simulation.noise import Random
from pathlung.simulation.patients import simulate
from pathlung.simulation.subject import LUNG, UNKNOWN
from pathlung.simulation.variation import HOST_MM, Host
from pathlung.volume import even_edges, slice_areas

REAL_SLICES = "real.npy"
# Shares are stored beside HU, as int16.
WHOLE = 255
# Neighbours are much alike, so more chests teach more than all the slices of fewer.
SLICES_PER_CHEST = 48


def _save(path: Path, hu: np.ndarray, lung: np.ndarray, known: np.ndarray) -> None:
    """As (slice, 3, y, x): HU, the share of lung, and how far that label can be trusted."""
    np.save(path, np.rint(np.stack([hu, lung * WHOLE, known * WHOLE], axis=1)).astype(np.int16))


def _choose(hu: np.ndarray, lung: np.ndarray, random: Random) -> np.ndarray:
    """Slices with dense lung most often, and those beyond the lungs least."""
    dense = slice_areas(lung & (hu > -400))
    odds = 1 + lung.any(axis=(1, 2)) + np.minimum(dense / 150, 2)
    count = min(SLICES_PER_CHEST, len(hu))
    return random.choice(len(hu), count, replace=False, p=odds / odds.sum())


def write_slices(host: Host, drawn: bool, folder: Path, count: int, seed: int) -> None:
    """Its own slices if someone has `drawn` on it, and some from each of `count` simulated
    chests."""
    if drawn:
        source = even_edges(host.hu.shape, (HOST_MM,) * 3)
        target = tuple(np.arange(0, e[-1] + VOXEL_MM / 2, VOXEL_MM) for e in source)
        images = (host.hu, host.marks & LUNG > 0, host.marks & UNKNOWN == 0)
        _save(folder / REAL_SLICES, *(resample(image, source, target) for image in images))
    for number in range(count):
        random = np.random.default_rng([seed, number])
        chest = simulate(host, random)
        chest = chest[(_choose(chest.hu, chest.lung, random),)]
        _save(folder / f"simulated_{number}.npy", chest.hu, chest.lung, ~chest.unknown)
