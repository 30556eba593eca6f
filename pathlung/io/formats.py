"""Which reader or writer a path needs. Each is imported on use, as each costs start-up time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from pathlung.errors import PathlungError, naming
from pathlung.io.atomic import check_outputs, writing
from pathlung.io.grid import Grid
from pathlung.io.hounsfield import looks_like_labels
from pathlung.io.itk_header import Header
from pathlung.io.raster import Raster
from pathlung.io.scan import Scan
from pathlung.io.signatures import is_dicom_start
from pathlung.labels import Label

NIFTI = (".nii.gz", ".nii", ".hdr", ".img", ".hdr.gz", ".img.gz")
ITK = (".mha", ".mhd", ".nrrd", ".nhdr")
WRITABLE = (".nii.gz", ".nii", ".hdr", ".img", *ITK)
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff")
_WRITTEN_BESIDE = {".hdr": ".img", ".img": ".hdr", ".mhd": ".zraw", ".nhdr": ".raw.gz"}


def has_extension(path: Path, extensions: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(extensions)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever goes wrong. Parsers raise nearly anything on bad bytes."""
    try:
        with naming(path):
            if not (path.is_file() or path.is_dir()):
                raise PathlungError("no such file or folder")
            yield
    except PathlungError:
        raise
    except MemoryError as error:
        raise PathlungError(f"{path}: not enough memory to read it") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise PathlungError(f"{error.filename or path}: {error.strerror}") from error
        raise PathlungError(f"{path}: truncated or corrupt ({error})") from error


def is_volume_file(path: Path) -> bool:
    if path.suffix.lower() == ".img" and path.is_file():
        # Some archives name their DICOM slices so.
        headers = (path.with_suffix(suffix) for suffix in (".hdr", ".HDR", ".hdr.gz"))
        with suppress(OSError), path.open("rb") as file:
            return any(map(Path.exists, headers)) or not is_dicom_start(file.read(132))
    return has_extension(path, NIFTI + ITK) and not path.is_dir()


def _volume_module(path: Path) -> ModuleType:
    return import_module("pathlung.io.nifti" if has_extension(path, NIFTI) else "pathlung.io.itk")


def _module(path: Path, series: str | None = None) -> ModuleType:
    if is_volume_file(path):
        if series is not None:
            raise PathlungError("a series can be picked only from DICOM")
        return _volume_module(path)
    if has_extension(path, PICTURES):
        raise PathlungError("a picture has no Hounsfield units or voxel size; give the CT itself")
    return import_module("pathlung.io.dicom.study")


def is_label_map(path: Path) -> bool:
    """Whether a volume file holds a mask. One that cannot be read does not."""
    with suppress(PathlungError), reading(path):
        size = sum(file.stat().st_size for file in files_read(path))
        per_voxel = size / np.prod(read_grid(path).shape, dtype=float)
        # Noise keeps a CT from shrinking much, so most need not be opened.
        if per_voxel < 0.1 or abs(per_voxel - round(per_voxel)) < 0.01:
            return looks_like_labels(_volume_module(path).read_middle_slice(path))
    return False


def read_raster(path: Path, series: str | None = None, drawn: Sequence[Path] = ()) -> Raster:
    """Among DICOM series, that on which the structures in `drawn` were drawn comes first."""
    with reading(path):
        return _module(path, series).read(path, *(() if is_volume_file(path) else (series, drawn)))


def read_grid(path: Path, series: str | None = None) -> Grid:
    """From headers alone, unless a series has to be chosen."""
    with reading(path):
        return _module(path, series).read_grid(path, *filter(None, [series]))


def read_scan(
    path: Path,
    series: str | None = None,
    orientation: str | None = None,
    drawn: Sequence[Path] = (),
) -> Scan:
    raster = read_raster(path, series, drawn)
    with naming(path):
        return Scan.of(raster, orientation)


def files_read(path: Path) -> list[Path]:
    """`path`, and the other file of a format that keeps header and voxels apart."""
    if path.is_file() and has_extension(path, (".mhd", ".nhdr")):
        with reading(path):
            return [path, Header.read(path).voxel_file]
    if has_extension(path, NIFTI[2:]) and is_volume_file(path):
        from pathlung.io.nifti import pair_of

        return list(pair_of(path))
    return [path]


def files_written(path: Path) -> list[Path]:
    beside = _WRITTEN_BESIDE.get(path.suffix.lower())
    if not beside:
        return [path]
    if has_extension(path, ITK):
        return [path, path.with_name(path.stem.replace("%", "_") + beside)]
    return [path, path.with_suffix(beside.upper() if path.suffix.isupper() else beside)]


def check_scan_outputs(outputs: Iterable[Path], *inputs: Path) -> None:
    """`check_outputs` for files that are, or are made from, scans."""
    files = [file for path in outputs for file in files_written(path)]
    check_outputs(files, [file for path in inputs for file in files_read(path)])
    for file in files:
        if file.is_file() and any(file.resolve().is_relative_to(path.resolve()) for path in inputs):
            from pathlung.io.dicom.files import is_dicom_input

            if is_dicom_input(file):
                raise PathlungError(f"{file}: it is part of the input; choose another name")


def check_extension(path: Path, extensions: tuple[str, ...] = WRITABLE) -> None:
    if not has_extension(path, extensions):
        raise PathlungError(f"{path}: the name must end in {', '.join(extensions)}")


def write_raster(path: Path, raster: Raster, labels: Sequence[Label] = ()) -> None:
    """The extension names the format. `labels` are for one that can name them."""
    check_extension(path)
    with writing(path) as temporary:
        _volume_module(path).write(temporary, raster, labels)
