"""Choose the series to segment, and read it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pathlung.errors import PathlungError
from pathlung.io.dicom.files import on_disk
from pathlung.io.dicom.pixels import decode_slices
from pathlung.io.dicom.series import Series, geometry_notices, sort_into_series
from pathlung.io.dicom.slices import find_slices
from pathlung.io.grid import Grid
from pathlung.io.raster import Raster
from pathlung.io.scan import Scan
from pathlung.notice import Notice

PREVIEW_SLICES = 24
# A series with this share of the most lung found covers the chest as well, breathing allowed for.
ENOUGH_LUNG = 0.7


def find_series(path: Path) -> list[Series]:
    if path.name.upper() == "DICOMDIR":
        raise PathlungError(f"it is only an index; give its folder instead: {path.parent}")
    if not (path.is_dir() or path.suffix.lower() == ".zip" or on_disk(path).is_dicom()):
        raise PathlungError("it is not NIfTI, Analyze, MetaImage, NRRD, DICOM or a zip of DICOM")
    slices = find_slices(path)
    if not slices:
        raise PathlungError(
            "it holds no DICOM files; name a scan's own file, or use `pathlung batch` for many"
        )
    found = sort_into_series(slices)
    if (
        path.is_file()
        and path.suffix.lower() != ".zip"
        and len(slices) == 1
        and not found[0].problem
    ):
        raise PathlungError(f"it is one slice of a series; give its folder instead: {path.parent}")
    return found


def _lung_ml(series: Series) -> float:
    """A rough lung volume from a few slices."""
    # Only a choice among series needs the kernels.
    from pathlung.imaging.grid import VOXEL_ML
    from pathlung.pipeline import locate_chest

    count = len(series.slices)
    chosen = np.linspace(0, count - 1, min(count, PREVIEW_SLICES)).round().astype(int)
    preview = replace(series, slices=[series.slices[index] for index in chosen])
    # A damaged file must stop the run: passing over its series would silently pick a worse one.
    voxels = decode_slices(preview.slices)
    try:
        volume = Scan.of(Raster(voxels, preview.grid())).volume
        return float(np.count_nonzero(locate_chest(volume)[3]) * VOXEL_ML)
    except PathlungError:
        return 0.0


def choose_series(found: list[Series], wanted: str | None) -> tuple[Series, str]:
    """The series, and the reason for it."""
    usable = [series for series in found if not series.problem]
    if wanted is not None:
        named = [
            s for s in found if wanted in (s.name, s.name.split(".")[0], s.tag("SeriesInstanceUID"))
        ]
        if not named:
            names = ", ".join(series.name for series in found)
            raise PathlungError(f"it has no series {wanted}, only {names}; see `pathlung info`")
        found, usable = named, [series for series in named if not series.problem]
    if not usable:
        reasons = "; ".join(f"series {series.name}: {series.problem}" for series in found[:6])
        raise PathlungError(f"it holds no CT volume ({reasons})")
    if len(usable) == 1:
        return usable[0], "it is the only CT volume" if wanted is None else "it was asked for"
    if len({series.tag("PatientID") for series in usable}) > 1:
        raise PathlungError(
            "it holds scans of several patients; give one patient's folder, pick one with --series "
            "(see `pathlung info`), or use `pathlung batch`"
        )
    volumes = [_lung_ml(series) for series in usable]
    chests = [s for s, ml in zip(usable, volumes, strict=True) if ml >= ENOUGH_LUNG * max(volumes)]

    def merit(series: Series) -> tuple[bool, bool, int]:
        axial = abs(np.cross(*series.slices[0].directions)[2]) > 0.7
        return axial, "DERIVED" not in series.tag("ImageType"), len(series.slices)

    reason = (
        f"of {len(usable)} CT volumes, {len(chests)} cover the lungs best, and among those axial, "
        "original and more slices come first"
    )
    return max(chests, key=merit), reason


def read_series(series: Series, reason: str, *, among: int) -> Raster:
    grid = series.grid()
    notices = geometry_notices(grid)
    if among > 1:
        notices.append(Notice(f"used series {series.name}: {reason}; --series picks another"))
    return Raster(decode_slices(series.slices), grid, tuple(notices), series)


def read_grid(path: Path, wanted: str | None = None) -> Grid:
    return choose_series(find_series(path), wanted)[0].grid()


def read(path: Path, wanted: str | None = None) -> Raster:
    found = find_series(path)
    volumes = sum(not series.problem for series in found)
    return read_series(*choose_series(found, wanted), among=volumes)
