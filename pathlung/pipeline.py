"""The order of the stages."""

from dataclasses import dataclass, replace

import numpy as np

from pathlung.errors import NoLungsError
from pathlung.methods import AnyModel
from pathlung.model import Model, Settings
from pathlung.notice import Notice
from pathlung.stages.airways import find_airways
from pathlung.stages.body import TISSUE_HU, find_body
from pathlung.stages.boundary import attached, draw_boundary, merge, weigh_votes
from pathlung.stages.bowel import without_bowel
from pathlung.stages.chest import Chest
from pathlung.stages.connectedness import connected_mask
from pathlung.stages.consensus import Consensus
from pathlung.stages.context import describe_context
from pathlung.stages.descriptors import as_matrix, describe_texture
from pathlung.stages.flags import check_result
from pathlung.stages.grid import VOXEL_MM, convert_points, crop_edges, working_grid
from pathlung.stages.morphology import bounding_box
from pathlung.stages.posture import contradicted_axes
from pathlung.stages.probes import Features
from pathlung.stages.ribcage import find_rib_cage
from pathlung.stages.seeds import find_seeds, lung_cores
from pathlung.stages.sides import split_sides
from pathlung.stages.spine import find_spine
from pathlung.stages.supervoxels import Supervoxels, slic
from pathlung.volume import Edges, Volume

# How far solid lung may reach above and below the last aerated lung.
CHEST_MARGIN_MM = 90
# Within the network's mask, darker lung holds air even where fuzzy connectedness did not get to it.
AERATED_HU = -700


def locate_chest(volume: Volume) -> tuple[np.ndarray, Edges, np.ndarray, np.ndarray]:
    """The working grid cropped to the chest: HU, edges, the body and a rough mask of lung."""
    hu, edges = working_grid(volume)
    box = bounding_box(hu > TISSUE_HU, 2)
    hu, edges = hu[box], crop_edges(edges, box)
    body = find_body(hu)
    lungs = lung_cores(hu, body) > 0
    if not lungs.any():
        raise NoLungsError("found no aerated lung; a CT of the chest is needed")
    levels = bounding_box(lungs, round(CHEST_MARGIN_MM / VOXEL_MM))[0]
    box = (levels, *bounding_box(body[levels], 2)[1:])
    hu, body, lungs = (np.ascontiguousarray(array[box]) for array in (hu, body, lungs))
    return hu, crop_edges(edges, box), body, lungs


def survey_chest(hu: np.ndarray, edges: Edges, body: np.ndarray, lungs: np.ndarray) -> Chest:
    """Everything that needs no model, from what `locate_chest` returns."""
    spine = find_spine(hu, body, lungs)
    airways = find_airways(hu, body, spine)
    within = body & ~airways
    pieces = lung_cores(hu, within)
    if not pieces.any():
        raise NoLungsError("found airways but no aerated lung; a CT of the chest is needed")
    seeds = find_seeds(hu, pieces)
    air = connected_mask(hu, seeds, within)
    aerated = without_bowel(hu, air, pieces > 0)
    cage = find_rib_cage(hu, body, aerated, spine, settled=air | airways)
    return Chest(hu, edges, body, spine, seeds, airways, aerated, cage)


def describe(volume: Volume, chest: Chest, points: np.ndarray, settings: Settings) -> Features:
    """The first pass's descriptors, at voxel indices (n, 3) of the working grid."""
    if settings.method == "paper":
        own = convert_points(points, chest.edges_mm, volume.edges_mm)
        return describe_texture(volume.hu, own, settings.texture)
    return describe_texture(chest.hu, points, settings.texture) | describe_context(chest, points)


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


def aerated_labels(volume: Volume, chest: Chest) -> np.ndarray:
    """What fuzzy connectedness alone gives, on the scan's grid."""
    field = merge(chest)
    return draw_boundary(volume, chest, field, split_sides(chest, field > 0.5))


@dataclass(frozen=True)
class Stages:
    """Everything found on the way. `labels` is on the scan's grid, the rest on the chest's."""

    chest: Chest
    # What only this method has to show, by name.
    images: dict[str, np.ndarray]
    probability: np.ndarray
    sides: np.ndarray
    labels: np.ndarray
    notices: list[Notice]


@dataclass(frozen=True)
class Votes:
    """A method's answer on the working grid. `diseased` has the lung's surface at one half."""

    chest: Chest
    images: dict[str, np.ndarray]
    probability: np.ndarray
    diseased: np.ndarray


def forest_votes(volume: Volume, chest: Chest, model: Model) -> Votes:
    supervoxels = slic(chest.hu, chest.cage.search_space, model.settings.step_mm)
    probability = supervoxels.paint(classify(volume, chest, supervoxels, model))
    rules = model.settings.threshold, model.settings.support_mm, model.settings.bulk_gain
    diseased = weigh_votes(probability, chest.cage.search_space, *rules)
    return Votes(chest, {"supervoxels": supervoxels.labels}, probability, diseased)


def network_votes(chest: Chest, probability: np.ndarray, threshold: float) -> Votes:
    """The network alone says what is lung. The survey only tells which parts of that hold air."""
    lung = attached(probability > threshold, chest.aerated)
    aerated = lung & (chest.aerated | (chest.hu < AERATED_HU))
    if not aerated.any():
        raise NoLungsError("the U-Net found no lung; a CT of the chest is needed")
    chest = replace(chest, aerated=aerated, airways=chest.airways & ~lung)
    probability = np.where(aerated, 0, probability)
    return Votes(chest, {}, probability, weigh_votes(probability, chest.body, threshold, 0, 0))


def finish(volume: Volume, votes: Votes) -> Stages:
    """From votes to sides, labels and flags, alike for every method."""
    chest = votes.chest
    field = merge(chest, votes.diseased)
    lung = field > 0.5
    sides = split_sides(chest, lung)
    labels = draw_boundary(volume, chest, field, sides)
    notices = check_result(volume, chest, votes.probability, lung, sides)
    return Stages(chest, votes.images, votes.probability, sides, labels, notices)


def vote(volume: Volume, chest: Chest, model: AnyModel) -> Votes:
    if isinstance(model, Model):
        return forest_votes(volume, chest, model)
    seen = model.predict(chest.hu)
    votes = network_votes(chest, seen.probability, model.settings.threshold)
    return replace(votes, images={"denoised": seen.denoised, "first_mask": seen.first_mask})


def run(volume: Volume, chest: Chest, model: AnyModel) -> Stages:
    """The stages after `survey_chest`."""
    return finish(volume, vote(volume, chest, model))


def survey_upright(volume: Volume, *, trust_header: bool) -> tuple[Volume, Chest, tuple[int, ...]]:
    """Survey the chest, after flipping any axis along which anatomy contradicts the header."""
    hu, edges, body, lungs = locate_chest(volume)
    flips = () if trust_header else contradicted_axes(hu, body, lungs)
    if flips:
        volume = volume.flipped(flips)
        hu, edges, body, lungs = locate_chest(volume)
    return volume, survey_chest(hu, edges, body, lungs), flips


def added_disease(volume: Volume, stages: Stages) -> np.ndarray:
    """1 where the mask reaches beyond what fuzzy connectedness alone would give."""
    chest = stages.chest
    field = merge(chest)
    added = draw_boundary(volume, chest, field, stages.sides)
    return np.less(added, stages.labels, out=added.view(bool)).view(np.uint8)
