"""The files that `segment` and `measure` write: checked before the work, and written together."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pathlung.errors import PathlungError
from pathlung.io import atomic, formats
from pathlung.io.label_files import check_label_file, is_dicom_name, write_images
from pathlung.io.raster import Raster

if TYPE_CHECKING:
    from pathlung.analysis import Analysis

STAGE_FIGURE = "stages.png"


def raster_of(analysis: "Analysis", name: str) -> Raster:
    scan = analysis.scan
    return Raster(scan.to_source(analysis.image(name)), scan.grid, source=scan.source)


def nifti_bytes(analysis: "Analysis", name: str, scheme: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write_images(
            path := Path(folder, "image.nii.gz"), {name: raster_of(analysis, name)}, scheme
        )
        return path.read_bytes()


@dataclass(frozen=True)
class Outputs:
    """`labels` is a scheme's name. `stage_names` are the images that go into the folder
    `stages`."""

    mask: Path | None = None
    labels: str = "lungmask"
    findings: Path | None = None
    pathology: Path | None = None
    lobes: Path | None = None
    probability: Path | None = None
    rtstruct: Path | None = None
    stats: Path | None = None
    picture: Path | None = None
    stages: Path | None = None
    stage_names: tuple[str, ...] = ()

    @property
    def _images(self) -> dict[str, Path]:
        named = {"labels": self.mask} | {
            n: getattr(self, n) for n in ("findings", "pathology", "lobes", "probability")
        }
        named |= {name: self.stages and self.stages / f"{name}.nii.gz" for name in self.stage_names}
        # A DICOM mask holds the findings and the lobes too, so they may name the same file.
        held = self.mask if self.mask and is_dicom_name(self.mask) else self.rtstruct
        return {
            n: path for n, path in named.items() if path and (n not in self._extras or path != held)
        }

    @property
    def _extras(self) -> list[str]:
        return [name for name in ("findings", "lobes") if getattr(self, name)]

    @contextmanager
    def checked(self, ct: Path | None, *others: Path) -> Iterator[None]:
        """Refuse what could not be written, or would replace the CT or another input."""
        from_dicom = ct is not None and not formats.is_volume_file(ct)
        for name, path in self._images.items():
            check_label_file(path, name, from_dicom=from_dicom)
        if self.rtstruct and not from_dicom:
            raise PathlungError(
                f"{self.rtstruct}: it must refer to its source series, so the CT must be DICOM"
            )
        if self.picture:
            formats.check_extension(self.picture, (".png",))
        figure = self.stages and self.stages / STAGE_FIGURE
        paths = [*self._images.values(), self.rtstruct, self.stats, self.picture, figure]
        with atomic.new_folder(self.stages):
            formats.check_scan_outputs(filter(None, paths), *filter(None, [ct]), *others)
            yield

    def write(self, analysis: "Analysis") -> None:
        lobes = bool(self.lobes)

        def rasters(*names: str) -> dict[str, Raster]:
            return {name: raster_of(analysis, name) for name in names}

        with atomic.together():
            for name, path in self._images.items():
                extras = self._extras if name == "labels" and is_dicom_name(path) else ()
                write_images(path, rasters(name, *extras), self.labels)
            if self.rtstruct:
                write_images(
                    self.rtstruct, rasters("labels", *self._extras), self.labels, contours=True
                )
            if self.stats:
                atomic.write_bytes(
                    self.stats, json.dumps(analysis.stats(lobes=lobes), indent=2).encode() + b"\n"
                )
            if self.picture or self.stages:
                self._draw(analysis)

    def _draw(self, analysis: "Analysis") -> None:
        from pathlung.reports.pictures import png_bytes
        from pathlung.reports.stage_figure import stage_figure

        if self.picture:
            atomic.write_bytes(self.picture, png_bytes(analysis.picture(lobes=bool(self.lobes))))
        if self.stages:
            figure = stage_figure(analysis.scan.volume, analysis.image, self.stage_names)
            atomic.write_bytes(self.stages / STAGE_FIGURE, png_bytes(figure))
