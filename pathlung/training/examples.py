"""Training examples: a chest's supervoxels, their descriptors and their true labels.

They wait on disk, since every pass of the forest reads them all and hundreds do not fit in memory.
"""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from pathlung import pipeline
from pathlung.anatomy.sides import split_sides
from pathlung.anatomy.spine import Spine
from pathlung.cases.reference import Reference
from pathlung.errors import NoLungsError
from pathlung.forest import voting
from pathlung.forest.consensus import Consensus
from pathlung.forest.model import Settings
from pathlung.imaging.filters import blur, resample
from pathlung.imaging.grid import VOXEL_MM, nearest
from pathlung.simulation.disease import Random, add_disease
from pathlung.simulation.mimics import add_mimics
from pathlung.simulation.variation import Host, vary_scanner, vary_tissues
from pathlung.stages.chest import Chest
from pathlung.stages.descriptors import as_matrix
from pathlung.stages.supervoxels import Supervoxels, slic
from pathlung.volume import Volume, even_edges

# Below one half, because a missed tumour is worse than a vessel too many.
SETTINGS = Settings("forest", threshold=0.25, bulk_gain=0.55)
UNKNOWN = -1
REAL_EXAMPLE = "real.npz"


@dataclass(frozen=True)
class Example:
    """`truth` is 1 for lung, 0 for other tissue, or UNKNOWN; one row a supervoxel."""

    names: tuple[str, ...]
    features: np.ndarray
    truth: np.ndarray
    supervoxels: Supervoxels
    aerated: np.ndarray
    spine: Spine

    def consensus(self) -> Consensus:
        return Consensus(self.supervoxels, self.aerated, self.spine)

    def save(self, path: Path) -> None:
        arrays = vars(self.supervoxels) | vars(self.spine) | vars(self)
        del arrays["supervoxels"], arrays["spine"]
        arrays["labels"] = arrays["labels"].astype(np.min_scalar_type(len(self.truth)))
        np.savez(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Example":
        with np.load(path) as a:
            labels, *others = (a[field.name] for field in fields(Supervoxels))
            supervoxels = Supervoxels(labels.astype(np.int32), *others)
            spine = Spine(a["y"], a["x"], float(a["roll"]))
            names = tuple(a["names"].tolist())
            return cls(names, a["features"], a["truth"], supervoxels, a["aerated"], spine)


def make_example(
    volume: Volume, chest: Chest, lung: np.ndarray, known: np.ndarray, settings: Settings
) -> Example:
    """`lung` and `known` are shares of each of the chest's working voxels."""
    supervoxels = slic(chest.hu, chest.cage.search_space, settings.step_mm)
    features = voting.describe(volume, chest, supervoxels.keypoints, settings)
    inside, sure = (supervoxels.mean_of(image) for image in (lung, known))
    truth = np.where(sure > 0.7, inside > 0.5, UNKNOWN).astype(np.int8)
    matrix = as_matrix(features, tuple(features))
    return Example(tuple(features), matrix, truth, supervoxels, chest.aerated, chest.spine)


def reference_shares(
    volume: Volume, chest: Chest, reference: Reference
) -> tuple[np.ndarray, np.ndarray]:
    """How much of each working voxel is lung, and how much of it can be trusted as a label."""

    def share(mask: np.ndarray) -> np.ndarray:
        return resample(mask, volume.edges_mm, chest.edges_mm)

    lung = share(reference.lung)
    known = (
        np.ones_like(lung) if reference.drawn is None else share(reference.drawn | reference.lung)
    )
    # Contours for radiotherapy leave out tumours and vessels that lung nearly surrounds.
    known[(lung < 0.5) & (blur(np.maximum(lung, chest.aerated), 3) > 0.62)] = 0
    return lung, known


def make_host(volume: Volume, chest: Chest, reference: Reference | None) -> Host:
    """Where nobody drew, the aerated lung stands in for a reference (model-labelled)."""
    labels = pipeline.aerated_labels(volume, chest)
    if reference is not None:
        added = resample(reference.lung, volume.edges_mm, chest.edges_mm)
        sides = nearest(
            split_sides(chest, chest.aerated | (added > 0.5)), chest.edges_mm, volume.edges_mm
        )
        labels = np.where(reference.lung, sides, labels)
    return Host.of(volume, labels, chest.edges_mm)


def simulate(host: Host, random: Random) -> tuple[Volume, np.ndarray]:
    """A new diseased chest on the working grid, and its lung field."""
    hu, lung, sides = host.reshaped(random)
    hu, lung = add_mimics(hu, lung, sides, random)
    hu = vary_tissues(hu, lung, random)
    if random.random() < 0.88:
        hu, lung = add_disease(hu, lung, sides, random)
    hu, lung = vary_scanner(hu, lung, random)
    return Volume(np.rint(hu), even_edges(hu.shape, (VOXEL_MM,) * 3)), lung


def simulated_example(host: Host, settings: Settings, random: Random) -> Example | None:
    """None if the disease left no air to start from."""
    volume, lung = simulate(host, random)
    try:
        chest = pipeline.survey_chest(*pipeline.locate_chest(volume))
    except NoLungsError:
        return None
    share = resample(lung, volume.edges_mm, chest.edges_mm)
    return make_example(volume, chest, share, np.ones_like(share), settings)


def write_examples(
    volume: Volume, chest: Chest, reference: Reference | None, folder: Path, count: int, seed: int
) -> None:
    """One real example, if there is a reference, and `count` simulated ones."""
    if reference is not None:
        shares = reference_shares(volume, chest, reference)
        make_example(volume, chest, *shares, SETTINGS).save(folder / REAL_EXAMPLE)
    host = make_host(volume, chest, reference) if count else None
    for number in range(count):
        assert host is not None
        example = simulated_example(host, SETTINGS, np.random.default_rng([seed, number]))
        if example is not None:
            example.save(folder / f"simulated_{number}.npz")
