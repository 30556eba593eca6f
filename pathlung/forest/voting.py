"""What each method makes of a surveyed chest."""

from dataclasses import dataclass, replace

import numpy as np

from pathlung.anatomy.bowel import without_bowel
from pathlung.compute.threads import concurrently
from pathlung.errors import NoLungsError
from pathlung.forest.consensus import Consensus
from pathlung.forest.context import describe_context
from pathlung.forest.model import Model, Settings
from pathlung.forest.probes import Features
from pathlung.imaging.grid import convert_points
from pathlung.imaging.morphology import dilate
from pathlung.methods import AnyModel
from pathlung.stages.chest import Chest
from pathlung.stages.descriptors import as_matrix, describe_texture
from pathlung.stages.merging import attached, weigh_votes
from pathlung.stages.supervoxels import Supervoxels, slic
from pathlung.volume import Volume

# Within the network's mask, darker lung holds air even where fuzzy connectedness did not get to it.
SURE_AIR_HU = -700


def describe(volume: Volume, chest: Chest, points: np.ndarray, settings: Settings) -> Features:
    """The first pass's descriptors, at voxel indices (n, 3) of the working grid."""
    if settings.method == "paper":
        own = convert_points(points, chest.edges_mm, volume.edges_mm)
        return describe_texture(volume.hu, own, settings.texture)
    context, texture = concurrently(
        lambda: describe_context(chest, points),
        lambda: describe_texture(chest.hu, points, settings.texture),
    )
    return texture | context


def classify(volume: Volume, chest: Chest, supervoxels: Supervoxels, model: Model) -> np.ndarray:
    """Each supervoxel's probability of being diseased lung."""
    if not len(supervoxels.keypoints):
        return np.zeros(0, np.float32)
    features = describe(volume, chest, supervoxels.keypoints, model.settings)
    first, *later = model.passes
    probability = first.predict(as_matrix(features, first.names))
    consensus = Consensus(supervoxels, chest.aerated, chest.spine)
    for forest in later:
        active, answers = consensus.describe(probability)
        answers |= {name: features[name][active] for name in forest.names if name in features}
        probability[active] = forest.predict(as_matrix(answers, forest.names))
    return probability


@dataclass(frozen=True)
class Votes:
    """A method's answer on the working grid. `diseased` has the lung's surface at one half."""

    chest: Chest
    images: dict[str, np.ndarray]
    probability: np.ndarray
    diseased: np.ndarray
    # See `check_result`.
    soft_rim: bool = False


def forest_votes(volume: Volume, chest: Chest, model: Model) -> Votes:
    supervoxels = slic(chest.hu, chest.cage.search_space, model.settings.step_mm)
    probability = supervoxels.paint(classify(volume, chest, supervoxels, model))
    rules = model.settings.threshold, model.settings.support_mm, model.settings.bulk_gain
    diseased = weigh_votes(probability, chest.cage.search_space, *rules)
    return Votes(chest, {"supervoxels": supervoxels.labels}, probability, diseased)


def network_votes(chest: Chest, probability: np.ndarray, threshold: float) -> Votes:
    """The network says what is lung. One slice cannot show where a pocket of gas leads, though."""
    probability = probability * chest.body
    lung = attached(probability > threshold, chest.aerated)
    air = lung & (chest.aerated | (chest.hu < SURE_AIR_HU))
    if not air.any():
        raise NoLungsError("the U-Net found no lung; a CT of the chest is needed")
    aerated = without_bowel(chest.hu, air, air & chest.aerated)
    chest = replace(chest, aerated=aerated, airways=chest.airways & ~lung)
    probability *= ~(aerated | dilate(air & ~aerated))
    diseased = weigh_votes(probability, chest.body, threshold, 0, 0)
    return Votes(chest, {}, probability, diseased, soft_rim=True)


def vote(volume: Volume, chest: Chest, model: AnyModel) -> Votes:
    if isinstance(model, Model):
        return forest_votes(volume, chest, model)
    seen = model.predict(chest.hu)
    votes = network_votes(chest, seen.probability, model.settings.threshold)
    return replace(votes, images={"denoised": seen.denoised, "first_mask": seen.first_mask})
