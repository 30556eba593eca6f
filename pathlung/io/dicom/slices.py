"""The images that DICOM files hold, and where each lies, from their headers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom

from pathlung.errors import PathlungError
from pathlung.io.dicom.files import File, list_files
from pathlung.io.dicom.tags import Tags

PHASE_TAGS = (
    "TemporalPositionIdentifier", "TemporalPositionIndex", "NominalPercentageOfCardiacPhase",
    "NominalPercentageOfRespiratoryPhase", "StackID", "AcquisitionNumber", "ConvolutionKernel",
    "ImageType",
)  # fmt: skip
_TAGS = [
    pydicom.tag.Tag(name)
    for name in (
        "SpecificCharacterSet", "SOPClassUID", "SOPInstanceUID", "Modality", "PatientID",
        "StudyInstanceUID", "StudyDate", "FrameOfReferenceUID", "SeriesInstanceUID", "SeriesNumber",
        "SeriesDescription", "InstanceNumber", "Rows", "Columns", "NumberOfFrames", "PixelSpacing",
        "SliceThickness", "KVP", "ImagePositionPatient", "ImageOrientationPatient",
        "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence", *PHASE_TAGS,
        # With these, the picture can be read without parsing the header again.
        "SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration", "BitsAllocated",
        "BitsStored", "PixelRepresentation", "PixelPaddingValue", "PixelPaddingRangeLimit",
        "RescaleIntercept", "RescaleSlope", "ModalityLUTSequence",
    )
]  # fmt: skip


@dataclass(frozen=True)
class Slice:
    """One image, or one frame of a multi-frame file. Without `origin` it has no place in space."""

    file: File
    frame: int
    tags: Tags
    # Columns and rows.
    size: tuple[int, int]
    number: int
    origin: np.ndarray | None
    directions: np.ndarray
    spacing_mm: np.ndarray

    @property
    def header(self) -> pydicom.Dataset:
        return self.tags.places[-1]


def slices_of(file: File, header: pydicom.Dataset) -> Iterator[Slice]:
    for frame in range(len(header.get("PerFrameFunctionalGroupsSequence", [None]))):
        tags = Tags.of(header, frame)
        size = int(tags.number("Columns")), int(tags.number("Rows"))
        known = file, frame, tags, size, int(tags.hint("InstanceNumber"))
        place = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
        # Only a CT's geometry is worth a refusal.
        if not all(map(tags.raw, place)) or not all(size) or tags.text("Modality") != "CT":
            yield Slice(*known, None, np.zeros((2, 3)), np.zeros(2))
            continue
        origin, directions, spacing = map(tags.numbers, place, (3, 6, 2))
        yield Slice(*known, origin, directions.reshape(2, 3), spacing[::-1])


def read_header(file: File) -> pydicom.Dataset | None:
    """None if it is no DICOM file."""
    if file.is_dicom():
        return file.read(header_only=True, only=_TAGS)
    if file.name.lower().endswith(".dcm"):
        raise PathlungError("truncated or corrupt (it has no DICOM header)")
    return None


def find_slices(path: Path) -> list[Slice]:
    slices: list[Slice] = []
    for file in list_files(path):
        with file.parsing():
            if (header := read_header(file)) is not None:
                slices += slices_of(file, header)
    return slices


def study_of(file: File) -> tuple[tuple[str, str, str], int] | None:
    """The study's date, patient and UID, and the file's count of images. None if it is no DICOM."""
    with file.parsing():
        if (header := read_header(file)) is None:
            return None
        tags = Tags.of(header)
        images = int(tags.number("NumberOfFrames", 1)) * bool(tags.raw("Rows"))
        images *= tags.text("Modality") not in ("SEG", "RTDOSE")
        return (
            tags.text("StudyDate"),
            tags.text("PatientID"),
            tags.text("StudyInstanceUID"),
        ), images
