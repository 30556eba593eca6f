"""Find the scans in a folder of volumes and DICOM studies."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pathlung.cases.case import Case, case_name, distinguished
from pathlung.cohort.workspace import STATE_FOLDER
from pathlung.errors import PathlungError
from pathlung.io.dicom.files import on_disk
from pathlung.io.formats import files_read, is_volume_file, reading


@dataclass
class _Contents:
    """What a folder holds, at any depth: volume files, and a folder for each DICOM study."""

    volumes: list[Path] = field(default_factory=list)
    study_folders: list[Path] = field(default_factory=list)
    studies: set[str] = field(default_factory=set)


def _study_in(files: list[Path]) -> str | None:
    """The study of the first DICOM image. A damaged one counts, so that its failure is reported."""
    for path in files:
        file, damaged = on_disk(path), path.suffix.lower() == ".dcm"
        with suppress(PathlungError), file.parsing():
            if path.name.upper() != "DICOMDIR" and file.is_dicom():
                damaged = True
                return str(file.read(header_only=True).StudyInstanceUID)
        if damaged:
            return str(path.parent)
    return None


def _search(folder: Path, skipped: set[Path]) -> _Contents:
    skipped.add(folder.resolve())
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:  # Reading it fails again later, as a case with its own message.
        return _Contents([], [folder], {str(folder)})
    files = [path for path in entries if not path.is_dir()]
    volumes = [path for path in files if is_volume_file(path) or path.suffix.lower() == ".zip"]
    others = [path for path in files if path.is_file() and not is_volume_file(path)]
    study = _study_in(others)
    # An Analyze pair is one scan, known by its header.
    paired = {
        file for path in volumes if ".hdr" in path.name.lower() for file in files_read(path)[1:]
    }
    found = _Contents([path for path in volumes if path not in paired])
    for path in entries:
        if path.is_dir() and path.resolve() not in skipped and not (path / STATE_FOLDER).is_dir():
            inner = _search(path, skipped)
            found.volumes += inner.volumes
            found.studies |= inner.studies
            whole = len(inner.studies) == 1 and not inner.volumes
            found.study_folders += [path] if whole else inner.study_folders
    if study:
        # Loose files of a study own the folders that continue it.
        found.study_folders = [folder] + (found.study_folders if found.studies - {study} else [])
        found.studies.add(study)
    return found


def find_cases(folder: Path, skipped: list[Path]) -> list[Case]:
    """A DICOM case is the highest folder that holds just one study. Outputs are never searched."""
    with reading(folder):
        found = _search(folder, {path.resolve() for path in skipped})
        paths = sorted(found.volumes + found.study_folders)
        if not paths:
            raise PathlungError("found no volumes or DICOM studies in it")
    return distinguished([Case(case_name(path), path) for path in paths])
