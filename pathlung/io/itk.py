"""MetaImage and NRRD, through SimpleITK."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import isal_zlib

from pathlung.errors import PathlungError
from pathlung.io.grid import Grid, three_dimensional
from pathlung.io.itk_header import Header
from pathlung.io.raster import BEST_COMPRESSION, Raster
from pathlung.labels import Label
from pathlung.notices import Notice

# The `source` of a raster that SimpleITK read, and whose shear it can therefore take back.
ITK_SOURCE = "itk"


def _geometry(
    image: sitk.Image | sitk.ImageFileReader, components: int
) -> tuple[tuple[int, int, int], np.ndarray]:
    size = image.GetSize() + (1,) * (3 - image.GetDimension())
    shape = three_dimensional((*size, components) if components > 1 else size)
    count = image.GetDimension()
    used = min(count, 3)
    affine = np.eye(4)
    matrix = np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()
    affine[:used, :used], affine[:used, 3] = matrix[:used, :used], image.GetOrigin()[:used]
    return shape, affine


def from_image(image: sitk.Image) -> Raster:
    grid = Grid(*_geometry(image, image.GetNumberOfComponentsPerPixel()))
    return Raster(sitk.GetArrayFromImage(image).reshape(grid.shape[::-1]), grid, (), ITK_SOURCE)


def to_image(voxels: np.ndarray, grid: Grid, *, sheared: bool = False) -> sitk.Image:
    """Without its shear, the product of an image's spacings is a voxel's true volume."""
    matrix = (grid.affine if sheared else grid.squared)[:3, :3]
    spacing = np.linalg.norm(matrix, axis=0)
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetDirection((matrix / spacing).ravel().tolist())
    return image


def _is_compressed(header: Header) -> bool:
    return bool(re.match("t|gz", header.first("compresseddata", "encoding"), re.I))


def _check_voxels(header: Header, size: int) -> None:
    """ITK returns wrong voxels from a damaged stream, and prints its own account of a short one."""
    stored, path = header.voxel_file, header.path
    # A detached header that names no single file lists several.
    if stored == path and path.suffix.lower() not in (".mha", ".nrrd"):
        if not re.search("%|^LIST", header.first("elementdatafile", "datafile")):
            raise PathlungError("its voxel file is missing")
        return
    start, raw = header.length * (stored == path), header.first("encoding") in ("", "raw")
    held = stored.stat().st_size - start
    if size > held * (1 if raw and not _is_compressed(header) else BEST_COMPRESSION):
        raise PathlungError("it is truncated: the header promises more voxels than it can hold")
    if _is_compressed(header):
        inflater, total = isal_zlib.decompressobj(32 + isal_zlib.MAX_WBITS), 0
        with stored.open("rb") as file:
            file.seek(start)
            while not inflater.eof and total <= 2 * size and (chunk := file.read(2**16)):
                total += len(inflater.decompress(chunk))
        if not inflater.eof or total < size:
            raise PathlungError("it is truncated or corrupt: its voxels do not unpack to its size")


def _kind(path: Path) -> str:
    return "MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO"


@contextmanager
def _opened(path: Path) -> Iterator[tuple[sitk.ImageFileReader, Header, Grid, tuple[Notice, ...]]]:
    reader, header = sitk.ImageFileReader(), Header.read(path)
    reader.SetFileName(str(path))
    reader.SetImageIO(_kind(path))
    try:
        reader.ReadImageInformation()
        layered = "segment0_name" in header.fields
        shape, affine = _geometry(reader, 1 if layered else reader.GetNumberOfComponents())
        affine, notices = header.geometry(affine)
        yield reader, header, Grid(shape, affine), notices
    except RuntimeError as error:
        raise PathlungError("it or its voxel file is truncated, corrupt or missing") from error


def read_grid(path: Path) -> Grid:
    with _opened(path) as (_, _, grid, _):
        return grid


def read_middle_slice(path: Path) -> np.ndarray:
    with _opened(path) as (reader, _, grid, _):
        reader.SetExtractIndex((0, 0, grid.shape[2] // 2))
        reader.SetExtractSize((*grid.shape[:2], 1))
        return sitk.GetArrayFromImage(reader.Execute())


def _segments(header: Header, layers: np.ndarray) -> tuple[np.ndarray, dict[int, str]]:
    """Slicer numbers segments anew as it likes, and puts those that overlap on layers."""
    labels, names, number = np.zeros(layers.shape[:3], np.uint8), dict[int, str](), 0
    while (name := header.fields.get(f"segment{number}_name")) is not None and number < 255:
        layer = int(header.first(f"segment{number}_layer") or 0)
        value = int(header.first(f"segment{number}_labelvalue") or number + 1)
        number += 1
        label = value if value not in names and 0 < value < 256 else max(names) + 1
        labels[layers[..., layer] == value], names[label] = label, name
    return labels, names


def read(path: Path) -> Raster:
    with _opened(path) as (reader, header, grid, notices):
        one = sitk.GetArrayFromImage(sitk.Image((1, 1), reader.GetPixelID()))
        _check_voxels(header, int(np.prod(grid.shape)) * one.itemsize)
        voxels = sitk.GetArrayFromImage(reader.Execute()).reshape(*grid.shape[::-1], -1)
    if "segment0_name" in header.fields:
        labels, names = _segments(header, voxels)
        return Raster(labels, grid, notices, ITK_SOURCE, names)
    return Raster(voxels[..., 0], grid, notices, ITK_SOURCE)


def _name_segments(image: sitk.Image, labels: Sequence[Label]) -> None:
    """The fields by which 3D Slicer opens a label map as a segmentation."""
    extent = " ".join(f"0 {n - 1}" for n in image.GetSize())
    image.SetMetaData("Segmentation_MasterRepresentation", "Binary labelmap")
    image.SetMetaData("Segmentation_ContainedRepresentationNames", "Binary labelmap|")
    image.SetMetaData("Segmentation_ReferenceImageExtentOffset", "0 0 0")
    for number, label in enumerate(labels):
        fields = {
            "ID": label.key, "Name": label.name, "LabelValue": label.value, "Layer": 0,
            "Color": " ".join(f"{part / 255:.4f}" for part in label.colour), "Extent": extent,
            "NameAutoGenerated": 0, "ColorAutoGenerated": 0, "Tags": "|",
        }  # fmt: skip
        for field, value in fields.items():
            image.SetMetaData(f"Segment{number}_{field}", str(value))


def write(path: Path, raster: Raster, labels: Sequence[Label]) -> None:
    sheared = raster.source == ITK_SOURCE or _kind(path) == "NrrdImageIO"
    image = to_image(raster.voxels, raster.grid, sheared=sheared)
    if path.name.lower().endswith(".seg.nrrd"):
        _name_segments(image, labels)
    # ITK knows only lower-case extensions, and takes a % for a pattern of names.
    plain = path.with_name(path.stem.replace("%", "_") + path.suffix.lower())
    try:
        sitk.WriteImage(image, str(plain), useCompression=True, compressionLevel=1)
        # ITK does not report a full disk for every format.
        _check_voxels(Header.read(plain), raster.voxels.nbytes)
    except Exception as error:  # theirs, ours and the inflater's share no narrower base
        raise OSError("the file came out incomplete; is the disk full?") from error
    plain.rename(path)
