"""Batches (slice, 4, y, x) of HU, mask, lung and trust: cropped, turned, mirrored and cut."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pathlung.simulation.noise import Random
from pathlung.training.unet.slices import REAL_SLICES, WHOLE
from pathlung.volume import AIR_HU

# Several sizes, or the network would find the lungs by their distance from the border.
CROPS = ((80, 112), (96, 128), (112, 144), (144, 192))
CROP_SHARES = (0.1, 0.65, 0.2, 0.05)
REAL_SHARE = 0.15
EMPHYSEMA_SHARE = 0.2
# Air, no lung, and certainly so.
OUTSIDE = torch.tensor([AIR_HU, 0, 0, 1.0])[:, None, None]
UNITS = torch.tensor([1.0, WHOLE, WHOLE, WHOLE])[:, None, None]


def draw_crop(random: Random) -> tuple[int, int]:
    return CROPS[random.choice(len(CROPS), p=CROP_SHARES)]


def _grid(shape: tuple[int, ...], crop: tuple[int, int], random: Random) -> Tensor:
    """Where in a slice each pixel of the crop lies, as `grid_sample` wants it."""
    size, crop_size = np.array(shape[::-1]), np.array(crop[::-1])
    slack = np.abs(size - crop_size) / 2
    centre = (size - 1) / 2 + random.uniform(-1, 1, 2) * (0.25 * slack + 5)
    if random.random() < 0.5:
        angle = np.radians(random.normal(0, 8))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        turn = turn * random.uniform(0.85, 1.2) * random.uniform(0.92, 1.08, 2)
    else:
        # Whole pixels, since interpolation blurs and slices in use have had none.
        turn, centre = np.eye(2), np.floor(centre) + 0.5
    turn = turn * (random.choice([-1, 1]), 1)
    theta = np.column_stack([turn * crop_size, 2 * centre + 1 - size]) / size[:, None]
    return functional.affine_grid(torch.tensor(theta[None]).float(), [1, 1, *crop], False)


def _in_view(crop: tuple[int, int], random: Random) -> Tensor:
    """A round or a square field of view that may cut the chest."""
    centre = np.array(crop) * random.uniform(0.25, 0.75, 2)
    y, x = (np.abs(a - c) for a, c in zip(np.indices(crop, sparse=True), centre, strict=True))
    distance = np.hypot(y, x) if random.random() < 0.6 else np.maximum(y, x)
    return torch.from_numpy(distance < random.uniform(35, 75))


def _add_emphysema(layers: Tensor, random: Random) -> None:
    """Lung with no texture gets no first mask, and a network that never saw that follows suit."""
    hu, mask, lung, _ = layers
    coarse = torch.from_numpy(random.standard_normal((1, 1, 7, 9), np.float32))
    field = functional.interpolate(coarse, hu.shape, mode="bicubic")[0, 0] + random.uniform(-0.5, 2)
    share = field.clamp(0, random.uniform(0.6, 1))
    # Vessels stay, unless it is a bulla.
    densest = random.choice([-750, -750, -300])
    hu += (random.uniform(-1015, -960) - hu) * share * lung * (hu < densest)
    # Everywhere, or the edge of the faded part would give the label away.
    mask *= 1 - share


def _varied(layers: Tensor, crop: tuple[int, int], random: Random) -> Tensor:
    """One slice (4, y, x), moved at random into a crop."""
    grid = _grid(layers.shape[1:], crop, random)
    return functional.grid_sample((layers - OUTSIDE)[None], grid, align_corners=False)[0] + OUTSIDE


class Slices:
    """Draws from the files of `store_inputs`, without holding them in memory."""

    def __init__(self, files: list[Path]) -> None:
        self._files = files
        counts = np.array([len(np.load(path, mmap_mode="r")) for path in files])
        real = np.array([path.name.endswith(REAL_SLICES) for path in files])
        self.count = int(counts.sum())
        odds = np.where(real, REAL_SHARE, 1 - REAL_SHARE) * counts
        odds /= np.where(real, counts[real].sum(), counts[~real].sum())
        self._odds = odds / odds.sum()

    def draw(self, crop: tuple[int, int], random: Random) -> Tensor:
        stored = np.load(self._files[random.choice(len(self._files), p=self._odds)], mmap_mode="r")
        layers = torch.from_numpy(stored[random.integers(len(stored))].astype(np.float32)) / UNITS
        layers = _varied(layers, crop, random)
        if random.random() < EMPHYSEMA_SHARE:
            _add_emphysema(layers, random)
        layers[0] += random.normal(0, 8)
        if random.random() < 0.08:
            layers = torch.where(_in_view(crop, random), layers, OUTSIDE)
        return layers
