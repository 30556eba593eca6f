"""Forests that judge each supervoxel by itself: the paper's, and all of format 1.

Each pass after the first also reads the answer of the one before.
"""

from dataclasses import replace

import numpy as np

from pathlung.compute.threads import concurrently
from pathlung.forest.model import Model, Settings
from pathlung.imaging.grid import convert_points
from pathlung.stages.chest import Chest, Decision
from pathlung.stages.descriptors import as_matrix, describe_texture
from pathlung.stages.merging import merge, weigh_probability
from pathlung.stages.supervoxels import Supervoxels, slic
from pathlung.volume import Volume


def describe_own_pixels(
    volume: Volume, chest: Chest, points: np.ndarray, settings: Settings
) -> dict[str, np.ndarray]:
    """The paper's descriptors, at voxel indices (n, 3) of the working grid."""
    return describe_texture(
        volume.hu, convert_points(points, chest.edges_mm, volume.edges_mm), settings.texture
    )


def _with_context(chest: Chest, supervoxels: Supervoxels, model: Model) -> np.ndarray:
    from pathlung.forest.consensus import Consensus
    from pathlung.forest.context import describe_context
    from pathlung.forest.frame import Frame

    frame, points = Frame.of(chest), supervoxels.keypoints
    context, texture = concurrently(
        lambda: describe_context(frame, points),
        lambda: describe_texture(chest.hu, points, model.settings.texture),
    )
    features, (first, *later) = texture | context, model.passes
    probability = first.predict(as_matrix(features, first.names))
    consensus = Consensus(supervoxels, chest.aerated, frame.spine)
    for forest in later:
        active, answers = consensus.describe(probability)
        answers |= {name: features[name][active] for name in forest.names if name in features}
        probability[active] = forest.predict(as_matrix(answers, forest.names))
    return probability


def decide(volume: Volume, chest: Chest, model: Model) -> Decision:
    settings, space, first = model.settings, chest.cage.search_space, model.passes[0]
    supervoxels = slic(chest.hu, space, settings.step_mm)
    if not len(supervoxels.keypoints):
        answers = np.zeros(0, np.float32)
    elif settings.method == "paper":
        features = describe_own_pixels(volume, chest, supervoxels.keypoints, settings)
        answers = first.predict(as_matrix(features, first.names))
    else:
        answers = _with_context(chest, supervoxels, model)
    decision = decision_from(chest, supervoxels.paint(answers), settings)
    return replace(decision, images={"supervoxels": supervoxels.labels})


def decision_from(chest: Chest, probability: np.ndarray, settings: Settings) -> Decision:
    rules = settings.threshold, settings.support_mm, settings.bulk_gain
    diseased = weigh_probability(probability, chest.cage.search_space, *rules)
    return Decision(
        chest.aerated, probability, merge(chest.aerated, diseased, chest.prior.airways), {}
    )
