"""Forests that mend the prior: each says how much lung a supervoxel has beyond the field so far.

A leaf holds that difference, from -1 to 1, as a number from 0 to 1. So a forest that has seen
nothing like a supervoxel leaves it as it is.
"""

from dataclasses import dataclass

import numpy as np

from pathlung.compute.threads import concurrently
from pathlung.forest.model import Model, Settings
from pathlung.forest.surroundings import describe_surroundings
from pathlung.forest.trees import Forest
from pathlung.imaging.filters import blur
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import dilate
from pathlung.stages.chest import Chest, Decision
from pathlung.stages.descriptors import Features, as_matrix, describe_texture
from pathlung.stages.supervoxels import Supervoxels, slic

SMOOTHING_VOXELS = 0.7
SOME_FLUID = 0.05


@dataclass(frozen=True)
class Candidates:
    """The supervoxels that a pass may change, with their descriptors."""

    supervoxels: Supervoxels
    features: Features

    @classmethod
    def of(
        cls, chest: Chest, field: np.ndarray, settings: Settings, *, everywhere: bool
    ) -> "Candidates":
        """The first pass keeps near the prior. Users' passes, which follow, may change anything."""
        if everywhere:
            space = dilate(chest.cage.hull, 2)
        else:
            space = chest.cage.search_space & dilate(
                field > 0.2, round(settings.reach_mm / VOXEL_MM)
            )
        supervoxels = slic(chest.hu, space, settings.step_mm)
        surroundings, texture = concurrently(
            lambda: describe_surroundings(chest, field, supervoxels),
            lambda: describe_texture(chest.hu, supervoxels.keypoints, settings.texture),
        )
        return cls(supervoxels, texture | surroundings)

    def corrected(self, field: np.ndarray, forest: Forest) -> np.ndarray:
        change = 2 * forest.predict(as_matrix(self.features, forest.names)) - 1
        mended = blur(self.supervoxels.paint(change), 0.8)
        mended += field
        return mended.clip(0, 1, out=mended)


def prior_alone(chest: Chest) -> Decision:
    field = np.maximum(chest.prior.lung, chest.aerated)
    return Decision(chest.aerated, field, field, {}, SMOOTHING_VOXELS)


def correct(chest: Chest, model: Model) -> Decision:
    field, images = prior_alone(chest).field, {}
    for number, forest in enumerate(model.passes):
        candidates = Candidates.of(chest, field, model.settings, everywhere=number > 0)
        field, images["supervoxels"] = (
            candidates.corrected(field, forest),
            candidates.supervoxels.labels,
        )
        if not number:
            # The shipped forest removes neither air nor fluid, whose layers are thinner than a
            # supervoxel.
            kept = np.maximum(chest.aerated, chest.prior.lung * (chest.prior.fluid > SOME_FLUID))
            np.maximum(field, kept, out=field)
    return Decision(chest.aerated & (field > 0.5), field, field, images, SMOOTHING_VOXELS)
