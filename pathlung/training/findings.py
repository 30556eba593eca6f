"""What the network of findings learns from: outlined lesions, and normal lungs made ill."""

from collections.abc import Sequence

import numpy as np

from pathlung.findings.detect import HEALTHY_HU, LAYOUT, VOXEL_MM, lung_level
from pathlung.imaging.filters import blur, resample
from pathlung.simulation.disease import add_disease
from pathlung.simulation.haze import add_ground_glass, vary_lung
from pathlung.simulation.noise import Random
from pathlung.simulation.subject import FLUID, LESION, LUNG, UNKNOWN, Subject
from pathlung.simulation.variation import HOST_MM, Host
from pathlung.training.hosts import tumours_of
from pathlung.training.networks.stream import box_near, cut
from pathlung.training.networks.volume_net import Lesson, VolumeNet
from pathlung.volume import AIR_HU, even_edges

CROP, BATCH = (32, 64, 64), 6
# Real lesions are few and normal lungs easy, so most crops come from the former.
ODDS = {"outlined": 0.56, "normal": 0.36, "tumour": 0.08}
# For the codes: outside or not known, healthy lung, lesion.
TARGETS, WEIGHTS = np.array([[0], [0], [1]]), np.array([[0], [1], [2]])


def make_network() -> VolumeNet:
    return VolumeNet(LAYOUT, (32, 32, 48), (0, 2, 2))


class Lessons:
    """`complete` says of each host whether all of its disease is outlined."""

    def __init__(self, hosts: Sequence[Host], complete: Sequence[bool]) -> None:
        self._groups: dict[str, list[tuple[Host, float, np.ndarray, np.ndarray]]] = {}
        for host, whole in zip(hosts, complete, strict=True):
            lung, ill = (np.argwhere(host.marks[::3, ::3, ::3] & bit) * 3 for bit in (LUNG, LESION))
            if whole or len(ill):
                kind = "normal" if not len(ill) else "outlined" if whole else "tumour"
                self._groups.setdefault(kind, []).append(
                    (host, lung_level(host.hu, host.marks & LUNG > 0), lung, ill)
                )
        self._tumours = [tumour for host in hosts for tumour in tumours_of(host)]

    def _crop(self, host: Host, place: np.ndarray, random: Random) -> Subject:
        # Whole voxels half of the time, since resampling blurs and scans in use have had none.
        scale = random.uniform(0.8, 1.25) if random.random() < 0.5 else 1
        steps = np.divide(VOXEL_MM, HOST_MM) * scale
        size = tuple(np.ceil(steps * CROP).astype(int))
        box = box_near(place + random.normal(0, 12, 3), size, host.hu.shape, np.full(3, 4))
        source, target = even_edges(size, (1, 1, 1)), even_edges(CROP, tuple(steps))
        hu = resample(cut(host.hu, box, AIR_HU), source, target)
        nearest = np.ix_(
            *(
                (edges[:-1] + step / 2).astype(int)
                for edges, step in zip(target, steps, strict=True)
            )
        )
        marks = cut(host.marks, box, 0)[nearest]
        flips = tuple(axis for axis, share in enumerate((0.3, 0.1, 0.5)) if random.random() < share)
        return Subject.of(np.flip(hu, flips).copy(), np.flip(marks, flips))

    def lesson(self, random: Random) -> Lesson:
        odds = np.array([ODDS[kind] for kind in self._groups])
        kind = random.choice(list(self._groups), p=odds / odds.sum())
        host, level, lung, ill = self._groups[kind][random.integers(len(self._groups[kind]))]
        places = ill if kind == "tumour" or (len(ill) and random.random() < 0.6) else lung
        chest = self._crop(host, places[random.integers(len(places))], random)
        if kind == "tumour":
            # Its contour takes in a margin of air, and other disease is not outlined.
            chest.lesion &= chest.hu > -600
            chest.unknown |= ~chest.lesion & (chest.hu > -780)
        level += (level + 1000) * vary_lung(chest, random)
        if kind == "normal" and random.random() < 0.25:
            add_disease(chest, random, self._tumours)
        elif kind == "normal" and random.random() < 0.2:
            add_ground_glass(chest, random)
        hu = chest.hu + (chest.hu - blur(chest.hu, 0.8)) * random.uniform(-0.8, 0.7)
        if random.random() < 0.2:
            hu = blur(hu, (random.uniform(0.5, 1.1), 0, 0))
        hu += random.standard_normal(CROP, np.float32) * random.choice([0, 5, 12, 28])
        shift = random.normal(0, 12)
        level = np.clip(level + shift + random.normal(0, 8), *HEALTHY_HU)
        known = chest.lung & (chest.marks() & (UNKNOWN | FLUID) == 0)
        codes = known * (np.uint8(1) + chest.lesion)
        return Lesson(
            np.stack([hu + shift, chest.lung, hu + shift - level], dtype=np.float32),
            codes,
            TARGETS,
            WEIGHTS,
        )
