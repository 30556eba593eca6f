"""What the prior's two networks learn from: simulated chests, cut as scanners cut them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from torch import nn

from pathlung.imaging.filters import shrink
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import bounding_box
from pathlung.imaging.sampling import rolled
from pathlung.prior.fields import LAYOUT as FIELDS
from pathlung.prior.posture import CELL_VOXELS
from pathlung.prior.posture import LAYOUT as POSTURE
from pathlung.simulation.decoys import make_head
from pathlung.simulation.noise import Random
from pathlung.simulation.patients import simulate
from pathlung.simulation.phantom import make_phantom
from pathlung.simulation.subject import AIRWAY, FLUID, LESION, LUNG, ON_LEFT, UNKNOWN
from pathlung.simulation.variation import Host
from pathlung.training.hosts import make_host, tumours_of
from pathlung.training.networks.loop import fit_network
from pathlung.training.networks.stream import ahead, box_near, cut
from pathlung.training.networks.volume_net import Lesson, VolumeNet, as_tensors, learn_from
from pathlung.volume import AIR_HU, Volume, even_edges

# Several shapes, or the network would find the lungs by their distance from the border.
CROPS = ((96, 96, 112), (64, 112, 144), (128, 96, 80), (112, 80, 112), (48, 128, 160))
POSTURE_CROP = (48, 64, 64)
# Simulating is as slow as learning, so a chest serves several steps before it leaves the pool.
STEPS_PER_CHEST, POOL = 5, 240
MIRRORED_SHARE = 0.25
DENSE = np.uint8(64)


def make_networks() -> nn.ModuleDict:
    return nn.ModuleDict(
        {
            "fields": VolumeNet(FIELDS, (32, 32, 64, 96), (0, 2, 2, 3)),
            "posture": VolumeNet(POSTURE, (16, 32, 48), (1, 2, 3)),
        }
    )


def _field_tables() -> tuple[np.ndarray, np.ndarray]:
    codes = np.arange(128)
    lung, left, fluid, airway, unknown, lesion, dense = (
        codes & bit > 0 for bit in (LUNG, ON_LEFT, FLUID, AIRWAY, UNKNOWN, LESION, DENSE)
    )
    # A missed tumour is worse than a vessel too many.
    weights = (
        1 + 0.8 * (lesion & dense) + 1.5 * fluid,
        0.02 + 0.3 * lung,
        0.1 + 0.5 * lung,
        0.3 + 0 * lung,
    )
    return np.stack([lung, left, fluid, airway], 1), np.stack(weights, 1) * ~unknown[:, None]


class Lessons:
    def __init__(self, hosts: Sequence[Host], odds: Sequence[float], seed: int) -> None:
        self._hosts, self._odds, self._seed = hosts, np.divide(odds, sum(odds)), seed
        self._tumours = [tumour for host in hosts for tumour in tumours_of(host)]
        self._chest = lru_cache(POOL + 20)(self._simulate)
        self._noise = np.random.default_rng(0).standard_normal(2**22, np.float32)

    def _simulate(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """HU, marks, and some places in the lung."""
        random = np.random.default_rng([self._seed, number])
        if number % 97 == 40:
            chest = make_head(random)
        else:
            host = self._hosts[random.choice(len(self._hosts), p=self._odds)]
            chest = simulate(_phantom(random) if number % 59 == 20 else host, random, self._tumours)
        marks = chest.marks() | (chest.hu > -300) * DENSE
        places = np.argwhere(chest.lung[::5, ::5, ::5]) * 5
        places = places if len(places) else np.array([marks.shape]) // 2
        return np.rint(chest.hu.clip(AIR_HU, 3000)).astype(np.int16), marks, places

    def _scan(self, step: int, random: Random) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A chest from the pool, as much of it as a scan may hold, and a place in its lung."""
        newest = 6 + step // STEPS_PER_CHEST
        hu, marks, places = self._chest(int(random.integers(max(newest - POOL, 0), newest)))
        low, high = places[:, 0].min(), places[:, 0].max() + 1
        first, last = low - random.integers(-6, 50), high + random.integers(-2, 40)
        if (choice := random.random()) < 0.2:
            first = random.integers(low - 30, high)
            last = first + random.choice([1, 3, 12, 25, 40, 60])
        elif choice < 0.26:
            first = high - random.integers(6, 40)
        first = int(np.clip(first, 0, len(hu) - 1))
        levels = slice(first, max(last, first + 1))
        hu, marks, places = hu[levels], marks[levels], places - (first, 0, 0)
        place = (places[random.integers(len(places))] + places.mean(axis=0)) / 2
        if random.random() < 0.2:
            hu, marks = _narrowed(hu, marks, places.mean(axis=0), random)
        return hu, marks, place

    def _noisy(self, hu: np.ndarray, random: Random) -> np.ndarray:
        start = random.integers(len(self._noise) - hu.size)
        noise = self._noise[start : start + hu.size].reshape(hu.shape)
        changed = noise * np.float32(random.choice([0, 3, 6, 12, 22])) + np.float32(
            random.normal(0, 7)
        )
        return hu + changed * (hu > AIR_HU)

    def field_lesson(self, step: int, size: tuple[int, ...], random: Random) -> Lesson:
        hu, marks, place = self._scan(step, random)
        if random.random() < 0.25:
            place = random.uniform(0, hu.shape)
        box = box_near(place + random.normal(0, 6, 3), size, hu.shape, random.integers(0, 10, 3))
        codes = cut(marks, box, UNKNOWN)
        beyond = np.arange(box[0].start, box[0].stop)
        codes[(beyond < 0) | (beyond >= len(hu))] = UNKNOWN
        hu = self._noisy(cut(hu, box, AIR_HU), random)
        if random.random() < MIRRORED_SHARE:
            hu, codes = hu[..., ::-1].copy(), codes[..., ::-1] ^ ON_LEFT
        return Lesson(hu[None], codes, *_field_tables())

    def posture_lesson(self, step: int, random: Random) -> Lesson:
        hu, marks, place = self._scan(step, random)
        images = [shrink(image, CELL_VOXELS) for image in (hu, marks & LUNG)]
        upright, mirrored = random.random(2) < 0.5
        flips = (0,) * (not upright) + (2,) * bool(mirrored)
        # Most patients lie on their back or front, under a header that may be wrong.
        angle = random.choice([0, np.pi, random.uniform(0, 2 * np.pi)], p=(0.25, 0.15, 0.6))
        box = box_near(place / CELL_VOXELS, POSTURE_CROP, images[0].shape, np.zeros(3))
        levels = np.arange(box[0].start, box[0].stop)
        hu, lung = (np.flip(image[levels.clip(0, len(image) - 1)], flips) for image in images)
        hu, lung = rolled(hu, -angle, POSTURE_CROP, AIR_HU), rolled(lung, -angle, POSTURE_CROP, 0)
        pose = ((1 + np.cos(angle)) / 2, (1 + np.sin(angle)) / 2, upright)
        targets, weights = [[0, *pose], [1, *pose]], [[0.5, 0, 0, 0], [0.8, 3, 3, 1]]
        return Lesson(
            self._noisy(hu, random)[None],
            (lung > 0.5).view(np.uint8),
            np.array(targets),
            np.array(weights),
        )


