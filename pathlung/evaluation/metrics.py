"""Overlap and surface distance between a mask and a reference. What is undefined is None."""

from functools import partial

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from pathlung.anatomy.sides import SIDES
from pathlung.cases.reference import Reference
from pathlung.compute.threads import concurrently
from pathlung.imaging.morphology import Box, bounding_box, erode
from pathlung.volume import Volume, centres

METRICS = (
    "dice", "jaccard", "sensitivity", "precision", "hd95_mm", "mean_surface_distance_mm",
    "volume_error_ml", "lesion_recall", "dice_right", "dice_left", "side_agreement", "volume_ml",
    "reference_volume_ml",
)  # fmt: skip
LOLA11_METRICS = ("lola11_overlap", "lola11_overlap_right", "lola11_overlap_left")
LOLA11_SLACK_MM = 2.0

Scores = dict[str, float | None]


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def dice(volume: Volume, first: np.ndarray, second: np.ndarray) -> float | None:
    sizes = volume.volume_ml(first) + volume.volume_ml(second)
    return _ratio(2 * volume.volume_ml(first & second), sizes)


def _crop(volume: Volume, box: Box) -> Volume:
    edges = (e[part.start : part.stop + 1] for e, part in zip(volume.edges_mm, box, strict=True))
    return Volume(volume.hu[box], tuple(edges))


def _surface(mask: np.ndarray, drawn: np.ndarray | None) -> np.ndarray:
    """Where drawing merely stops, there is no surface."""
    solid = mask if drawn is None else mask | ~drawn
    return mask & ~erode(np.pad(solid, 1))[1:-1, 1:-1, 1:-1]


def surface_distances(
    volume: Volume, first: np.ndarray, second: np.ndarray, drawn: np.ndarray | None = None
) -> np.ndarray:
    """From each surface voxel of either mask to the other's surface, in mm."""
    a, b = concurrently(*(partial(_surface, mask, drawn) for mask in (first, second)))
    if not a.any() or not b.any():
        return np.zeros(0)

    def points(mask: np.ndarray) -> np.ndarray:
        indices = np.unravel_index(np.flatnonzero(mask), mask.shape)
        return np.stack(
            [centres(e)[i] for e, i in zip(volume.edges_mm, indices, strict=True)], axis=1
        )

    def one_way(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        tree = KDTree(points(target), leafsize=24, balanced_tree=False, compact_nodes=False)
        apart = tree.query(points(source & ~target))[0]
        return np.pad(apart, (0, int(np.count_nonzero(source)) - len(apart)))

    return np.concatenate(concurrently(partial(one_way, a, b), partial(one_way, b, a)))


def lola11_overlap(
    volume: Volume, mask: np.ndarray, reference: np.ndarray, drawn: np.ndarray | None
) -> float | None:
    """Jaccard, leaving out voxels within 2 mm of the other side of the reference's border."""
    reach = [
        np.arange(-(n := int(LOLA11_SLACK_MM / s + 1e-6)), n + 1) * s for s in volume.spacing_mm
    ]
    ball = sum(axis**2 for axis in np.ix_(*reach)) <= LOLA11_SLACK_MM**2 + 1e-6
    outside = ~reference if drawn is None else drawn & ~reference
    core = reference & ~ndimage.binary_dilation(outside, ball)
    beyond = mask & ~ndimage.binary_dilation(reference, ball)
    return _ratio(volume.volume_ml(mask & core), volume.volume_ml(core | beyond))


def score(
    volume: Volume,
    result: Reference,
    reference: Reference,
    *,
    lola11: bool = False,
    surfaces: bool = True,
) -> Scores:
    """METRICS, and LOLA11_METRICS if asked, where both are drawn. Lesions count everywhere."""
    box = bounding_box(result.lung | reference.lung, 8)
    volume = _crop(volume, box)
    scores: Scores = dict.fromkeys(METRICS + LOLA11_METRICS * lola11)
    mask, truth = result.lung[box], reference.lung[box]
    if reference.lesion is not None:
        lesion = reference.lesion[box]
        scores["lesion_recall"] = _ratio(volume.volume_ml(mask & lesion), volume.volume_ml(lesion))
    limits = [each.drawn[box] for each in (result, reference) if each.drawn is not None]
    drawn = np.logical_and.reduce(limits) if limits else None
    if drawn is not None:
        mask, truth = mask & drawn, truth & drawn
        if not drawn.any():
            return scores
    found, wanted, shared = (volume.volume_ml(each) for each in (mask, truth, mask & truth))
    scores |= {
        "dice": _ratio(2 * shared, found + wanted),
        "jaccard": _ratio(shared, found + wanted - shared),
        "sensitivity": _ratio(shared, wanted),
        "precision": _ratio(shared, found),
        "volume_error_ml": found - wanted,
        "volume_ml": found,
        "reference_volume_ml": wanted,
    }
    if surfaces and len(distances := surface_distances(volume, mask, truth, drawn)):
        scores["hd95_mm"] = float(np.percentile(distances, 95))
        scores["mean_surface_distance_mm"] = float(distances.mean())
    if lola11:
        scores["lola11_overlap"] = lola11_overlap(volume, mask, truth, drawn)
    if result.sides is not None and reference.sides is not None:
        # A lesion outside the drawn lungs has no side, and counts for neither.
        theirs = reference.sides[box] * truth
        ours = result.sides[box] * (mask & ~(truth & (theirs == 0)))
        both = (ours > 0) & (theirs > 0)
        scores["side_agreement"] = _ratio(
            volume.volume_ml(both & (ours == theirs)), volume.volume_ml(both)
        )
        for name, side in SIDES.items():
            scores[f"dice_{name}"] = dice(volume, ours == side, theirs == side)
            if lola11:
                scores[f"lola11_overlap_{name}"] = lola11_overlap(
                    volume, ours == side, theirs == side, drawn
                )
    return scores
