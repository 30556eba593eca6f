"""Descriptors of the forest's last answer, which its next pass reads.

They let a supervoxel follow its neighbours, the other lung and the shape found so far.
"""

from functools import cached_property

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import concurrently
from pathlung.forest.probes import AXES, CELL_MM, DIRECTIONS, Features, Probes, signed_distance
from pathlung.forest.spine import Spine
from pathlung.imaging.filters import blur, shrink
from pathlung.stages.supervoxels import Supervoxels

# Neighbours that differ by this much share about half of their opinion.
ALIKE_HU = {"alike": 22, "same": 6}
# Where the probability round about is lower, the answer stands.
SETTLED = 0.02


@kernel
def _diffuse(
    neighbours: np.ndarray, weights: np.ndarray, values: np.ndarray, rounds: int, spare: np.ndarray
) -> None:
    """Two steps of weighted averaging a round, to `spare` and back."""
    for _ in range(2 * rounds):
        for i in range(len(neighbours)):
            total = np.float32(0)
            for k in range(neighbours.shape[1]):
                total += weights[i, k] * values[neighbours[i, k]]
            spare[i] = total
        values, spare = spare, values


class Consensus:
    """The parts that stay the same from pass to pass."""

    def __init__(self, supervoxels: Supervoxels, aerated: np.ndarray, spine: Spine) -> None:
        self.supervoxels, self.aerated, self.spine = supervoxels, aerated, spine

    @cached_property
    def air(self) -> np.ndarray:
        return shrink(self.aerated)

    @cached_property
    def _graph(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Each supervoxel and its 18 lattice neighbours, weighted by nearness and likeness."""
        cells, hu = self.supervoxels.cells + 1, self.supervoxels.mean_hu
        lattice = np.full(cells.max(axis=0) + 2, -1, np.int32)
        lattice[*cells.T] = np.arange(len(cells))
        offsets = np.indices((3, 3, 3)).reshape(3, -1).T - 1
        offsets = offsets[np.abs(offsets).sum(axis=1) < 3]
        strides = np.array(lattice.strides) // lattice.itemsize
        neighbours = lattice.take((cells @ strides)[:, None] + offsets @ strides)
        nearness = np.exp(-0.5 * np.abs(offsets).sum(axis=1), dtype=np.float32)
        gaps = hu.take(neighbours) - hu[:, None]
        weights = {}
        for name, alike_hu in ALIKE_HU.items():
            raw = (neighbours >= 0) * nearness / (1 + np.square(np.square(gaps / alike_hu)))
            weights[name] = raw / raw.sum(axis=1)[:, None]
        return np.maximum(neighbours, 0).astype(np.uint32), weights

    def describe(self, probability: np.ndarray) -> tuple[np.ndarray, Features]:
        """The supervoxels worth another look, and their descriptors."""
        dense = shrink(self.supervoxels.paint(probability))
        nearby = blur(dense, 8 / CELL_MM)
        cells = self.supervoxels.keypoints // 2
        active = np.flatnonzero(np.maximum(nearby[*cells.T], probability) > SETTLED)
        probes = Probes.at(self.supervoxels.keypoints[active], self.spine)
        lung = dense + self.air
        parts = concurrently(
            lambda: self._shape(probes, lung) | probes.read({"dense_8": nearby}),
            lambda: self._likeness(probability, active),
            lambda: self._outline(probes, lung, dense),
        )
        return active, parts[0] | parts[1] | parts[2]

    def _likeness(self, probability: np.ndarray, active: np.ndarray) -> Features:
        hu = self.supervoxels.mean_hu
        features = {
            "last": probability[active],
            "supervoxel_hu": hu[active],
            # Trees draw thresholds from a feature's range, so soft tissue gets a range of its own.
            "supervoxel_soft_hu": np.clip(hu[active], -20, 90),
            "supervoxel_size": self.supervoxels.sizes[active],
        }
        neighbours, weights = self._graph
        for name in ALIKE_HU:
            spread, done = probability.astype(np.float32), 0
            for rounds in (1, 4, 12):
                _diffuse(neighbours, weights[name], spread, rounds - done, np.empty_like(spread))
                features[f"{name}_{rounds}"], done = spread[active], rounds
        # Whether the tissue has the density of the disease near it, or of what surrounds that.
        cells = self.supervoxels.cells
        tissue = (np.abs(hu - 40) < 90) * self.supervoxels.sizes

        def nearby_hu(weights: np.ndarray) -> np.ndarray:
            sums = np.zeros((2, *(cells.max(axis=0) + 1)), np.float32)
            sums[:, *cells.T] = weights * hu, weights
            total, weight = (blur(part, 2.5)[*cells[active].T] for part in sums)
            return np.clip(hu[active] - total / (weight + 1e-6), -50, 50)

        inside, outside = (nearby_hu(tissue * p**3) for p in (probability, 1 - probability))
        # Disease that reaches the diaphragm is often of one density from its top down.
        sure = tissue * (probability > 0.8) * (hu > -20)
        usual = np.average(hu, weights=sure) if sure.any() else 40
        return features | {
            "unlike_disease_hu": np.minimum(np.abs(hu[active] - usual), 40),
            "above_disease_hu": inside,
            "above_surroundings_hu": outside,
            "likeness": np.abs(outside) - np.abs(inside),
        }

    def _shape(self, probes: Probes, lung: np.ndarray) -> Features:
        fields = {f"lung_{mm}": blur(lung, mm / CELL_MM) for mm in (4, 9, 20)}
        features = probes.read(
            fields | {"lung_distance": signed_distance(lung > 0.5, 8)}, mirror=True
        )
        features |= probes.read_around({"lung": fields["lung_4"]}, tuple(DIRECTIONS), (12,))
        return features | probes.read_around({"lung": fields["lung_9"]}, AXES, (30,))

    def _outline(self, probes: Probes, lung: np.ndarray, dense: np.ndarray) -> Features:
        to_lung, to_outside, to_sure = probes.rays(lung > 0.5, lung < 0.2, dense > 0.8)
        return probes.read({"dense_20": blur(dense, 20 / CELL_MM)}) | {
            "rays_lung_gap": (to_lung[::2] + to_lung[1::2]).min(axis=0),
            "rays_lung_mean": to_lung.mean(axis=0),
            "rays_outside_mean": to_outside.mean(axis=0),
            "rays_outside_down": to_outside[1],
            "rays_sure_first": (to_sure < to_outside).sum(axis=0),
        }
