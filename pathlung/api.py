"""`pathlung.segment`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pathlung import pipeline
from pathlung.compute.threads import concurrently, use_threads
from pathlung.errors import PathlungError, naming
from pathlung.io.formats import read_scan
from pathlung.io.memory import from_memory, is_nibabel, is_sitk
from pathlung.io.scan import Scan
from pathlung.methods import AnyModel, choose_model
from pathlung.result import Segmentation
from pathlung.stages.chest import Chest


def segment(
    ct: Any,
    *,
    method: str | None = None,
    model: "AnyModel | str | Path | None" = None,
    threads: int | None = None,
    series: str | int | None = None,
    orientation: str | None = None,
    spacing: Sequence[float] | None = None,
    affine: np.ndarray | None = None,
) -> Segmentation:
    """Segment the lungs in `ct`: a path, a SimpleITK or nibabel image, or an array of HU.

    An array needs `spacing` (z, y, x in mm) if indexed as SimpleITK does, or `affine` if indexed
    as nibabel does. `orientation`, such as "LPS", says where the axes x, y and z (or i, j and k)
    point, overriding any header. Bad input raises `PathlungError`.
    """
    if threads is not None and threads < 1:
        raise PathlungError(f"threads must be at least 1, not {threads}")
    if not isinstance(ct, np.ndarray) and (spacing is not None or affine is not None):
        raise PathlungError("spacing and affine are for arrays; a file or an image has its own")
    path = Path(ct) if isinstance(ct, str | os.PathLike) else None

    def survey() -> tuple[Scan, Chest]:
        if not path:
            return Scan.of(from_memory(ct, spacing, affine), orientation).surveyed()
        scan = read_scan(path, None if series is None else str(series), orientation)
        with naming(path):
            return scan.surveyed()

    with use_threads(threads):
        chosen, (scan, chest) = concurrently(lambda: choose_model(method, model), survey)
        stages = pipeline.run(scan.volume, chest, chosen)
    kind = "nibabel" if is_nibabel(ct) else "sitk" if path or is_sitk(ct) else "array"
    return Segmentation(
        scan, stages, chosen, kind, kind == "nibabel" or affine is not None, path, threads
    )
