"""What `pathlung.segment` returns."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import pathlung
from pathlung import pipeline
from pathlung.compute.threads import use_threads
from pathlung.errors import PathlungError
from pathlung.imaging.grid import nearest
from pathlung.imaging.morphology import dilate
from pathlung.io.formats import check_scan_outputs, write_raster
from pathlung.io.scan import Scan
from pathlung.measures.density import THRESHOLDS_HU, measure
from pathlung.methods import AnyModel
from pathlung.stages.connectedness import strength_map

if TYPE_CHECKING:
    import nibabel
    import SimpleITK
    from PIL.Image import Image

_FOREST_STAGES = ("seeds", "connectedness", "airways", "hull", "search_space", "supervoxels")
STAGES = {"forest": _FOREST_STAGES, "paper": _FOREST_STAGES, "unet": ("denoised", "first_mask")}
# The labels of right and left lung.
LABEL_SCHEMES = {"lungmask": (1, 2), "lola11": (20, 10), "binary": (1, 1)}


@dataclass(frozen=True, repr=False, eq=False)
class Segmentation:
    """Arrays are on the CT's grid, indexed as the input was; for a path, as (slice, row, column).

    Wherever a method takes a `name`, it is "labels", "pathology", "probability", "aerated",
    "strength" or one of the method's STAGES.
    """

    scan: Scan
    stages: pipeline.Stages
    model: AnyModel
    _kind: str
    _transposed: bool
    _path: Path | None
    _threads: int | None

    @property
    def labels(self) -> np.ndarray:
        """uint8: 0 background, 1 right lung, 2 left lung."""
        return self.array()

    @property
    def pathology(self) -> np.ndarray:
        """uint8: 1 where diseased lung was added to the aerated lung."""
        return self.array("pathology")

    @property
    def probability(self) -> np.ndarray:
        """float32: the model's probability of lung, and 1 in aerated lung."""
        return self.array("probability")

    @property
    def warnings(self) -> list[str]:
        return [str(notice) for notice in (*self.scan.notices, *self.stages.notices)]

    @property
    def flags(self) -> list[str]:
        """The names of the warnings that ask for a look at the mask."""
        return sorted({n.flag for n in (*self.scan.notices, *self.stages.notices) if n.flag})

    def array(self, name: str = "labels") -> np.ndarray:
        voxels = self._on_source_grid(name)
        return voxels.T if self._transposed else voxels

    def to_sitk(self, name: str = "labels") -> "SimpleITK.Image":
        from pathlung.io.itk import to_image

        return to_image(self._on_source_grid(name), self.scan.grid)

    def to_nibabel(self, name: str = "labels") -> "nibabel.Nifti1Image":
        from pathlung.io.nifti import to_image

        return to_image(self._on_source_grid(name), self.scan.grid, self.scan.source)

    def like_input(self, name: str = "labels") -> Any:
        """As the type that was segmented; SimpleITK for a path."""
        return {"sitk": self.to_sitk, "nibabel": self.to_nibabel, "array": self.array}[self._kind](
            name
        )

    def save(self, path: str | Path, name: str = "labels", *, labels: str = "lungmask") -> None:
        """Write in the format that the extension names. `labels` is one of LABEL_SCHEMES."""
        path = Path(path)
        check_scan_outputs([path], *filter(None, [self._path]))
        if labels not in LABEL_SCHEMES:
            raise PathlungError(f"labels must be one of {', '.join(LABEL_SCHEMES)}, not '{labels}'")
        voxels = self._on_source_grid(name)
        if path.suffix.lower() == ".dcm" and name == "labels":
            from pathlung.io.dicom.seg import write_seg

            write_seg(path, voxels, self.scan.source, binary=labels == "binary")
            return
        if name == "labels" and labels != "lungmask":
            voxels = np.array([0, *LABEL_SCHEMES[labels]], np.uint8)[voxels]
        write_raster(path, voxels, self.scan.grid, self.scan.source)

    def stats(self) -> dict[str, Any]:
        """Numbers for "both", "right" and "left", with the flags and what made them."""
        return measure(self.scan.volume, self.stages.labels, self.upright("pathology")) | {
            "thresholds": THRESHOLDS_HU,
            "flags": self.flags,
            "warnings": self.warnings,
            "version": pathlung.__version__,
            "model": self.model.name,
            "settings": asdict(self.model.settings),
        }

    def picture(self) -> "Image":
        """The outline and the added disease over the CT, in three planes."""
        from pathlung.reports.pictures import focus_point, lung_layers, three_planes

        labels, added = self.stages.labels, self.upright("pathology")
        layers = lung_layers(labels, added)
        return three_planes(self.scan.volume, layers, labels, focus_point(labels, added))

    def _repr_png_(self) -> bytes:
        from pathlung.reports.pictures import png_bytes

        return png_bytes(self.picture())

    def __repr__(self) -> str:
        right, left = (self.scan.volume.volume_ml(self.stages.labels == side) for side in (1, 2))
        return f"<Segmentation: right {right:.0f} mL, left {left:.0f} mL, flags {self.flags}>"

    def upright(self, name: str) -> np.ndarray:
        """Like `array`, but in the orientation of `scan.volume`."""
        if name == "labels":
            return self.stages.labels
        if name == "pathology":
            return self._pathology
        if name == "aerated":
            return self.stages.labels * (self._pathology == 0)
        image = self._on_working_grid(name)
        image = image.view(np.uint8) if image.dtype == bool else image
        return nearest(image, self.stages.chest.edges_mm, self.scan.volume.edges_mm)

    @cached_property
    def _pathology(self) -> np.ndarray:
        with use_threads(self._threads):
            return pipeline.added_disease(self.scan.volume, self.stages)

    def _on_source_grid(self, name: str) -> np.ndarray:
        return self.scan.to_source(self.upright(name))

    def _on_working_grid(self, name: str) -> np.ndarray:
        chest = self.stages.chest
        if name == "probability":
            return np.maximum(self.stages.probability, chest.aerated)
        if name == "strength":
            return strength_map(chest.hu, chest.seeds, chest.body & ~chest.airways)
        if name == "seeds":
            marks = np.zeros(chest.hu.shape, bool)
            marks[*chest.seeds.T] = True
            return dilate(marks, 2)
        images = {
            "connectedness": chest.aerated,
            "airways": chest.airways,
            "hull": chest.cage.hull,
            "search_space": chest.cage.search_space,
        } | self.stages.images
        if name not in images:
            known = ("labels", "pathology", "probability", "aerated", "strength", "seeds", *images)
            raise PathlungError(f"there is no image '{name}'; choose from {', '.join(known)}")
        return images[name]
