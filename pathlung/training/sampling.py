"""`pathlung sample`: draw ROI centres from reference masks."""

from functools import partial
from pathlib import Path

import numpy as np

from pathlung.cases.case import Case
from pathlung.compute.threads import concurrently
from pathlung.imaging.grid import convert_points
from pathlung.io.tables import relative_path, table_bytes
from pathlung.request import Request
from pathlung.stages.supervoxels import slic
from pathlung.training.teaching import reference_shares

# Most of the search space is not lung, and a forest that saw as much of each would overreach.
PATHOLOGICAL_SHARE = 0.25


def _sample(case: Case, count: int, seed: int) -> list[tuple[int, int, int, str]]:
    """Keypoints of supervoxels that lie clearly inside or outside the reference."""
    scan, chest = Request.of(case).chest()
    reference = next(iter(case.references(scan).values()))
    supervoxels = slic(chest.hu, chest.cage.search_space)
    lung, known = reference_shares(scan, chest, reference)
    # Contours for radiotherapy leave out tumours and vessels, which the prior takes for lung.
    known &= (lung > 0.5) | (chest.prior.lung < 0.5)
    inside, known = (supervoxels.mean_of(image.astype(np.float32)) for image in (lung, known))
    points = convert_points(supervoxels.keypoints, chest.edges_mm, scan.volume.edges_mm)
    in_lung = reference.lung[*points.T]
    random = np.random.default_rng(seed)
    rows: list[tuple[int, int, int, str]] = []
    for label, clear, wanted in (
        ("pathological", (inside > 0.7) & in_lung, round(count * PATHOLOGICAL_SHARE)),
        ("normal", (inside < 0.3) & ~in_lung, count - round(count * PATHOLOGICAL_SHARE)),
    ):
        pool = np.flatnonzero(clear & (known > 0.9))
        chosen = np.sort(random.choice(pool, min(wanted, len(pool)), replace=False))
        rows += [(x, y, z, label) for x, y, z in scan.points_to_source(points[chosen]).tolist()]
    return rows


def sample_rois(cases: list[Case], table: Path, count: int, seed: int) -> tuple[bytes, int]:
    """The content for a table at `table` with up to `count` ROIs a scan, and its number of rows."""
    drawn = concurrently(*(partial(_sample, case, count, seed) for case in cases))
    optional = [
        n for n in ("series", "orientation", "patient") if any(getattr(c, n) for c in cases)
    ]
    columns = ("image", "x", "y", "z", "label", *optional)
    rows = []
    for case, rois in zip(cases, drawn, strict=True):
        image, extra = relative_path(case.image, table), [getattr(case, name) for name in optional]
        rows += [dict(zip(columns, (image, *roi, *extra), strict=True)) for roi in rois]
    return table_bytes(columns, rows), len(rows)