def _narrowed(
    hu: np.ndarray, marks: np.ndarray, middle: np.ndarray, random: Random
) -> tuple[np.ndarray, np.ndarray]:
    """A round or square field of view that cuts the chest, as for the heart or for one lung."""
    centre = middle[1:] + random.normal((-6, 5), 7)
    if random.random() < 0.25:
        centre[1] += random.choice([-30, 25])
    y, x = np.abs(np.indices(hu.shape[1:]) - centre[:, None, None])
    distance = np.hypot(y, x) if random.random() < 0.55 else np.maximum(y, x)
    seen = distance < random.uniform(75, 160) / VOXEL_MM
    box = (slice(None), *bounding_box(seen[None])[1:]) if random.random() < 0.5 else (slice(None),)
    padding = np.int16(random.choice([AIR_HU, AIR_HU, AIR_HU, -1000, 0]))
    out = np.full(hu.shape, AIR_HU, np.int16)
    out[box] = np.where(seen, hu, padding)[box]
    return out, np.where(seen, marks, marks & ON_LEFT)


def _phantom(random: Random) -> Host:
    """Users try a tool on drawn chests too."""
    phantom = make_phantom((3.2, 2.4, 2.4), diseased=False, seed=int(random.integers(1000, 2**31)))
    volume = Volume(phantom.hu, even_edges(phantom.hu.shape, phantom.spacing_mm))
    airways = np.zeros(phantom.hu.shape, bool)
    airways[55:, 45:68, 65:90] = True
    return make_host(volume, phantom.labels, airways & (phantom.hu < -300), None)


def fit_prior(
    networks: nn.ModuleDict, hosts: Sequence[Host], odds: Sequence[float], steps: int,
    checkpoint: Path, report: Callable[[str], None], rate: float = 1,
) -> None:  # fmt: skip
    lessons = Lessons(hosts, odds, steps)

    def make(step: int) -> dict[str, Any]:
        random = np.random.default_rng([steps, step])
        size = CROPS[random.integers(len(CROPS))]
        return {
            "fields": as_tensors(
                FIELDS, [lessons.field_lesson(step, size, random) for _ in range(2)]
            ),
            "posture": as_tensors(
                POSTURE, [lessons.posture_lesson(step, random) for _ in range(2)]
            ),
        }

    with ahead(make, steps) as take:

        def learn(step: int) -> float:
            errors = [
                learn_from(cast(VolumeNet, networks[name]), batch)
                for name, batch in take(step).items()
            ]
            return errors[0]

        fit_network(networks, learn, steps, checkpoint, report, rate)
