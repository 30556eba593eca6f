"""Reference masks in DICOM: RTSTRUCT, SEG, and MedGIFT's one picture a slice."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pydicom
from skimage.draw import polygon

from pathlung.errors import PathlungError
from pathlung.io.dicom.files import on_disk
from pathlung.io.dicom.pixels import stored_frames
from pathlung.io.dicom.series import Series
from pathlung.io.dicom.slices import frame_values
from pathlung.io.grid import Grid

_LUNG = re.compile(r"lung|pulmo|poumon|lobe", re.IGNORECASE)
_LESION = re.compile(r"gtv|tumou?r|lesion|neoplasm|nodule|mass", re.IGNORECASE)
# Structures such as "Lungs-GTV" are made for planning, and are neither.
_DERIVED = re.compile(r"[cip]tv|prv|opt|avoid|minus|sub", re.IGNORECASE)


def _side(name: str) -> int:
    """1 for right, 2 for left, 0 if the name does not say."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    return 1 if words & {"r", "rt", "right"} else 2 if words & {"l", "lt", "left"} else 0


def _choose(names: dict[int, str], wanted: str | None, *, lesion: bool) -> dict[int, int]:
    """The label for each structure that belongs in the mask."""
    if wanted is not None:
        asked = {name.strip().lower() for name in wanted.split("+")}
        chosen = {n: name for n, name in names.items() if name.strip().lower() in asked}
        if {name.strip().lower() for name in chosen.values()} != asked:
            chosen = {}
    else:
        take, leave = (_LESION, _LUNG) if lesion else (_LUNG, _LESION)
        chosen = {
            number: name
            for number, name in names.items()
            if take.search(name) and not leave.search(name) and not _DERIVED.search(name)
        }
        if {_side(name) for name in chosen.values()} >= {1, 2}:
            chosen = {number: name for number, name in chosen.items() if _side(name)}
    if not chosen:
        raise PathlungError(
            f"found no {wanted or ('lesion' if lesion else 'lung')} among its structures "
            f"({', '.join(names.values())}); name them after the path, as in file.dcm#Name+Name"
        )
    sided = not lesion and all(map(_side, chosen.values()))
    return {number: _side(name) if sided else 1 for number, name in chosen.items()}


def _slice_of(indices: np.ndarray, grid: Grid) -> int:
    number = round(float(indices[:, 2].mean()))
    if not 0 <= number < grid.shape[2] or np.abs(indices[:, 2] - number).max() > 0.25:
        raise PathlungError(
            f"it is on another grid: its planes are not slices of its scan ({grid})"
        )
    return number


def _contours(dataset: pydicom.Dataset, grid: Grid, chosen: dict[int, int]) -> np.ndarray:
    labels = np.zeros(grid.shape[::-1], np.uint8)
    for structure in dataset.ROIContourSequence:
        if structure.ReferencedROINumber not in chosen:
            continue
        mask = np.zeros(labels.shape, bool)
        for contour in structure.get("ContourSequence", []):
            if contour.ContourGeometricType.startswith("CLOSED"):
                indices = grid.indices_of(np.array(contour.ContourData, float).reshape(-1, 3))
                plane = mask[_slice_of(indices, grid)]
                # A contour inside another is a hole.
                plane[polygon(indices[:, 1], indices[:, 0], plane.shape)] ^= True
        labels[mask] = chosen[structure.ReferencedROINumber]
    if not labels.any():
        raise PathlungError("its chosen structures enclose no voxel of the scan")
    return labels


def _frames(dataset: pydicom.Dataset, grid: Grid, chosen: dict[int, int]) -> np.ndarray:
    labels = np.zeros(grid.shape[::-1], np.uint8)
    numbers = list(range(int(dataset.NumberOfFrames)))
    for frame, pixels in enumerate(stored_frames(dataset, numbers)):
        value = frame_values(dataset, frame)
        steps = np.reshape(value("ImageOrientationPatient"), (2, 3))[::-1].astype(float)
        steps *= np.array(value("PixelSpacing"), float)[:, None]
        corners = np.array(value("ImagePositionPatient"), float) + [(0, 0), (1, 0), (0, 1)] @ steps
        origin, *others = grid.indices_of(corners)
        for segment, label in chosen.items():
            if dataset.SegmentationType == "LABELMAP":
                inside = pixels == segment
            elif value("ReferencedSegmentNumber") == segment:
                inside = pixels > dataset.get("MaximumFractionalValue", 1) / 2
            else:
                continue
            indices = origin + np.argwhere(inside) @ (np.array(others) - origin)
            voxels = np.rint(indices).astype(int)
            if len(voxels) and (
                np.abs(indices - voxels).max() > 0.25
                or ((voxels < 0) | (voxels >= grid.shape)).any()
                or not np.allclose(np.linalg.norm(np.array(others) - origin, axis=1), 1, atol=0.01)
            ):  # fmt: skip
                raise PathlungError(f"it is on another grid than its scan ({grid})")
            labels[*voxels.T[::-1]] = label
    return labels


def read_structures(path: Path, grid: Grid, wanted: str | None, *, lesion: bool) -> np.ndarray:
    """Labels (k, j, i) on `grid`, from an RTSTRUCT or a SEG."""
    dataset = on_disk(path).read()
    if dataset.get("Modality") == "RTSTRUCT":
        names = {roi.ROINumber: str(roi.ROIName) for roi in dataset.StructureSetROISequence}
        return _contours(dataset, grid, _choose(names, wanted, lesion=lesion))
    if dataset.get("Modality") == "SEG":
        names = {part.SegmentNumber: str(part.SegmentLabel) for part in dataset.SegmentSequence}
        return _frames(dataset, grid, _choose(names, wanted, lesion=lesion))
    raise PathlungError("a mask must be NIfTI, Analyze, MetaImage, NRRD, RTSTRUCT or SEG")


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
