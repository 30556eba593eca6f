"""Choose the series to segment, and read it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pathlung.errors import PathlungError
from pathlung.io.dicom.belonging import drawn_on
from pathlung.io.dicom.files import on_disk
from pathlung.io.dicom.pixels import decode_slices
from pathlung.io.dicom.series import Series, geometry_notices, sort_into_series
from pathlung.io.dicom.slices import find_slices
from pathlung.io.grid import Grid
from pathlung.io.raster import Raster
from pathlung.io.scan import Scan
from pathlung.notices import Notice

PREVIEW_SLICES = 24
# A series with this share of the most lung found covers the chest as well, breathing allowed for.
ENOUGH_LUNG = 0.7
_UIDS = ("SeriesInstanceUID", "StudyInstanceUID")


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
    """A rough volume of the air inside the body, from a few slices."""
    # Only a choice among series needs the kernels.
    from pathlung.imaging.components import fill_holes
    from pathlung.imaging.grid import VOXEL_ML, working_grid
    from pathlung.imaging.morphology import IN_PLANE, erode

    count = len(series.slices)
    chosen = np.linspace(0, count - 1, min(count, PREVIEW_SLICES)).round().astype(int)
    preview = replace(series, slices=[series.slices[index] for index in chosen])
    # A damaged file must stop the run: passing over its series would silently pick a worse one.
    voxels = decode_slices(preview.slices)
    try:
        hu = working_grid(Scan.of(Raster(voxels, preview.grid())).volume)[0]
    except PathlungError:
        return 0.0
    # Bowel gas is darker than lung, and in narrower pockets.
    lung = fill_holes(hu > -400) & (hu < -400) & (hu > -975)
    return float(np.count_nonzero(erode(lung, 2, IN_PLANE)) * VOXEL_ML)


def choose_series(found: list[Series], wanted: str | None) -> tuple[Series, str]:
    """The series, and the reason for it."""
    usable = [series for series in found if not series.problem]
    if wanted is not None:
        named = [s for s in found if wanted in (s.name, s.name.split(".")[0], *map(s.tag, _UIDS))]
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


def read_series(series: Series, *others: Notice) -> Raster:
    grid, tags = series.grid(), series.slices[0].tags
    acquisition = {
        "slice_thickness_mm": abs(tags.hint("SliceThickness")) or None,
        "kernel": tags.text("ConvolutionKernel") or None,
        "tube_voltage_kv": tags.hint("KVP") or None,
    }
    notices = (*geometry_notices(grid), *others)
    return Raster(decode_slices(series.slices), grid, notices, series, acquisition=acquisition)


def read_grid(path: Path, wanted: str | None = None) -> Grid:
    return choose_series(find_series(path), wanted)[0].grid()


def read(path: Path, wanted: str | None = None, drawn: Sequence[Path] = ()) -> Raster:
    """`drawn` are RTSTRUCT or SEG files, which decide the series unless one is `wanted`."""
    found = find_series(path)
    usable = [series for series in found if not series.problem]
    if len(usable) < 2:
        return read_series(choose_series(found, wanted)[0])
    named = [] if wanted else drawn_on(usable, drawn)
    series, reason = choose_series(named or found, wanted)
    reason = "the reference was drawn on it" if len(named) == 1 else reason
    studies = {each.tag("StudyInstanceUID") for each in named or usable}
    flag = "several_studies" if len(studies) > 1 and not wanted else None
    return read_series(
        series, Notice(f"used series {series.name}: {reason}; --series picks another", flag)
    )
