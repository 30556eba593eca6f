"""Overlap and surface distance between a mask and a reference. What is undefined is None."""

import numpy as np

from pathlung.cases.reference import Reference
from pathlung.compute.kernels import kernel
from pathlung.compute.threads import in_chunks
from pathlung.evaluation.distances import surface_distances
from pathlung.evaluation.names import LOLA11_METRICS, METRICS
from pathlung.imaging.grid import crop_edges
from pathlung.imaging.morphology import bounding_box
from pathlung.labels import FLUID, LOBES, SIDES
from pathlung.volume import Edges, Volume

LOLA11_SLACK_MM = SURFACE_SLACK_MM = 2.0
_LABELS = len(LOBES) + 1

Scores = dict[str, float | None]


@kernel
def _cross(
    start: int,
    stop: int,
    first: np.ndarray,
    second: np.ndarray,
    widths: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    """Run by run. `widths` are the voxels' along z and y, and their edges along x."""
    for z in range(start, stop):
        for y in range(first.shape[1]):
            a, b, begin, used = first[z, y], second[z, y], 0, 0
            for x in range(np.uint64(len(a))):
                used |= a[x] | b[x]
            for x in range(1, len(a) + 1 if used else 0):
                if x == len(a) or a[x] != a[begin] or b[x] != b[begin]:
                    out[z, a[begin], b[begin]] += (
                        widths[0][z] * widths[1][y] * (widths[2][x] - widths[2][begin])
                    )
                    begin = x


def overlap_ml(edges: Edges, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """By label of the first and of the second, which are masks or our label maps."""
    images = (
        np.require(image, requirements=["C", "W"]).view(np.uint8) for image in (first, second)
    )
    out = np.zeros((len(first), _LABELS, _LABELS))
    in_chunks(_cross, len(out), *images, (np.diff(edges[0]), np.diff(edges[1]), edges[2] + 0), out)
    return out.sum(axis=0) / 1000


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _dice(table: np.ndarray, first: list[int], second: list[int]) -> float | None:
    return _ratio(
        2 * table[np.ix_(first, second)].sum(), table[first].sum() + table[:, second].sum()
    )


def lola11_overlap(
    volume: Volume, edges: Edges, mask: np.ndarray, reference: np.ndarray, drawn: np.ndarray | None
) -> float | None:
    """Jaccard, leaving out voxels within 2 mm of the other side of the reference's border."""
    from scipy import ndimage

    reach = [
        np.arange(-(n := int(LOLA11_SLACK_MM / s + 1e-6)), n + 1) * s for s in volume.spacing_mm
    ]
    ball = sum(axis**2 for axis in np.ix_(*reach)) <= LOLA11_SLACK_MM**2 + 1e-6
    outside = ~reference if drawn is None else drawn & ~reference
    core = reference & ~ndimage.binary_dilation(outside, ball)
    table = overlap_ml(edges, mask & (core | ~ndimage.binary_dilation(reference, ball)), core)
    return _ratio(table[1, 1], table[1].sum() + table[0, 1])


def score(
    volume: Volume, result: Reference, reference: Reference, findings: np.ndarray | None = None, *,
    lola11: bool = False, surfaces: bool = True,
) -> Scores:  # fmt: skip
    """METRICS, and LOLA11_METRICS if asked, where both are drawn. Lesions count everywhere."""
    box = bounding_box(result.lung | reference.lung, 8)
    edges = crop_edges(volume.edges_mm, box)
    scores: Scores = dict.fromkeys(METRICS + LOLA11_METRICS * lola11)
    limits = [each.drawn[box] for each in (result, reference) if each.drawn is not None]
    drawn = np.logical_and.reduce(limits) if limits else None

    def part(image: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(image[box] if drawn is None else image[box] * drawn)

    for name, outlined in (("lesion", reference.lesion), ("effusion", reference.effusion)):
        if outlined is None:
            continue
        inside = overlap_ml(edges, result.lung[box], outlined[box])
        scores[f"{name}_recall"] = _ratio(inside[1, 1], inside[:, 1].sum())
        if findings is not None:
            kinds = [kind for kind in range(1, _LABELS) if (kind == FLUID) == (name == "effusion")]
            table = overlap_ml(edges, findings[box], outlined[box])
            scores[f"{name}_dice"] = _dice(table, kinds, [1])
            scores[f"{name}_share_error"] = _ratio(
                table[kinds].sum() - table[:, 1].sum(), inside[1].sum()
            )
    if drawn is not None and not drawn.any():
        return scores
    mask, truth = part(result.lung), part(reference.lung)
    table = overlap_ml(edges, mask, truth)
    found, wanted, shared = table[1].sum(), table[:, 1].sum(), table[1, 1]
    scores |= {
        "dice": _dice(table, [1], [1]),
        "jaccard": _ratio(shared, found + wanted - shared),
        "sensitivity": _ratio(shared, wanted),
        "precision": _ratio(shared, found),
        "volume_error_ml": float(found - wanted),
        "volume_ml": float(found),
        "reference_volume_ml": float(wanted),
    }
    if surfaces and len(distances := surface_distances(edges, mask, truth, drawn)):
        scores["hd95_mm"] = float(np.percentile(distances, 95))
        scores["mean_surface_distance_mm"] = float(distances.mean())
        scores["surface_dice"] = float(np.mean(distances <= SURFACE_SLACK_MM + 1e-6))
    elif surfaces and found + wanted and not found * wanted:
        scores["surface_dice"] = 0.0
    if lola11:
        scores["lola11_overlap"] = lola11_overlap(volume, edges, mask, truth, drawn)
    if result.sides is not None and reference.sides is not None:
        # A lesion outside the drawn lungs has no side, and counts for neither.
        theirs = part(reference.sides)
        ours = part(result.sides) * ~(truth > theirs)
        table = overlap_ml(edges, ours, theirs)
        scores["side_agreement"] = _ratio(np.trace(table[1:, 1:]), table[1:, 1:].sum())
        for name, side in SIDES.items():
            scores[f"dice_{name}"] = _dice(table, [side], [side])
            if lola11:
                scores[f"lola11_overlap_{name}"] = lola11_overlap(
                    volume, edges, ours == side, theirs == side, drawn
                )
    if result.lobes is not None and reference.lobes is not None:
        table = overlap_ml(edges, part(result.lobes), part(reference.lobes))
        each = {f"dice_{lobe.key}": _dice(table, [lobe.value], [lobe.value]) for lobe in LOBES}
        known = [value for value in each.values() if value is not None]
        scores |= each | {"dice_lobes": _ratio(sum(known), len(known))}
    return scores
