"""Find the DICOM files in a folder, a tree or a zip, and list their slices."""

import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pydicom

from pathlung.errors import PathlungError
from pathlung.io.grid import LARGEST_VOXELS

MOST_FILES = 200_000
# A large zip member that shrinks this much holds no picture.
BOMB_BYTES, BOMB_RATIO = 2**26, 200
_CT_CLASSES = "1.2.840.10008.5.1.4.1.1.2."
# Hidden files, and the masks that MedGIFT keeps in the CT's folder under the CT's own headers.
_IGNORED = re.compile(r"\.|(lung|roi)_mask_", re.IGNORECASE)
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


def _ends_header(tag: int, *_: object) -> bool:
    """At the picture, or at an RTSTRUCT's contours, which take as long as fifty headers."""
    return tag >> 16 in (0x7FE0, 0x3006)


@dataclass(frozen=True)
class File:
    """A file on disk or in a zip. `name` is relative to what the user gave."""

    name: str
    open: Callable[[], IO[bytes]]

    @contextmanager
    def parsing(self) -> Iterator[None]:
        """Damaged bytes make pydicom and the codecs raise nearly anything, and lazily."""
        try:
            yield
        except PathlungError as error:
            raise PathlungError(f"{self.name}: {error}") from error
        except Exception as error:
            reason = error.strerror if isinstance(error, OSError) and error.errno else None
            raise PathlungError(
                f"{self.name}: {reason or f'truncated or corrupt ({type(error).__name__})'}"
            ) from error

    def read(self, *, header_only: bool = False, tags: list[Any] | None = None) -> pydicom.Dataset:
        stop = _ends_header if header_only else None
        with self.open() as stream:
            dataset = pydicom.filereader.read_partial(stream, stop, None, True, tags)  # type: ignore[arg-type]
            dataset.stopped_at = stream.tell()
            at_end = not stream.read(1)
        if "TransferSyntaxUID" not in dataset.file_meta:
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        # pydicom takes the end of a truncated file for the end of the header.
        deflated = dataset.file_meta.TransferSyntaxUID == pydicom.uid.DeflatedExplicitVRLittleEndian
        if header_only and at_end and not deflated:
            kind = (
                f"{dataset.file_meta.get('MediaStorageSOPClassUID') or dataset.get('SOPClassUID')}."
            )
            index = kind == f"{pydicom.uid.MediaStorageDirectoryStorage}."
            if kind.startswith(_CT_CLASSES) or not (index or "Modality" in dataset):
                raise PathlungError("truncated or corrupt (it ends before its picture)")
        return dataset

    def with_pixels(self, header: pydicom.Dataset) -> pydicom.Dataset:
        """A copy of a header from `find_slices`, with what follows it in the file."""
        if header.file_meta.TransferSyntaxUID == pydicom.uid.DeflatedExplicitVRLittleEndian:
            return self.read()
        implicit, little = header.original_encoding
        with self.open() as stream:
            stream.seek(header.stopped_at)
            rest = pydicom.filereader.read_dataset(stream, implicit, little)  # type: ignore[arg-type]
        dataset = pydicom.Dataset(dict(header.items()) | dict(rest.items()))
        dataset.file_meta = header.file_meta
        dataset.set_original_encoding(implicit, little)
        return dataset

    def is_dicom(self) -> bool:
        with self.open() as stream:
            start = stream.read(132)
        # Old files have no preamble, and begin with the first tag of group 2 or 8.
        bare = start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00"
        return start[128:] == b"DICM" or bare


def on_disk(path: Path, name: str | None = None) -> File:
    return File(name or path.name, lambda: path.open("rb"))


def is_dicom_input(path: Path) -> bool:
    """True for any DICOM file but a SEG of our own."""
    file = on_disk(path)
    with file.parsing():
        return file.is_dicom() and file.read(header_only=True).get("Manufacturer") != "pathlung"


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


def _raise(error: OSError) -> None:
    raise error


def list_files(path: Path) -> list[File]:
    if path.is_dir():
        files = []
        for folder, folders, names in os.walk(path, onerror=_raise):
            folders[:] = [name for name in folders if not name.startswith(".")]
            paths = [Path(folder, name) for name in names]
            files += [on_disk(p, str(p.relative_to(path))) for p in paths if p.is_file()]
            if len(files) > MOST_FILES:
                break
    elif path.suffix.lower() == ".zip":
        archive = zipfile.ZipFile(path)
        members = [member for member in archive.infolist() if not member.is_dir()]
        if sum(member.file_size for member in members) > 4 * LARGEST_VOXELS or any(
            member.file_size > max(BOMB_BYTES, BOMB_RATIO * member.compress_size)
            for member in members
        ):
            raise PathlungError("it unpacks to far more than a scan could; it may be a zip bomb")
        files = [File(member.filename, partial(archive.open, member)) for member in members]
    else:
        return [on_disk(path)]
    if len(files) > MOST_FILES:
        raise PathlungError(f"it holds more than {MOST_FILES} files; give one study")
    files = [file for file in files if not _IGNORED.match(Path(file.name).name)]
    return sorted(files, key=lambda file: file.name)


def find_slices(path: Path) -> list[Slice]:
    # pydicom's complaints quote tag values, a patient's among them.
    warnings.filterwarnings("ignore", module="pydicom")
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
