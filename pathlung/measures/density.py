"""Volume, findings and density of the lungs and their parts. Voxels weigh by their true size."""

from dataclasses import dataclass

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import concurrently
from pathlung.labels import FINDINGS, FLUID, LOBES, LUNGS
from pathlung.measures.names import BANDS_HU, MEASURES, THIRDS
from pathlung.volume import AIR_HU, MAX_HU, Volume

EMPHYSEMA_HU = -950
# Before averaging, denser voxels count as this, so that a vessel does not hide the air beside it.
VESSEL_HU = -830
# Rows for each third of each lung, or for each lobe after an unused first.
PARTS = max(len(THIRDS) * len(LUNGS), len(LOBES) + 1)

Numbers = dict[str, float | None]


@dataclass(frozen=True)
class Tally:
    """Each array has a row for each part.

    mm³ by HU, of lung tissue; mm³ by finding; and sampled mm³ above and below EMPHYSEMA_HU once
    averaged.
    """

    tissue: np.ndarray
    findings: np.ndarray
    averaged: np.ndarray

    def numbers(self, rows: list[int]) -> Numbers:
        """Of these rows together. What an empty part does not have is None."""
        histogram, found, averaged = (array[rows].sum(axis=0) for array in vars(self).values())
        hu, total, tissue = np.arange(AIR_HU, MAX_HU + 1), found.sum(), histogram.sum()
        values = {"volume_ml": total / 1000, "mass_g": histogram @ np.maximum(hu + 1000, 0) / 1e6}
        ill = {"pathology": found[1:].sum()} | {each.key: found[each.value] for each in FINDINGS}
        for key, mm3 in ill.items():
            values |= {f"{key}_ml": mm3 / 1000, f"{key}_share": mm3 / total if total else None}
        if tissue:
            shares = histogram / tissue
            values |= {
                name: shares[(hu >= low) & (hu < high)].sum()
                for name, (low, high) in BANDS_HU.items()
            }
            values |= {
                "mean_hu": shares @ hu,
                "percentile_15_hu": hu[(shares.cumsum() >= 0.15 - 1e-9).argmax()],
                "below_950_corrected_share": averaged[1] / averaged.sum()
                if averaged.any()
                else None,
            }
        return {
            name: None if values.get(name) is None else round(float(values[name]), 5)
            for name in MEASURES
        }


@kernel
def _tally(
    start: int, stop: int, hu: np.ndarray, labels: np.ndarray, rows: np.ndarray,
    findings: np.ndarray, widths: tuple[np.ndarray, ...], constants: tuple[int, ...],
    tissue: np.ndarray, found: np.ndarray, averaged: np.ndarray,
) -> None:  # fmt: skip
    """A voxel's row is `rows[z, label]`. Every fourth voxel is also averaged with those round
    it."""
    low, fluid, emphysema, vessel, reach = constants
    _, height, width = hu.shape
    for z in range(start, stop):
        for y in range(height):
            line, area, any_lung = labels[z, y], widths[0][z] * widths[1][y], 0
            for x in range(np.uint64(width)):
                any_lung |= line[x]
            for x in range(width if any_lung else 0):
                if not line[x]:
                    continue
                row, finding, mm3 = rows[z, line[x]], findings[z, y, x], area * widths[2][x]
                found[row, finding] += mm3
                if finding == fluid:
                    continue
                tissue[row, min(max(hu[z, y, x] - low, 0), tissue.shape[1] - 1)] += mm3
                if (x | y) & 1:
                    continue
                excess = 0
                for j in range(max(y - reach, 0), min(y + reach + 1, height)):
                    for i in range(max(x - reach, 0), min(x + reach + 1, width)):
                        excess += (
                            min(max(hu[z, np.uint64(j), np.uint64(i)], low - 200), vessel)
                            - emphysema
                        )
                averaged[row, int(excess < 0)] += mm3


def tally(
    volume: Volume, labels: np.ndarray, rows: np.ndarray, findings: np.ndarray, reach: int
) -> Tally:
    widths = tuple(np.diff(edges) for edges in volume.edges_mm)
    constants = (AIR_HU, FLUID, EMPHYSEMA_HU, VESSEL_HU, reach)

    def part(start: int, stop: int) -> list[np.ndarray]:
        sums = [np.zeros((PARTS, n)) for n in (MAX_HU - AIR_HU + 1, len(FINDINGS) + 1, 2)]
        _tally(start, stop, volume.hu, labels, rows, findings, widths, constants, *sums)
        return sums

    # The same parts on any number of threads, since the order of a sum changes its last digits.
    ends = np.linspace(0, len(labels), 7).astype(int).tolist()
    parts = concurrently(*(lambda n=n: part(ends[n], ends[n + 1]) for n in range(6)))  # type: ignore[misc]
    return Tally(*(np.sum(arrays, axis=0) for arrays in zip(*parts, strict=True)))


def _thirds(volume: Volume, labels: np.ndarray) -> np.ndarray:
    """For each slice and side its row: thirds of equal volume from the top, in whole slices."""
    rows = np.zeros((len(labels), len(LUNGS) + 1), np.int64)
    for number, side in enumerate(LUNGS):
        areas = np.array([np.count_nonzero(plane == side.value) for plane in labels[:, ::2]])
        mm3 = (areas * np.diff(volume.edges_mm[0]))[::-1]
        above = (mm3.cumsum() - mm3 / 2) / max(mm3.sum(), 1e-9)
        rows[::-1, side.value] = len(THIRDS) * number + np.minimum(
            len(THIRDS) * above, len(THIRDS) - 1
        ).astype(int)
    return rows


def measure_lungs(
    volume: Volume, labels: np.ndarray, findings: np.ndarray, reach: int
) -> dict[str, Numbers]:
    """For both lungs, each, and each third. `reach` is in pixels, for the corrected share."""
    found, count = tally(volume, labels, _thirds(volume, labels), findings, reach), len(THIRDS)
    rows = {side.key: list(range(count * n, count * n + count)) for n, side in enumerate(LUNGS)}
    thirds = {
        f"{key}_{third}": [row]
        for key, own in rows.items()
        for third, row in zip(THIRDS, own, strict=True)
    }
    both = {"both": list(range(count * len(LUNGS)))}
    return {part: found.numbers(own) for part, own in (both | rows | thirds).items()}


def measure_lobes(
    volume: Volume, lobes: np.ndarray, findings: np.ndarray, reach: int
) -> dict[str, Numbers]:
    rows = np.tile(np.arange(len(LOBES) + 1), (len(lobes), 1))
    found = tally(volume, lobes, rows, findings, reach)
    return {lobe.key: found.numbers([lobe.value]) for lobe in LOBES}
