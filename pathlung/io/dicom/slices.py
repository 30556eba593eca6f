"""The images that DICOM files hold, and where each lies, from their headers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from pathlung.errors import PathlungError
from pathlung.io.dicom.files import File, list_files

PHASE_TAGS = (
    "TemporalPositionIdentifier", "TemporalPositionIndex", "NominalPercentageOfCardiacPhase",
    "NominalPercentageOfRespiratoryPhase", "StackID", "AcquisitionNumber", "ConvolutionKernel",
    "ImageType",
)  # fmt: skip
_TAGS = [
    pydicom.tag.Tag(name)
    for name in (
        "SpecificCharacterSet", "SOPClassUID", "SOPInstanceUID", "Modality", "PatientID",
        "SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "InstanceNumber", "Rows",
        "Columns", "NumberOfFrames", "PixelSpacing", "SliceThickness", "ImagePositionPatient",
        "ImageOrientationPatient", "SharedFunctionalGroupsSequence",
        "PerFrameFunctionalGroupsSequence", *PHASE_TAGS,
    )
]  # fmt: skip
# Kept with the header, so that the picture can be read without parsing all of that again.
_PIXEL_TAGS = [
    pydicom.tag.Tag(name)
    for name in (
        "SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration", "BitsAllocated",
        "BitsStored", "PixelRepresentation", "PixelPaddingValue", "RescaleIntercept",
        "RescaleSlope",
    )
]  # fmt: skip


@dataclass(frozen=True)
class Slice:
    """One image, or one frame of a multi-frame file. Without `origin` it has no place in space."""

    file: File
    frame: int
    header: pydicom.Dataset
    origin: np.ndarray | None
    directions: np.ndarray
    spacing_mm: np.ndarray
    thickness_mm: float
    phase: tuple[str, ...]


def frame_values(dataset: pydicom.Dataset, frame: int) -> Callable[[str], Any]:
    """Look tags up for one frame: in its own functional groups, the shared ones, or the file."""
    groups = [*dataset.get("SharedFunctionalGroupsSequence", [])]
    if "PerFrameFunctionalGroupsSequence" in dataset:
        groups.insert(0, dataset.PerFrameFunctionalGroupsSequence[frame])
    places = [
        element.value[0]
        for group in groups
        for element in group
        if element.VR == "SQ" and element.value and not element.is_private
    ]
    places.append(dataset)

    def value(name: str) -> Any:
        return next((found for place in places if (found := place.get(name)) is not None), None)

    return value


def slices_of(file: File, header: pydicom.Dataset) -> Iterator[Slice]:
    for frame in range(len(header.get("PerFrameFunctionalGroupsSequence", [None]))):
        value = frame_values(header, frame)
        place = [
            value(n) for n in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
        ]
        phase = tuple(str(value(name)) for name in PHASE_TAGS)
        if not all(place) or not header.get("Columns"):
            yield Slice(file, frame, header, None, np.zeros((2, 3)), np.zeros(2), 0, phase)
            continue
        origin, directions, spacing = (np.array(part, float) for part in place)
        if not np.isfinite([*origin, *directions, *spacing]).all():
            raise PathlungError("its position is not a number")
        thickness = abs(float(value("SliceThickness") or 0)) or 1.0
        yield Slice(
            file, frame, header, origin.reshape(3), directions.reshape(2, 3),
            spacing.reshape(2)[::-1], thickness, phase,
        )  # fmt: skip


def find_slices(path: Path) -> list[Slice]:
    slices: list[Slice] = []
    for file in list_files(path):
        with file.parsing(), pydicom.config.disable_value_validation():
            if file.is_dicom():
                header = file.read(header_only=True, tags=_TAGS + _PIXEL_TAGS)
                for tag in _TAGS:  # Values convert lazily, and must fail here if at all.
                    header.get(tag)
                slices += slices_of(file, header)
            elif file.name.lower().endswith(".dcm"):
                raise PathlungError("truncated or corrupt (it has no DICOM header)")
    return slices
