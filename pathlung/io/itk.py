"""MetaImage and NRRD, through SimpleITK."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import isal_zlib

from pathlung.errors import PathlungError
from pathlung.io.grid import Grid, three_dimensional
from pathlung.io.raster import BEST_COMPRESSION, Raster

LARGEST_HEADER_BYTES = 2**20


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


def _header(path: Path) -> bytes:
    """MetaImage's ends with the line that names the voxel file, and NRRD's with an empty line."""
    with path.open("rb") as file:
        start = file.read(LARGEST_HEADER_BYTES)
    end = re.search(rb"\r?\n\r?\n" if start.startswith(b"NRRD") else rb"ElementDataFile.*\n", start)
    return start[: end.end()] if end else start


def voxel_file(path: Path) -> Path:
    """The file that a detached header points to; otherwise `path` itself."""
    found = re.search(rb"^(?:ElementDataFile *=|data ?file *:) *(.+?)\s*$", _header(path), re.M)
    named = path.parent / os.fsdecode(found[1]) if found else path
    return named if named.is_file() else path


def _check_compressed(path: Path, stored: Path, size: int) -> None:
    """ITK returns wrong voxels from a damaged stream, so the checksum is tested here."""
    header = _header(path)
    if not re.search(rb"^(CompressedData *= *t|encoding *: *gz)", header, re.M | re.I):
        return
    inflater, total = isal_zlib.decompressobj(32 + isal_zlib.MAX_WBITS), 0
    with stored.open("rb") as file:
        file.seek(len(header) if stored == path else 0)
        while not inflater.eof and total <= 2 * size and (chunk := file.read(2**16)):
            total += len(inflater.decompress(chunk))
    if not inflater.eof or total < size:
        raise PathlungError("it is truncated or corrupt: its voxels do not unpack to its size")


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
    stored = voxel_file(path)
    # A detached header that names no single file lists several.
    holds_voxels = stored != path or path.suffix.lower() in (".mha", ".nrrd")
    with _reader(path) as reader:
        count = np.prod(_grid_of(reader, reader.GetNumberOfComponents()).shape)
        if holds_voxels and count > stored.stat().st_size * BEST_COMPRESSION:
            raise PathlungError("it is truncated: the header promises more voxels than it can hold")
        raster = from_image(reader.Execute())
    if holds_voxels:
        _check_compressed(path, stored, raster.voxels.nbytes)
    return raster


def write(path: Path, voxels: np.ndarray, grid: Grid, source: object) -> None:
    try:
        sitk.WriteImage(to_image(voxels, grid), str(path), useCompression=True, compressionLevel=1)
        # ITK does not report a full disk for every format.
        written = sitk.ReadImage(str(path))
        if not np.array_equal(sitk.GetArrayViewFromImage(written), voxels):
            raise OSError("the file came back incomplete; is the disk full?")
    except RuntimeError as error:
        raise OSError(str(error).strip().splitlines()[-1]) from error
