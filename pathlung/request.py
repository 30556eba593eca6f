"""What to analyse and how: the one way from a scan to its analysis."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pathlung.cases.case import Case
from pathlung.cases.reference import Reference
from pathlung.errors import PathlungError, naming
from pathlung.io.formats import is_volume_file, read_scan
from pathlung.io.masks import Mask, MaskFile
from pathlung.io.raster import Raster
from pathlung.io.scan import Scan
from pathlung.labels import FINDINGS, findings_named
from pathlung.methods import AnyModel, choose_model

if TYPE_CHECKING:
    from pathlung.analysis import Analysis
    from pathlung.stages.chest import Chest


@dataclass(frozen=True)
class Request:
    """With a `mask`, that is measured and nothing is segmented.

    Among DICOM series, the one that `mask` or else the files in `drawn` were drawn on is taken.
    """

    ct: Path | Raster
    series: str | None = None
    orientation: str | None = None
    method: str | None = None
    model: AnyModel | Path | None = None
    points: Path | None = None
    mask: MaskFile | Raster | np.ndarray | None = None
    without: Sequence[str | Path] = ()
    drawn: Sequence[Path] = ()

    def __post_init__(self) -> None:
        for part in map(str, self.without):
            if not findings_named(part) and not MaskFile.parse(part).path.exists():
                names = ", ".join(label.key for label in FINDINGS)
                raise PathlungError(f"'{part}' is neither a finding ({names}) nor a file")

    @classmethod
    def of(cls, case: Case, **options: Any) -> "Request":
        own: dict[str, Any] = {"points": case.points, "drawn": case.masks}
        return cls(case.image, case.series, case.orientation, **own | options)

    @property
    def path(self) -> Path | None:
        return self.ct if isinstance(self.ct, Path) else None

    @property
    def _masks(self) -> list[Path]:
        named = (MaskFile.parse(str(part)).path for part in self.without)
        own = [self.mask.path] if isinstance(self.mask, MaskFile) else []
        return [*own, *self.drawn, *(path for path in named if path.exists())]

    @property
    def other_inputs(self) -> list[Path]:
        return [path for path in (self.model, self.points, *self._masks) if isinstance(path, Path)]

    @property
    def structures(self) -> list[Path]:
        return [path for path in self._masks if path.is_file() and not is_volume_file(path)]

    def read(self) -> Scan:
        if isinstance(self.ct, Raster):
            return Scan.of(self.ct, self.orientation)
        return read_scan(self.ct, self.series, self.orientation, self.structures)

    def chest(self, scan: Scan | None = None) -> tuple[Scan, "Chest"]:
        """The scan, turned the way that its anatomy lies, and its chest."""
        from pathlung.analysis import find_chest

        scan = scan or self.read()
        with naming(self.path) if self.path else nullcontext():
            return find_chest(scan)

    def _mask_on(self, scan: Scan) -> Mask:
        if isinstance(self.mask, MaskFile):
            return self.mask.read(scan)
        if isinstance(self.mask, Raster):
            return Mask.of(self.mask, scan)
        if np.asarray(self.mask).shape != scan.grid.shape[::-1]:
            raise PathlungError("the mask's array is not shaped as the CT's")
        return Mask.of(Raster(np.asarray(self.mask), scan.grid), scan)

    def run(self) -> "Analysis":
        # Reading mostly leaves the GIL free, for the imports and the model.
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(copy_context().run, self.read)
            from pathlung.analysis import Analysis
            from pathlung.cases.points import read_points

            model = None if self.mask is not None else choose_model(self.method, self.model)
            scan = reading.result()
            del reading
        points = read_points(self.points, scan.grid, self.path) if self.points else None
        scan, chest = self.chest(scan)
        if model is not None:
            return Analysis.of_model(scan, chest, model, points).without(self.without)
        mask = self._mask_on(scan)
        with naming(self.mask.path) if isinstance(self.mask, MaskFile) else nullcontext():
            analysis = Analysis.of_mask(scan, chest, Reference.of(mask))
        return analysis.without(self.without)
