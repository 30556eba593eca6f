"""Find and open the DICOM files in a folder, a tree or a zip."""

import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import pydicom

from pathlung.errors import PathlungError
from pathlung.io.dicom.tags import Tags
from pathlung.io.grid import LARGEST_VOXELS
from pathlung.io.signatures import is_dicom_start

MOST_FILES = 200_000
# A large zip member that shrinks this much holds no picture.
BOMB_BYTES, BOMB_RATIO = 2**26, 200
_CT_CLASSES = "1.2.840.10008.5.1.4.1.1.2."
# Hidden files, and the masks that MedGIFT keeps in the CT's folder under the CT's own headers.
_IGNORED = re.compile(r"\.|(lung|roi)_mask_", re.IGNORECASE)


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

    def read(self, *, header_only: bool = False, only: list[Any] | None = None) -> pydicom.Dataset:
        stop = _ends_header if header_only else None
        with self.open() as stream:
            dataset = pydicom.filereader.read_partial(stream, stop, None, True, only)  # type: ignore[arg-type]
            dataset.stopped_at = stream.tell()
            at_end = not stream.read(1)
        if "TransferSyntaxUID" not in dataset.file_meta:
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        # pydicom takes the end of a truncated file for the end of the header.
        deflated = dataset.file_meta.TransferSyntaxUID == pydicom.uid.DeflatedExplicitVRLittleEndian
        if header_only and at_end and not deflated:
            tags = Tags((dataset.file_meta, dataset))
            kind = f"{tags.text('MediaStorageSOPClassUID') or tags.text('SOPClassUID')}."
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
            return is_dicom_start(stream.read(132))


def on_disk(path: Path, name: str | None = None) -> File:
    return File(name or path.name, lambda: path.open("rb"))


def is_dicom_input(path: Path) -> bool:
    """True for any DICOM file but one of our own."""
    file = on_disk(path)
    with file.parsing():
        return (
            file.is_dicom()
            and Tags.of(file.read(header_only=True)).text("Manufacturer") != "pathlung"
        )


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
