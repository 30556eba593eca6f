"""Outlines that mend a scan's labels: polygons on a few slices, joined up between them."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage
from skimage.draw import polygon2mask

from pathlung.errors import PathlungError
from pathlung.io.tables import Row, Table

LABELS = ("lung", "fluid", "other", "unknown")


@dataclass(frozen=True)
class Outline:
    """For each slice that it is drawn on, corners (n, 2: x, y) as the file's own voxel indices."""

    label: str
    polygons: dict[int, np.ndarray]

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Indexed (k, j, i)."""
        mask, depths = np.zeros(shape, bool), {}
        for z, corners in self.polygons.items():
            if not 0 <= z < shape[0]:
                raise PathlungError(f"an outline is on slice {z}, and the scan has {shape[0]}")
            mask[z] = inside = polygon2mask(shape[1:], corners[:, ::-1])
            depths[z] = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(
                ~inside
            )
        for low, high in pairwise(sorted(depths)):
            for z in range(low + 1, high):
                mask[z] = (high - z) * depths[low] + (z - low) * depths[high] > 0
        return mask


def read_outlines(table: Table) -> dict[str, list[Outline]]:
    """By case. Rows with one case, part and label are one solid."""
    table.require("case", "part", "label", "z", "corners")
    solids: dict[tuple[str, str, str], dict[int, np.ndarray]] = defaultdict(dict)

    def parse(row: Row) -> None:
        if (label := row.text("label").lower()) not in LABELS:
            raise PathlungError(f"label is '{row.text('label')}', not one of {', '.join(LABELS)}")
        numbers = row.text("corners").split()
        if len(numbers) < 6 or len(numbers) % 2 or not all(map(str.isdecimal, numbers)):
            raise PathlungError("corners must be three or more pairs of indices, x y x y ...")
        corners = np.array(numbers, int).reshape(-1, 2)
        solids[row.text("case"), row.text("part"), label][round(row.number("z"))] = corners

    table.parse(parse)
    found = defaultdict(list)
    for (case, _, label), polygons in solids.items():
        found[case].append(Outline(label, polygons))
    return found
