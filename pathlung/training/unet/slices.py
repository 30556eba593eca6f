"""Real and simulated axial slices on the working grid. They wait on disk, a file a chest."""

from pathlib import Path

import numpy as np

from pathlung.anatomy.body import TISSUE_HU
from pathlung.cases.reference import Reference
from pathlung.simulation.disease import Random
from pathlung.stages.chest import Chest
from pathlung.training.examples import make_host, reference_shares, simulate
from pathlung.volume import Volume, slice_areas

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
    dense = slice_areas(lung & (hu > TISSUE_HU))
    odds = 1 + lung.any(axis=(1, 2)) + np.minimum(dense / 150, 2)
    count = min(SLICES_PER_CHEST, len(hu))
    return random.choice(len(hu), count, replace=False, p=odds / odds.sum())


def write_slices(
    volume: Volume, chest: Chest, reference: Reference | None, folder: Path, count: int, seed: int
) -> None:
    """The slices that were drawn, if any, and some from each of `count` simulated chests."""
    if reference is not None:
        lung, known = reference_shares(volume, chest, reference)
        drawn = known.mean(axis=(1, 2)) > 0.5
        if drawn.any():
            _save(folder / REAL_SLICES, chest.hu[drawn], lung[drawn], known[drawn])
    if not count:
        return
    host = make_host(volume, chest, reference)
    for number in range(count):
        random = np.random.default_rng([seed, number])
        simulated, lung = simulate(host, random)
        if lung.size:
            kept = _choose(simulated.hu, lung, random)
            path = folder / f"simulated_{number}.npy"
            _save(path, simulated.hu[kept], lung[kept], np.ones_like(lung[kept]))
