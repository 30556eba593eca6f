"""What `pathlung.segment` returns."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from isal import isal_zlib

from pathlung.compute.threads import use_threads
from pathlung.errors import PathlungError
from pathlung.imaging.morphology import Box, bounding_box
from pathlung.imaging.runs import Runs
from pathlung.io.formats import check_scan_outputs
from pathlung.io.label_files import MEANINGS, is_dicom_name, write_images
from pathlung.io.memory import Form
from pathlung.io.raster import Raster
from pathlung.labels import SIDES
from pathlung.notices import flags_of
from pathlung.outputs import raster_of
from pathlung.request import Request

if TYPE_CHECKING:
    import nibabel
    import SimpleITK
    from PIL.Image import Image

    from pathlung.analysis import Analysis


class Segmentation:
    """Arrays are on the CT's grid, indexed as the input was; for a path, as (slice, row, column).

    Each array is a copy of its own. Wherever a method takes a `name`, it is "labels", "findings",
    "pathology", "lobes", "probability", "doubt", "ct" or a stage.

    Only the result that was used last keeps its scan at hand. The others hold their label maps and
    numbers, and read the scan again when asked for more.
    """

    _latest: ClassVar["weakref.ref[Segmentation] | None"] = None

    def __init__(self, request: Request, form: Form, threads: int | None) -> None:
        self._request, self._form, self._threads = request, form, threads
        self._analysis: Analysis | None = None
        self._maps: dict[str, Runs] = {}
        self._stats: dict[bool, dict[str, Any]] = {}
        self._checksum: int | None = None
        with self._opened() as analysis:
            scan = analysis.scan
            self._notices = analysis.notices()
            self._doubt_ml = round(analysis.stages.doubt.total_ml, 1)
            # A DICOM series is large, and only DICOM output needs it.
            source = None if hasattr(scan.source, "slices") else scan.source
            self._blank = Raster(np.zeros(0), scan.grid, source=source)

    @contextmanager
    def _opened(self) -> Iterator["Analysis"]:
        other = Segmentation._latest() if Segmentation._latest else None
        Segmentation._latest = weakref.ref(self)
        if other is not None and other is not self:
            other._pack()
        with use_threads(self._threads):
            analysis = self._analysis or self._request.run()
            if self._analysis is None and self._checksum and self._checksum != _checksum(analysis):
                raise PathlungError(
                    f"{self._request.path}: it has changed since it was segmented; segment it again"
                )
            self._analysis = analysis
            yield analysis

    @property
    def analysis(self) -> "Analysis":
        """The stages themselves, in pathlung's own orientation. They may change between
        releases."""
        with self._opened() as analysis:
            return analysis

    def _pack(self) -> None:
        if (analysis := self._analysis) is None:
            return
        self._checksum = self._checksum or _checksum(analysis)
        for name in MEANINGS.keys() - self._maps.keys():
            if name == "labels" or name in vars(analysis):
                self._maps[name] = Runs.of(raster_of(analysis, name).voxels)
        self._analysis = None

    def __getstate__(self) -> dict[str, Any]:
        analysis = self._analysis
        self._pack()
        state, self._analysis = dict(vars(self)), analysis
        return state

    def _raster(self, name: str) -> Raster:
        if self._analysis is None and name in self._maps:
            return replace(self._blank, voxels=self._maps[name].image())
        with self._opened() as analysis:
            if name == "lobes":
                self._notices = analysis.notices(lobes=True)
            return raster_of(analysis, name)

    @property
    def labels(self) -> np.ndarray:
        """uint8: 0 background, 1 right lung, 2 left lung."""
        return self.array()

    @property
    def findings(self) -> np.ndarray:
        """uint8: 1 ground glass, 2 solid, 3 pleural fluid, 4 cavity."""
        return self.array("findings")

    @property
    def pathology(self) -> np.ndarray:
        """uint8: 1 where there is any finding."""
        return self.array("pathology")

    @property
    def lobes(self) -> np.ndarray:
        """uint8: 1 and 2 left upper and lower; 3, 4 and 5 right upper, middle and lower."""
        return self.array("lobes")

    @property
    def probability(self) -> np.ndarray:
        """float32: the model's probability of lung, and 1 in aerated lung."""
        return self.array("probability")

    @property
    def ct(self) -> np.ndarray:
        """int16: the Hounsfield units that were segmented."""
        return self.array("ct")

    @property
    def warnings(self) -> list[str]:
        return list(map(str, self._notices))

    @property
    def flags(self) -> list[str]:
        """The names of the warnings that ask for a look at the mask."""
        return flags_of(self._notices)

    @property
    def doubt_ml(self) -> float:
        """How much tissue may or may not be lung. It ranks a cohort's cases for checking."""
        return self._doubt_ml

    def array(self, name: str = "labels") -> np.ndarray:
        voxels = np.array(self._raster(name).voxels, order="C")
        return voxels.T if self._form.transposed else voxels

    def box(self, margin_mm: float = 0) -> Box:
        """The slices that crop any of this result's arrays to the lungs."""
        lungs, steps = (
            bounding_box(self._raster("labels").voxels),
            self._blank.grid.spacing_mm[::-1],
        )
        box = tuple(
            slice(max(part.start - margin, 0), min(part.stop + margin, n))
            for part, margin, n in zip(
                lungs,
                np.ceil(margin_mm / steps).astype(int).tolist(),
                self._blank.grid.shape[::-1],
                strict=True,
            )
        )
        return box[::-1] if self._form.transposed else box

    def crop(self, name: str = "ct", *, margin_mm: float = 0) -> Any:
        """Cropped to the lungs, as `like_input` gives it. An image keeps its place in space."""
        box, image = self.box(margin_mm), self.like_input(name)
        if self._form.kind == "array":
            return image[box].copy()
        return image[box[::-1]] if self._form.kind == "sitk" else image.slicer[box]

    def to_sitk(self, name: str = "labels") -> "SimpleITK.Image":
        from pathlung.io.itk import ITK_SOURCE, to_image

        raster = self._raster(name)
        return to_image(raster.voxels, raster.grid, sheared=raster.source == ITK_SOURCE)

    def to_nibabel(self, name: str = "labels") -> "nibabel.Nifti1Image":
        from pathlung.io.nifti import to_image

        raster = self._raster(name)
        return to_image(np.array(raster.voxels, order="C"), raster.grid, raster.source)

    def like_input(self, name: str = "labels") -> Any:
        """As the type that was segmented: SimpleITK for a path, and an array for a tensor."""
        ways = {"sitk": self.to_sitk, "nibabel": self.to_nibabel, "array": self.array}
        return ways[self._form.kind](name)

    def save(
        self, path: str | Path, name: str = "labels", *, labels: str = "lungmask",
        also: Sequence[str] = (), rtstruct: bool = False,
    ) -> None:  # fmt: skip
        """Write in the format that the extension names, and in the numbers that `labels` names.

        A .dcm file is a SEG, or an `rtstruct`, and can `also` hold "findings" and "lobes".
        """
        path, request = Path(path), self._request
        check_scan_outputs([path], *filter(None, [request.path]), *request.other_inputs)
        if rtstruct or is_dicom_name(path):
            if unknown := [each for each in (name, *also) if each not in MEANINGS]:
                raise PathlungError(f"DICOM holds {', '.join(MEANINGS)}, and not '{unknown[0]}'")
            with self._opened() as analysis:
                images = {each: raster_of(analysis, each) for each in (name, *also)}
        elif also:
            raise PathlungError(f"{path}: only DICOM holds several label maps")
        else:
            images = {name: self._raster(name)}
        write_images(path, images, labels, contours=rtstruct)

    def stats(self, *, lobes: bool = False) -> dict[str, Any]:
        """Numbers by part ("both", "right", "left", thirds, and `lobes`), and what made them."""
        if lobes not in self._stats:
            with self._opened() as analysis:
                self._stats[lobes] = analysis.stats(lobes=lobes)
        return deepcopy(self._stats[lobes])

    def picture(self, *, lobes: bool = False) -> "Image":
        """The outline and the findings over the CT, in three planes."""
        with self._opened() as analysis:
            return analysis.picture(lobes=lobes)

    def _repr_png_(self) -> bytes:
        from pathlung.reports.pictures import png_bytes

        return png_bytes(self.picture())

    def __repr__(self) -> str:
        labels, ml = self._raster("labels").voxels, self._blank.grid.spacing_mm.prod() / 1000
        sides = (f"{key} {np.count_nonzero(labels == n) * ml:.0f} mL" for key, n in SIDES.items())
        return f"<Segmentation: {', '.join(sides)}, flags {self.flags}>"


def _checksum(analysis: "Analysis") -> int:
    return isal_zlib.crc32(analysis.labels.data, isal_zlib.crc32(analysis.scan.volume.hu.data)) + 1
