"""The order of the stages: the prior, the paper's first steps, a method's decision, the mask."""

from dataclasses import dataclass, replace

import numpy as np

from pathlung.compute.threads import concurrently
from pathlung.errors import NoLungsError, PathlungError
from pathlung.imaging.filters import resample
from pathlung.imaging.grid import VOXEL_ML, VOXEL_MM, convert_points, crop_edges, working_grid
from pathlung.imaging.morphology import IN_PLANE, dilate
from pathlung.methods import METHODS, AnyModel
from pathlung.notices import Notice
from pathlung.outline.boundary import draw_boundary
from pathlung.outline.clicks import apply_points
from pathlung.outline.doubt import Doubt, find_doubt
from pathlung.outline.flags import check_result
from pathlung.outline.pieces import drop_strays
from pathlung.prior.fields import SURELY_NOT, find_fields
from pathlung.prior.posture import Posture, find_posture
from pathlung.stages.chest import Chest, Decision, Prior
from pathlung.stages.connectedness import connected_mask
from pathlung.stages.junction import follow_junction
from pathlung.stages.merging import SMOOTHING_VOXELS, merge
from pathlung.stages.ribcage import find_rib_cage
from pathlung.stages.seeds import find_seeds
from pathlung.volume import Edges, Volume, centres

SMALLEST_LUNG_ML = 30
WALLED_SHARE = 0.75
# A scan shorter than this is asked for the same cross-section instead of the same volume.
SHORT_SCAN_MM = 40
# Users' points, and methods that do not start from the prior, need more of the scan than it does.
WIDE_MARGIN_MM = 60

Margins = list[tuple[int, int]]


def locate_chest(volume: Volume, *, trust_header: bool = True) -> tuple[np.ndarray, Edges, Posture]:
    """The working grid's HU and edges, and how the patient lies. They are those of the volume
    once it is flipped as the posture says."""
    hu, edges = working_grid(volume)
    posture = find_posture(hu, trust_header=trust_header)
    ends = (own[-1] for own in volume.edges_mm)
    edges = tuple(
        end - e[::-1] if axis in posture.flips else e
        for axis, (e, end) in enumerate(zip(edges, ends, strict=True))
    )
    return np.flip(hu, posture.flips), edges, posture


def reachable(prior: Prior) -> np.ndarray:
    """Where fuzzy connectedness may go: the prior's lung field, and thin air at its edge."""
    return dilate(prior.score > 0) & (prior.score > -2) & ~prior.airways


def _walled_in(hu: np.ndarray, field: np.ndarray) -> bool:
    """A lung has tissue all round it; the foam of a head rest, which is as dense, has not."""
    wall = hu[dilate(field, 5, IN_PLANE) & ~dilate(field, 2, IN_PLANE)]
    return np.count_nonzero(wall > -500) >= WALLED_SHARE * wall.size


def survey_chest(hu: np.ndarray, edges: Edges, posture: Posture) -> Chest:
    """Everything that comes before a method, from what `locate_chest` returns."""
    prior, box = find_fields(hu, posture)
    short = max(1, SHORT_SCAN_MM / (len(hu) * VOXEL_MM))
    hu, field = np.ascontiguousarray(hu[box]), prior.score > 0
    seeds = find_seeds(hu, field)
    aerated = connected_mask(hu, seeds, reachable(prior))
    enough = np.count_nonzero(aerated) * VOXEL_ML * short >= SMALLEST_LUNG_ML
    if not (enough and (posture.chest_like or _walled_in(hu, field))):
        raise NoLungsError("found no aerated lung; a CT of the chest is needed")
    cage, left = concurrently(
        lambda: find_rib_cage(hu, field | aerated, settled=aerated | prior.airways),
        lambda: follow_junction(hu, aerated, prior.left),
    )
    prior = replace(prior, left=left)
    return Chest(hu, crop_edges(edges, box), posture.roll, prior, seeds, aerated, cage)


