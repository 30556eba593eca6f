"""Volume and density of each lung."""

import numpy as np

from pathlung.anatomy.sides import SIDES
from pathlung.compute.kernels import kernel
from pathlung.volume import AIR_HU, MAX_HU, Volume

EMPHYSEMA_HU = -950
POORLY_AERATED_HU = -500
SOLID_HU = -100
PARTS = ("both", *SIDES)
MEASURES = (
    "volume_ml", "mean_hu", "below_950_share", "percentile_15_hu", "aerated_share",
    "poorly_aerated_share", "solid_share", "pathology_ml",
)  # fmt: skip
THRESHOLDS_HU = {
    "below_950_share": f"HU < {EMPHYSEMA_HU}",
    "aerated_share": f"HU < {POORLY_AERATED_HU}",
    "poorly_aerated_share": f"{POORLY_AERATED_HU} <= HU < {SOLID_HU}",
    "solid_share": f"HU >= {SOLID_HU}",
}


@kernel
def _tally(
    hu: np.ndarray, labels: np.ndarray, pathology: np.ndarray, widths: tuple[np.ndarray, ...],
    low: int, histogram: np.ndarray, added: np.ndarray,
) -> None:  # fmt: skip
    for z in range(hu.shape[0]):
        for y in range(hu.shape[1]):
            row, area = labels[z, y], widths[0][z] * widths[1][y]
            for x in range(hu.shape[2]):
                if row[x]:
                    level = min(max(hu[z, y, x] - low, 0), histogram.shape[1] - 1)
                    histogram[row[x], level] += area * widths[2][x]
                    if pathology[z, y, x]:
                        added[row[x]] += area * widths[2][x]


def measure(
    volume: Volume, labels: np.ndarray, pathology: np.ndarray
) -> dict[str, dict[str, float | None]]:
    """MEASURES for each of PARTS. Voxels weigh by their true size; an absent lung has None."""
    hu = np.arange(AIR_HU, MAX_HU + 1)
    histograms, added = np.zeros((3, len(hu))), np.zeros(3)
    widths = tuple(np.diff(edges) for edges in volume.edges_mm)
    _tally(volume.hu, labels, pathology, widths, AIR_HU, histograms, added)
    histograms[0], added[0] = histograms.sum(axis=0), added.sum()
    found = {}
    for part, histogram, added_mm3 in zip(PARTS, histograms, added, strict=True):
        total = histogram.sum()
        shares = histogram / (total or 1)
        density = (
            shares @ hu,
            shares[hu < EMPHYSEMA_HU].sum(),
            hu[(shares.cumsum() >= 0.15).argmax()],
            shares[hu < POORLY_AERATED_HU].sum(),
            shares[(hu >= POORLY_AERATED_HU) & (hu < SOLID_HU)].sum(),
            shares[hu >= SOLID_HU].sum(),
        )
        values = (total / 1000, *(value if total else None for value in density), added_mm3 / 1000)
        rounded = (None if value is None else round(float(value), 5) for value in values)
        found[part] = dict(zip(MEASURES, rounded, strict=True))
    return found
