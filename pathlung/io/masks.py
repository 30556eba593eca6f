"""Read a mask, in any format and orientation, onto its scan."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pathlung.errors import PathlungError
from pathlung.imaging.runs import distinct_values
from pathlung.io.formats import is_volume_file, read_raster, reading
from pathlung.io.raster import Raster
from pathlung.io.scan import Scan
from pathlung.io.structure_names import choose_structures, lung_part

NOT_DRAWN = 255
MOST_LABELS = 12
LARGEST_MASK_ML = 16_000
# A mask with grey edges still has this much of its inside flat at its highest value.
PLATEAU_SHARE = 0.2


@dataclass(frozen=True)
class Mask:
    """uint8 labels in the orientation of a scan's volume. `drawn` is None if all of it is.

    `lobes` are known where structures named them. `structures` are the names that were used.
    """

    labels: np.ndarray
    drawn: np.ndarray | None = None
    lobes: np.ndarray | None = None
    structures: str | None = None

    @classmethod
    def of(
        cls, raster: Raster, scan: Scan, wanted: str | None = None, kind: str = "lung"
    ) -> "Mask":
        """From a volume. `wanted` picks segments by name, or labels by number, joined by "+"."""
        named = any(map(lung_part, raster.names.values()))
        if raster.names and (wanted or (named and kind == "lung")):
            labels = scan.from_source(scan.grid.align(raster.voxels, raster.grid))
            if wanted:
                chosen = choose_structures(raster.names, [], wanted, kind)
                labels = labels * np.isin(labels, list(chosen))
            parts = {value: lung_part(name) for value, name in raster.names.items()}
            sided = kind == "lung" and all(part and part[0] for part in parts.values())
            tables = np.zeros((2, 256), np.uint8)
            for value, part in parts.items():
                tables[:, value] = part if sided and part else (1, 0)
            return cls(tables[0, labels], None, tables[1, labels] if tables[1].any() else None)
        if raster.voxels.dtype == bool:
            raster = replace(raster, voxels=raster.voxels.view(np.uint8))
        undrawn = _undrawn(raster.voxels)
        voxels = raster.voxels if undrawn is None else raster.voxels * ~undrawn
        if wanted:
            if not all(map(str.isdecimal, wanted.split("+"))):
                raise PathlungError(f"its labels have no names; pick numbers, not '{wanted}'")
            voxels = voxels * np.isin(np.rint(voxels), list(map(int, wanted.split("+"))))
        labels = scan.from_source(scan.grid.align(_as_labels(voxels, kind), raster.grid))
        if undrawn is None:
            return cls(labels)
        return cls(labels, ~scan.from_source(scan.grid.align(undrawn, raster.grid)))


@dataclass(frozen=True)
class MaskFile:
    """`structures` names what to take from it, joined by "+"."""

    path: Path
    structures: str | None = None

    @classmethod
    def parse(cls, text: str) -> "MaskFile":
        """A path, or path#Name+Name."""
        path, _, structures = text.rpartition("#")
        return cls(Path(path), structures) if path and not Path(text).exists() else cls(Path(text))

    def read(self, scan: Scan, kind: str = "lung") -> Mask:
        """`kind` is lung, lesion or effusion."""
        raster = read_raster(self.path) if is_volume_file(self.path) else None
        with reading(self.path):
            if raster:
                mask = Mask.of(raster, scan, self.structures, kind)
                if (ml := scan.volume.volume_ml(mask.labels)) > LARGEST_MASK_ML:
                    raise PathlungError(
                        f"it covers {ml / 1000:.0f} litres, so it is no mask of lungs"
                    )
                return mask
            from pathlung.io.dicom.structures import read_mask_folder

            if self.path.is_dir():
                return Mask(scan.from_source(read_mask_folder(self.path, scan.grid, scan.source)))
            return self._from_structures(scan, kind)

    def _from_structures(self, scan: Scan, kind: str) -> Mask:
        from pathlung.io.dicom.structures import read_structures

        names, empty, draw = read_structures(self.path, scan.grid, scan.source)
        chosen = choose_structures(names, empty, self.structures, kind)
        parts = {number: lung_part(name) or (0, 0) for number, name in chosen.items()}
        sided = kind == "lung" and all(side for side, _ in parts.values())
        labels, lobes = np.zeros((2, *scan.grid.shape[::-1]), np.uint8)
        for number, (side, lobe) in parts.items():
            if not (mask := draw(number)).any():
                raise PathlungError(f"its structure {chosen[number]} holds no voxel of the scan")
            labels[mask] = side if sided else 1
            if lobe:
                lobes[mask] = lobe
        steps = np.diff(np.flatnonzero(labels.any(axis=(1, 2))))
        if len(steps) > 3 and np.mean(steps > 1) > 0.3:
            raise PathlungError(
                "it skips slices of its scan, so it was drawn on a thicker series; give that one"
            )
        by_lobe = scan.from_source(lobes) if sided and any(p[1] for p in parts.values()) else None
        return Mask(scan.from_source(labels), None, by_lobe, "+".join(chosen.values()))


