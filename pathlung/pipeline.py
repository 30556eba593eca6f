"""The order of the stages: a survey that needs no model, a method's votes, and the mask."""

from dataclasses import dataclass

import numpy as np

from pathlung.anatomy.airways import find_airways
from pathlung.anatomy.body import TISSUE_HU, find_body
from pathlung.anatomy.bowel import without_bowel
from pathlung.anatomy.posture import contradicted_axes
from pathlung.anatomy.sides import AirSides, split_sides
from pathlung.anatomy.spine import Spine, find_spine
from pathlung.compute.threads import concurrently
from pathlung.errors import NoLungsError
from pathlung.forest.tissues import map_tissues
from pathlung.forest.voting import Votes, vote
from pathlung.imaging.grid import VOXEL_MM, crop_edges, working_grid
from pathlung.imaging.morphology import bounding_box
from pathlung.methods import AnyModel
from pathlung.notice import Notice
from pathlung.outline.boundary import draw_boundary, draw_smoothed, smooth_fields
from pathlung.outline.flags import check_result
from pathlung.stages.chest import Chest
from pathlung.stages.connectedness import connected_mask
from pathlung.stages.merging import merge
from pathlung.stages.ribcage import RibCage, find_rib_cage
from pathlung.stages.seeds import find_seeds, lung_cores
from pathlung.volume import Edges, Volume

# How far solid lung may reach above and below the last aerated lung.
CHEST_MARGIN_MM = 90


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


def _find_anatomy(
    hu: np.ndarray, body: np.ndarray, lungs: np.ndarray
) -> tuple[Spine, np.ndarray, np.ndarray, np.ndarray, RibCage]:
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
    return spine, seeds, airways, aerated, cage


def survey_chest(hu: np.ndarray, edges: Edges, body: np.ndarray, lungs: np.ndarray) -> Chest:
    """Everything that needs no model, from what `locate_chest` returns."""
    (spine, seeds, airways, aerated, cage), tissues = concurrently(
        lambda: _find_anatomy(hu, body, lungs), lambda: map_tissues(hu)
    )
    return Chest(hu, edges, body, spine, seeds, airways, aerated, cage, tissues)


def survey_upright(volume: Volume, *, trust_header: bool) -> tuple[Volume, Chest, tuple[int, ...]]:
    """Survey the chest, after flipping any axis along which anatomy contradicts the header."""
    hu, edges, body, lungs = locate_chest(volume)
    flips = () if trust_header else contradicted_axes(hu, body, lungs)
    if flips:
        volume = volume.flipped(flips)
        hu, edges, body, lungs = locate_chest(volume)
    return volume, survey_chest(hu, edges, body, lungs), flips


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


def finish(volume: Volume, votes: Votes) -> Stages:
    """From votes to sides, labels and flags, alike for every method."""
    chest = votes.chest
    field, air_sides = concurrently(
        lambda: merge(chest, votes.diseased), lambda: AirSides.of(chest)
    )
    lung = field > 0.5
    sides, fields = concurrently(
        lambda: air_sides.spread(lung), lambda: smooth_fields(chest, field)
    )
    notices, labels = concurrently(
        lambda: check_result(
            volume, chest, votes.probability, lung, sides, soft_rim=votes.soft_rim
        ),
        lambda: draw_smoothed(volume, chest, fields, sides),
    )
    return Stages(chest, votes.images, votes.probability, sides, labels, notices)


def run(volume: Volume, chest: Chest, model: AnyModel) -> Stages:
    """The stages after `survey_chest`."""
    return finish(volume, vote(volume, chest, model))


def added_disease(volume: Volume, stages: Stages) -> np.ndarray:
    """1 where the mask reaches beyond what fuzzy connectedness alone would give."""
    chest = stages.chest
    added = draw_boundary(volume, chest, merge(chest), stages.sides)
    return np.less(added, stages.labels, out=added.view(bool)).view(np.uint8)
