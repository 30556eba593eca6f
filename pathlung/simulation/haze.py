"""Ground glass, and what only looks like it."""

import numpy as np

from pathlung.imaging.filters import blur
from pathlung.simulation.noise import Random, smooth_noise
from pathlung.simulation.subject import Subject


def add_ground_glass(chest: Subject, random: Random) -> None:
    """Patches, more often near the pleura, through which the vessels still show."""
    shape = chest.hu.shape
    field = smooth_noise(shape, random.uniform(20, 70), random) + 0.25 * smooth_noise(
        shape, 9, random
    )
    field += (0.7 - blur(chest.lung, 4)) * random.uniform(0, 4) - random.uniform(0.6, 2)
    share = np.clip(0.5 + field * random.uniform(1.5, 6), 0, 1) * (blur(chest.lung, 0.8) > 0.15)
    airless = np.exp(random.uniform(np.log(0.09), np.log(0.55))) * (
        1 + 0.3 * smooth_noise(shape, random.uniform(5, 16), random)
    )
    chest.hu += np.maximum(-chest.hu, 0) * share * np.clip(airless, 0.05, 0.95)
    chest.lesion |= (field > 0) & chest.lung


def vary_lung(chest: Subject, random: Random) -> float:
    """Another breath, the haze of dependent lung, and contrast in the vessels.

    Returns the share by which healthy lung gained tissue.
    """
    healthy = blur(chest.lung, 1.0)
    tissue = np.clip(chest.hu + 1000, 0, 500) * np.clip(-chest.hu / 700, 0, 1) * healthy
    slope = np.linspace(-0.5, 0.5, chest.hu.shape[1])[:, None] * random.uniform(0, 0.5)
    gain = random.normal(0, 0.15)
    chest.hu += tissue * (gain + slope * (random.random() < 0.4))
    if random.random() < 0.25:
        vessels = np.clip((chest.hu + 700) / 700, 0, 1) * healthy * ~(chest.lesion | chest.fluid)
        chest.hu += vessels * random.uniform(40, 260)
    return gain