def _undrawn(voxels: np.ndarray) -> np.ndarray | None:
    """The slices, along any axis, that NOT_DRAWN fills."""
    undrawn = None
    for axis in range(3):
        planes = np.moveaxis(voxels, axis, 0)
        full = np.abs(planes[:, 0, 0] - np.float32(NOT_DRAWN)) < 0.1
        full[full] = [np.ptp(planes[index]) == 0 for index in np.flatnonzero(full)]
        if full.any():
            undrawn = np.zeros(voxels.shape, bool) if undrawn is None else undrawn
            np.moveaxis(undrawn, axis, 0)[full] = True
    return undrawn


def _as_labels(voxels: np.ndarray, kind: str) -> np.ndarray:
    values = distinct_values(voxels)
    if not values[0] > -0.25 or not np.isfinite(values[-1]):
        raise PathlungError("it is no mask: it has negative or missing values, as a CT does")
    whole = np.rint(values[values > 0.25])
    # Scaled storage leaves whole numbers slightly off.
    exact = np.abs(np.rint(values) - values).max() < 0.25
    if len(whole) > 1 and values[-1] >= 100:
        if whole[-1] == NOT_DRAWN and whole[-2] <= 22 and len(whole) <= MOST_LABELS:
            raise PathlungError(
                "it has 255 beside other labels, in parts of slices; 255 must fill each slice "
                "that was not drawn"
            )
        if (halved := _without_grey_edges(voxels, float(values[-1]))) is not None:
            return halved
    if not exact:
        raise PathlungError("it is no mask: its values are not all whole numbers")
    if len(whole) > (MOST_LABELS if kind == "lung" else 100):
        raise PathlungError(
            f"it has {len(whole)} different values, so it is a CT or a map of many organs; pick "
            "labels after the path, as in file.nii.gz#10+11"
        )
    if values[-1] > 255:
        return (voxels > 0.25).view(np.uint8)
    return (np.rint(voxels) if voxels.dtype.kind == "f" else voxels).astype(np.uint8, copy=False)


def _without_grey_edges(voxels: np.ndarray, top: float) -> np.ndarray | None:
    """Cut at half height, if all that is flat lies at zero or at the top. Labels are flat too."""
    rows = voxels[:: max(len(voxels) // 32, 1)]
    inner = rows[:, 1:-1, 1:-1]
    flat = (inner == rows[:, :-2, :-2]) & (inner == rows[:, 2:, 2:]) & (inner == rows[:, 2:, :-2])
    level = inner[flat & (inner > 0.25)]
    at_top = np.count_nonzero(level > 0.9 * top)
    if at_top > 0.9 * len(level) and at_top > PLATEAU_SHARE * np.count_nonzero(inner > top / 2):
        return (voxels > top / 2).view(np.uint8)
    return None