def widened(volume: Volume, chest: Chest) -> tuple[Chest, Margins]:
    """With more of the scan round it, and the voxels that were added at each end of each axis."""
    more = round(WIDE_MARGIN_MM / VOXEL_MM)
    margins = [
        (
            min(more, max(round((e[0] - own[0]) / VOXEL_MM), 0)),
            min(more, max(round((own[-1] - e[-1]) / VOXEL_MM), 0)),
        )
        for e, own in zip(chest.edges_mm, volume.edges_mm, strict=True)
    ]
    edges = tuple(
        e[0] + VOXEL_MM * np.arange(-low, len(e) + high)
        for e, (low, high) in zip(chest.edges_mm, margins, strict=True)
    )
    hu, old = resample(volume.hu, volume.edges_mm, edges), chest.prior
    lung, fluid, airways, aerated = (
        np.pad(a, margins) for a in (old.lung, old.fluid, old.airways, chest.aerated)
    )
    score, left = (
        np.pad(old.score, margins, constant_values=SURELY_NOT),
        np.pad(old.left, margins, "edge"),
    )
    cage = find_rib_cage(hu, (score > 0) | aerated, settled=aerated | airways)
    seeds = chest.seeds + [low for low, _ in margins]
    return Chest(
        hu, edges, chest.roll, Prior(score, lung, left, fluid, airways), seeds, aerated, cage
    ), margins


def decide(volume: Volume, chest: Chest, model: AnyModel) -> tuple[Chest, Decision]:
    """The decision, and the chest that it is on."""
    if not getattr(model.settings, "reach_mm", 0):
        chest = widened(volume, chest)[0]
    return chest, METHODS[model.settings.method].load().decide(volume, chest, model)


def mend(
    volume: Volume, chest: Chest, decision: Decision, points: np.ndarray, lung: np.ndarray
) -> tuple[Chest, Decision]:
    """With the user's points (n, 3), as voxels of the volume, and whether each is lung."""
    chest, margins = widened(volume, chest)
    arrays = (np.pad(a, margins) for a in (decision.aerated, decision.probability, decision.field))
    images = {name: np.pad(image, margins) for name, image in decision.images.items()}
    decision = Decision(next(arrays), next(arrays), next(arrays), images, decision.smoothing)
    places = np.stack([centres(e)[at] for e, at in zip(volume.edges_mm, points.T, strict=True)], 1)
    ends = np.array([e[[0, -1]] for e in chest.edges_mm]).T
    near = ((places > ends[0] - VOXEL_MM) & (places < ends[1] + VOXEL_MM)).all(axis=1)
    if (lung & ~near).any():
        raise PathlungError("a point that says lung lies far outside the chest")
    return apply_points(
        chest, decision, convert_points(points[near], volume.edges_mm, chest.edges_mm), lung[near]
    )


@dataclass(frozen=True)
class Stages:
    """Everything found on the way. `labels` is on the scan's grid, the rest on the chest's."""

    chest: Chest
    decision: Decision
    doubt: Doubt
    labels: np.ndarray
    notices: list[Notice]


def outline(
    volume: Volume, chest: Chest, decision: Decision, keep: np.ndarray | None = None
) -> Stages:
    """From a decision to labels and flags. No piece that holds a voxel of `keep` (n, 3) is
    dropped."""

    def draw() -> np.ndarray:
        drop_strays(volume, labels := draw_boundary(volume, chest, decision), keep)
        return labels

    def check() -> tuple[Doubt, list[Notice]]:
        return (doubt := find_doubt(chest, decision)), check_result(volume, chest, decision, doubt)

    labels, (doubt, notices) = concurrently(draw, check)
    return Stages(chest, decision, doubt, labels, notices)


def aerated_labels(volume: Volume, chest: Chest) -> np.ndarray:
    """What fuzzy connectedness alone gives, on the scan's grid."""
    nothing = np.zeros_like(chest.hu)
    field = merge(chest.aerated, nothing, chest.prior.airways)
    dry = replace(chest, prior=replace(chest.prior, fluid=nothing))
    return draw_boundary(volume, dry, Decision(chest.aerated, field, field, {}, SMOOTHING_VOXELS))
