"""`pathlung info`: what a path holds, and what would be segmented."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pathlung.errors import naming
from pathlung.io.formats import PICTURES, has_extension, is_volume_file, read_raster, reading
from pathlung.io.scan import Scan


def describe_path(path: Path, wanted: str | None) -> Iterator[str]:
    """Lines of text. The series are listed even if none of them turns out to be usable."""
    if is_volume_file(path) or has_extension(path, PICTURES):
        raster = read_raster(path, wanted)
    else:
        from pathlung.io.dicom.study import choose_series, find_series, read_series

        with reading(path):
            found = find_series(path)
        for series in found:
            size = "x".join(map(str, (*series.slices[0].size, len(series.slices))))
            verdict = f"not usable: {series.problem}" if series.problem else "usable"
            kind, description = (
                series.tag("Modality"),
                series.slices[0].tags.words("SeriesDescription"),
            )
            yield f"series {series.name}: {kind} {size} {description!r}, {verdict}"
        with reading(path):
            chosen, reason = choose_series(found, wanted)
            raster = read_series(chosen)
        yield f"would use series {chosen.name}: {reason}"
    yield f"grid: {raster.grid} (LPS)"
    yield f"orientation: {raster.grid.orientation}"
    with naming(path):
        scan = Scan.of(raster)
    yield f"HU range: {np.min(scan.volume.hu)} to {np.max(scan.volume.hu)}"
    yield from (f"note: {notice}" for notice in scan.notices)
