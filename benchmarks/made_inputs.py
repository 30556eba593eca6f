"""Large scans, DICOM series and tables for timing, made once from the real scans."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cases import MANIFESTS, read_cases
from pydicom import dcmread, uid

from pathlung.imaging.filters import resample
from pathlung.io.atomic import writing
from pathlung.io.formats import read_raster, read_scan, write_raster
from pathlung.io.grid import Grid
from pathlung.io.raster import Raster
from pathlung.io.tables import read_table, table_bytes

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import dicom_writer


@dataclass(frozen=True)
class Inputs:
    data: Path
    work: Path

    def ct(self, case):
        return self.data / case / "ct.nii.gz"

    def resized(self, shape):
        """lidc_0003 with `shape` voxels (i, j, k), and noise so that it compresses as scans do."""
        path = self.work / f"{'x'.join(map(str, shape))}.nii.gz"
        if not path.exists():
            raster, random = read_raster(self.ct("lidc_0003")), np.random.default_rng(0)
            source, target = (
                [np.linspace(0, 1, n + 1) for n in size[::-1]]
                for size in (raster.grid.shape, shape)
            )
            hu = np.empty(shape[::-1], np.int16)
            for z, plane in enumerate(hu):
                plane[:] = resample(raster.voxels, source, (target[0][z : z + 2], *target[1:]))[0]
                plane += random.integers(-12, 13, plane.shape, np.int16)
            affine = raster.grid.affine * (*np.divide(raster.grid.shape, shape), 1)
            write_raster(path, Raster(hu, Grid(shape, affine)))
        return path

    def series(self, case, syntax):
        """lung1_001 from its scanner's own files; any other case from its voxels."""
        path = self.work / f"{case}_{syntax.keyword}"
        if not path.exists():
            slices = [dcmread(file) for file in sorted((self.data / "dicom" / case).glob("*"))]
            slices = [each for each in slices if each.Modality == "CT"]
            if not slices:
                scan = read_scan(self.ct(case)).volume
                slices = dicom_writer.make_slices(np.maximum(scan.hu, -1024), scan.spacing_mm)
            with writing(path) as folder:
                dicom_writer.save_slices(folder, slices, syntax)
        return path

    def plain(self, case):
        return self.series(case, uid.ExplicitVRLittleEndian)

    def lossless(self, case):
        return self.series(case, uid.JPEGLosslessSV1)

    def table(self, name, rows):
        path = self.work / name
        path.write_bytes(table_bytes(list(rows[0]), rows))
        return path

    def rois(self, scans=20, count=1000):
        """The table and its scans. Scans with no mask lend a few normal ROIs at their centre."""
        by_scan = {}
        for row in read_table(MANIFESTS / "rois.csv", self.data).rows:
            by_scan.setdefault(row.text("image"), []).append(row.cells)
        cases, rows = read_cases("training.csv", self.data)[:scans], []
        for case in cases:
            known = by_scan.get(str(case.image.relative_to(self.data)))
            known = known or [{"x": 256, "y": 256, "z": z, "label": "normal"} for z in range(50)]
            for at in np.linspace(0, len(known) - 1, count // scans).astype(int):
                rows.append(dict(known[at]) | {"image": case.image})
        return self.table("rois.csv", rows), [case.image for case in cases]

    def tree(self, count):
        """A download of `count` scans with an observer's masks, as links."""
        root = self.work / f"tree_{count}"
        for folder, name in (("scans", "ct"), ("masks", "lung")):
            (root / folder).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                link = root / folder / f"case{number}.nii.gz"
                if not link.exists():
                    link.symlink_to(self.data / f"imlab_001/{name}.nii.gz")
        return root
