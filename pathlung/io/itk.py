"""MetaImage and NRRD, through SimpleITK."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from pathlung.errors import PathlungError
from pathlung.io.grid import Grid, three_dimensional
from pathlung.io.raster import BEST_COMPRESSION, Raster


def _grid_of(image: sitk.Image | sitk.ImageFileReader, components: int) -> Grid:
    size = image.GetSize() + (1,) * (3 - image.GetDimension())
    shape = three_dimensional((*size, components) if components > 1 else size)
    count = image.GetDimension()
    used = min(count, 3)
    affine = np.eye(4)
    matrix = np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()
    affine[:used, :used], affine[:used, 3] = matrix[:used, :used], image.GetOrigin()[:used]
    return Grid(shape, affine)


def from_image(image: sitk.Image) -> Raster:
    grid = _grid_of(image, image.GetNumberOfComponentsPerPixel())
    return Raster(sitk.GetArrayFromImage(image).reshape(grid.shape[::-1]), grid)


def to_image(voxels: np.ndarray, grid: Grid) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetDirection((grid.squared[:3, :3] / grid.spacing_mm).ravel().tolist())
    return image


def voxel_file(path: Path) -> Path:
    """The file that a detached header points to; otherwise `path` itself."""
    with path.open("rb") as file:
        header = file.read(2**16).decode(errors="replace")
    found = re.search(r"^(?:ElementDataFile *=|data ?file *:) *(.+?)\s*$", header, re.MULTILINE)
    named = path.parent / found[1] if found else path
    return named if named.is_file() else path


@contextmanager
def _reader(path: Path) -> Iterator[sitk.ImageFileReader]:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO")
    try:
        reader.ReadImageInformation()
        yield reader
    except RuntimeError as error:
        raise PathlungError("it or its voxel file is truncated, corrupt or missing") from error


def read_grid(path: Path) -> Grid:
    with _reader(path) as reader:
        return _grid_of(reader, reader.GetNumberOfComponents())


def read(path: Path) -> Raster:
    count, stored = np.prod(read_grid(path).shape), voxel_file(path)
    holds_voxels = stored != path or path.suffix.lower() in (".mha", ".nrrd")
    if holds_voxels and count > stored.stat().st_size * BEST_COMPRESSION:
        raise PathlungError("it is truncated: the header promises more voxels than it can hold")
    with _reader(path) as reader:
        return from_image(reader.Execute())


def write(path: Path, voxels: np.ndarray, grid: Grid, source: object) -> None:
    try:
        sitk.WriteImage(to_image(voxels, grid), str(path), useCompression=True, compressionLevel=1)
        # ITK does not report a full disk for every format.
        written = sitk.ReadImage(str(path))
        if not np.array_equal(sitk.GetArrayViewFromImage(written), voxels):
            raise OSError("the file came back incomplete; is the disk full?")
    except RuntimeError as error:
        raise OSError(str(error).strip().splitlines()[-1]) from error
