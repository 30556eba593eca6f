"""Reference masks in DICOM: RTSTRUCT, SEG, and MedGIFT's one picture a slice."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pydicom
from skimage.draw import polygon

from pathlung.errors import PathlungError
from pathlung.io.dicom.belonging import check_belongs
from pathlung.io.dicom.files import on_disk
from pathlung.io.dicom.pixels import stored_frames
from pathlung.io.dicom.series import Series
from pathlung.io.dicom.tags import Tags
from pathlung.io.grid import Grid

# The names of a file's structures by number, those of its empty ones, and a way to draw one.
Structures = tuple[dict[int, str], list[str], Callable[[int], np.ndarray]]


def _slice_of(indices: np.ndarray, grid: Grid) -> int:
    number = round(float(indices[:, 2].mean()))
    if not 0 <= number < grid.shape[2] or np.abs(indices[:, 2] - number).max() > 0.25:
        raise PathlungError(
            f"it is on another grid: its planes are not slices of its scan ({grid})"
        )
    return number


def _contours(tags: Tags, grid: Grid) -> Structures:
    loops = defaultdict(list)
    for structure in tags.items("ROIContourSequence"):
        for contour in structure.items("ContourSequence"):
            if contour.text("ContourGeometricType").startswith("CLOSED"):
                loops[int(structure.number("ReferencedROINumber"))].append(contour)

    def draw(number: int) -> np.ndarray:
        mask = np.zeros(grid.shape[::-1], bool)
        for contour in loops[number]:
            indices = grid.indices_of(contour.numbers("ContourData").reshape(-1, 3))
            plane = mask[_slice_of(indices, grid)]
            # A contour inside another is a hole.
            plane[polygon(indices[:, 1], indices[:, 0], plane.shape)] ^= True
        return mask

    listed = tags.items("StructureSetROISequence")
    names = {int(roi.number("ROINumber")): roi.words("ROIName") for roi in listed}
    empty = [name for number, name in names.items() if number not in loops]
    return {n: name for n, name in names.items() if n in loops}, empty, draw


def _place(inside: np.ndarray, tags: Tags, grid: Grid, mask: np.ndarray) -> None:
    steps = tags.numbers("ImageOrientationPatient", 6).reshape(2, 3)[::-1]
    steps = steps * tags.numbers("PixelSpacing", 2)[:, None]
    corners = tags.numbers("ImagePositionPatient", 3) + [(0, 0), (1, 0), (0, 1)] @ steps
    origin, *others = grid.indices_of(corners)
    indices = origin + np.argwhere(inside) @ (np.array(others) - origin)
    voxels = np.rint(indices).astype(int)
    if len(voxels) and (
        np.abs(indices - voxels).max() > 0.25
        or ((voxels < 0) | (voxels >= grid.shape)).any()
        or not np.allclose(np.linalg.norm(np.array(others) - origin, axis=1), 1, atol=0.01)
    ):  # fmt: skip
        raise PathlungError(f"it is on another grid than its scan ({grid})")
    mask[*voxels.T[::-1]] = True


def _segments(dataset: pydicom.Dataset, grid: Grid) -> Structures:
    tags = Tags.of(dataset)
    frames = [Tags.of(dataset, n) for n in range(int(tags.number("NumberOfFrames", 1)))]
    label_map = tags.text("SegmentationType") == "LABELMAP"
    owners = [int(frame.number("ReferencedSegmentNumber")) for frame in frames]

    def draw(number: int) -> np.ndarray:
        mask = np.zeros(grid.shape[::-1], bool)
        own = [frame for frame, owner in enumerate(owners) if label_map or owner == number]
        half = tags.number("MaximumFractionalValue", 1) / 2
        for frame, pixels in zip(own, stored_frames(dataset, own), strict=True):
            _place(pixels == number if label_map else pixels > half, frames[frame], grid, mask)
        return mask

    listed = tags.items("SegmentSequence")
    names = {int(part.number("SegmentNumber")): part.words("SegmentLabel") for part in listed}
    drawn = {n: name for n, name in names.items() if label_map or n in owners}
    return drawn, [name for n, name in names.items() if n not in drawn], draw


def read_structures(path: Path, grid: Grid, source: object) -> Structures:
    """Each is drawn as a mask (k, j, i) on `grid`."""
    dataset = on_disk(path).read()
    tags = Tags.of(dataset)
    if tags.text("Modality") not in ("RTSTRUCT", "SEG"):
        raise PathlungError("a mask must be NIfTI, Analyze, MetaImage, NRRD, RTSTRUCT or SEG")
    if isinstance(source, Series):
        check_belongs(tags, source)
    return _segments(dataset, grid) if tags.text("Modality") == "SEG" else _contours(tags, grid)


def _trailing_number(name: str) -> int | None:
    found = re.search(r"(\d+)\D*$", Path(name).stem)
    return int(found[1]) if found else None


def _mask_slices(folder: Path, series: Series) -> Iterator[np.ndarray]:
    masks = {_trailing_number(file.name): file for file in folder.glob("*.dcm")}
    for image in series.slices:
        number = _trailing_number(image.file.name)
        if number is None or number not in masks:
            raise PathlungError(f"it has no mask with the number of the slice {image.file.name}")
        yield next(stored_frames(on_disk(masks[number]).read(), [0])) > 0


def read_mask_folder(folder: Path, grid: Grid, series: object) -> np.ndarray:
    """One DICOM picture for each CT slice, paired by the number that ends both names."""
    if not isinstance(series, Series):
        raise PathlungError("a folder of mask slices can be paired only with a DICOM scan")
    mask = np.array(list(_mask_slices(folder, series)), np.uint8)
    if mask.shape != grid.shape[::-1]:
        raise PathlungError(f"it is on another grid than its scan ({grid})")
    return mask
