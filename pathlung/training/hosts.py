"""A real scan's labels for training: people's masks, completed by a model's result and mended."""

from collections.abc import Sequence

import numpy as np

from pathlung.cases.case import Case
from pathlung.cases.reference import Reference
from pathlung.imaging.components import Components
from pathlung.imaging.filters import blur, resample
from pathlung.imaging.grid import VOXEL_MM
from pathlung.imaging.morphology import bounding_box, dilate, erode
from pathlung.request import Request
from pathlung.simulation.disease import Tumour
from pathlung.simulation.subject import LESION, Subject
from pathlung.simulation.variation import HOST_MM, Host
from pathlung.training.outlines import Outline
from pathlung.volume import AIR_HU, Volume, even_edges

# Enough neck and belly to learn that they hold no lung.
BEYOND_LUNG_MM = 100
SMALLEST_TUMOUR_ML = 15


def make_host(
    volume: Volume, labels: np.ndarray, airways: np.ndarray, reference: Reference | None,
    mendings: Sequence[tuple[str, np.ndarray]] = (),
) -> Host:  # fmt: skip
    """`labels` (1 right, 2 left) and `airways` are a model's, and stand where nobody drew."""
    edges = tuple(np.arange(e[0], e[-1] + HOST_MM / 2, HOST_MM) for e in volume.edges_mm)

    def coarse(mask: np.ndarray | None) -> np.ndarray:
        if mask is None:
            return np.zeros(hu.shape, bool)
        return resample(mask, volume.edges_mm, edges) > 0.5

    hu = np.maximum(resample(volume.hu, volume.edges_mm, edges), AIR_HU)
    right, left = coarse(labels == 1), coarse(labels == 2)
    lung, unknown = coarse(labels > 0), coarse(None)
    fluid, lesion = (coarse(getattr(reference, n, None)) for n in ("effusion", "lesion"))
    if reference is not None:
        drawn = ~unknown if reference.drawn is None else coarse(reference.drawn)
        theirs = coarse(reference.lung)
        # Contours for radiotherapy leave out tumour and collapse, so a bulk beyond them may be
        # lung.
        unknown = dilate(erode(lung & drawn & ~theirs, 2), 3) & ~theirs
        lung = theirs | (lung & (unknown | ~drawn))
    for label, mask in mendings:
        region = coarse(mask)
        unknown = unknown | region if label == "unknown" else unknown & ~region
        if label != "unknown":
            lung = lung & ~region if label == "other" else lung | region
        fluid |= region & (hu > -250) & (label == "fluid")
        lesion |= region & (hu > -500) & (label == "lung")
    # Some masks leave vessels out, which inside solid lung nobody could.
    lung |= blur(lung, 3.0) > 0.62
    tubes = coarse(airways) & ~lung
    unknown |= dilate(lung, 4) & ~lung & (hu < -500) & ~dilate(tubes, 2)
    leftwards = sum(
        weight * blur(left * np.float32(1) - right, sigma)
        for weight, sigma in ((1, 1.0), (0.1, 5.0))
    )
    near = np.abs(leftwards) > 1e-4
    on_left = np.where(near, leftwards > 0, np.arange(hu.shape[2]) > _midline(right, left))
    subject = Subject(hu, lung, on_left, fluid, tubes, unknown, lesion & ~fluid)
    levels = bounding_box(lung, round(BEYOND_LUNG_MM / HOST_MM))[0]
    subject = subject[levels, *bounding_box(erode(hu[levels] > -400, 2), 8)[1:]]
    return Host(np.ascontiguousarray(subject.hu), subject.marks())


def load_host(case: Case, outlines: Sequence[Outline] = ()) -> tuple[Host, str]:
    """A case as a host, and its scan's signature."""
    analysis = Request.of(case).run()
    scan = analysis.scan
    reference = next(iter(case.references(scan).values()), None)
    mendings = [
        (each.label, scan.from_source(each.mask(scan.grid.shape[::-1]))) for each in outlines
    ]
    host = make_host(scan.volume, analysis.labels, analysis.image("airways"), reference, mendings)
    return host, scan.volume.signature()


def _midline(right: np.ndarray, left: np.ndarray) -> float:
    if not (right.any() and left.any()):
        return -1 if left.any() else right.shape[2]
    return (bounding_box(right)[2].stop + bounding_box(left)[2].start) / 2


def tumours_of(host: Host) -> list[Tumour]:
    """Its large solid lesions, to be moved into other chests."""
    pieces = Components(erode((host.marks & LESION > 0) & (host.hu > -200)))
    found = []
    for label in np.flatnonzero(pieces.sizes * HOST_MM**3 > SMALLEST_TUMOUR_ML * 1000):
        mask = dilate(pieces.only(int(label)))
        box = bounding_box(mask, 5)
        source = even_edges(mask[box].shape, (HOST_MM,) * 3)
        target = tuple(np.arange(0, e[-1], VOXEL_MM) for e in source)
        found.append((resample(host.hu[box], source, target), resample(mask[box], source, target)))
    return found
