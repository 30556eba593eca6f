"""NIfTI-1, NIfTI-2 and Analyze: headers by nibabel, and gzip by isal, which checks the CRC."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.spatialimages import HeaderDataError

from pathlung.errors import PathlungError
from pathlung.io.grid import RAS_TO_LPS, Grid, nearest_axes, three_dimensional
from pathlung.io.raster import BEST_COMPRESSION, Raster
from pathlung.labels import Label
from pathlung.notices import Notice

LARGEST_EXTRA_BYTES = 2**28
_CHUNK_BYTES = 2**20
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_GEOMETRY_FIELDS = (
    "pixdim", "xyzt_units", "qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d",
    "qoffset_x", "qoffset_y", "qoffset_z", "srow_x", "srow_y", "srow_z",
)  # fmt: skip


def pair_of(path: Path) -> tuple[Path, Path]:
    """The header file and the voxel file, which for .nii are the same."""
    if ".nii" in path.name.lower()[-7:]:
        return path, path
    files = nib.Nifti1Pair.filespec_to_file_map(path)
    header, image = Path(str(files["header"].filename)), Path(str(files["image"].filename))
    # Analyze archives often compress the voxels alone.
    if path == header and not image.exists() and Path(f"{image}.gz").exists():
        image = Path(f"{image}.gz")
    if path == image and not header.exists() and header.suffix == ".gz":
        header = header.with_suffix("")
    return header, image


def _is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def _open(path: Path) -> IO[bytes]:
    return igzip.open(path, "rb") if _is_gzip(path) else path.open("rb")


def _read_header(path: Path) -> Any:
    with _open(path) as file:
        block = file.read(nib.Nifti2Header.sizeof_hdr)
    for kind in (nib.Nifti1Header, nib.Nifti2Header, nib.Spm2AnalyzeHeader):
        if kind.may_contain_header(block):
            header = kind(block[: kind.sizeof_hdr], check=False)
            # The standard reads any other value of this sign as 1.
            header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
            return header
    raise PathlungError("it has no NIfTI or Analyze header")


def _qform(header: Any) -> np.ndarray | None:
    """None if there is none, or it is no rigid placing of voxels."""
    with suppress(ValueError, HeaderDataError), np.errstate(all="ignore"):
        qform = header.get_qform()
        if header["qform_code"] and np.isfinite(qform).all() and np.linalg.det(qform):
            return qform
    return None


def _chosen_affine(header: Any) -> tuple[np.ndarray, list[Notice]]:
    """RAS. The sform counts, unless both the qform and pixdim give its voxels another size."""
    advice = "check right and left, or give --orientation"
    if not isinstance(header, nib.Nifti1Header) or not (
        header["sform_code"] or header["qform_code"]
    ):
        affine = header.get_best_affine()
        message = f"the header gives no orientation, so LAS was assumed; {advice}"
        return affine, [Notice(message, "orientation_unknown")]
    qform = _qform(header)
    if not header["sform_code"]:
        if qform is None:
            raise PathlungError("its header has no sform, and a qform that is invalid")
        return qform, []
    affine, notices = header.get_sform(), []
    if not np.isfinite(affine).all() or not np.linalg.det(affine):
        return affine if qform is None else qform, []
    lengths, zooms = np.linalg.norm(affine[:3, :3], axis=0), np.abs(header["pixdim"][1:4])
    # A tilted stack's step may be given along its normal.
    steps = (lengths, np.abs(np.diag(np.linalg.qr(affine[:3, :3])[1])))
    thick = np.array((*header.get_data_shape(), 1, 1)[:3]) > 1
    agree = any(np.allclose(zooms[thick], each[thick], rtol=0.01) for each in steps)
    if not agree and np.isfinite(zooms).all() and zooms.all() and (zooms != 1).any():
        sizes = [" x ".join(f"{step:.4g}" for step in each) for each in (lengths, zooms)]
        used = "sform" if qform is None else "pixdim, with which the qform agrees,"
        message = f"sform has voxels of {sizes[0]}, and pixdim of {sizes[1]}; {used} was used"
        notices.append(Notice(message, "spacing_doubtful"))
        affine = affine if qform is None else affine * (*(zooms / lengths), 1)
    if qform is not None and nearest_axes(qform[:3, :3]) != nearest_axes(affine[:3, :3]):
        message = f"qform and sform point different ways, and sform was used; {advice}"
        notices.append(Notice(message, "orientation_unknown"))
    return affine, notices


def describe_header(header: Any) -> tuple[Grid, tuple[Notice, ...]]:
    affine, notices = _chosen_affine(header)
    nifti = isinstance(header, nib.Nifti1Header)
    unit = _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0) if nifti else 1.0
    lps = RAS_TO_LPS @ np.diag([unit, unit, unit, 1]) @ affine
    return Grid(three_dimensional(header.get_data_shape()), lps), tuple(notices)


def from_image(image: Any) -> Raster:
    """Any nibabel image. Its affine counts, which its header may not have caught up with."""
    if image.affine is None:
        raise PathlungError("the nibabel image has no affine, so its voxel size is unknown")
    header = nib.Nifti1Header.from_header(image.header)
    header.set_data_shape(image.shape)
    if not np.allclose(header.get_best_affine(), image.affine, atol=1e-4):
        header.set_sform(image.affine, 2)
        header.set_qform(image.affine, 0)
    grid, notices = describe_header(header)
    return Raster(np.asanyarray(image.dataobj).reshape(grid.shape).T, grid, notices, header)


def to_image(voxels: np.ndarray, grid: Grid, source: Any) -> nib.Nifti1Image:
    header = header_for(grid, source, voxels.dtype)
    return nib.Nifti1Image(voxels.T, header.get_best_affine(), header)


def read_grid(path: Path) -> Grid:
    return describe_header(_read_header(pair_of(path)[0]))[0]


def _offset(header: Any, path: Path) -> int:
    return max(header.get_data_offset(), (header.sizeof_hdr + 4) * (len(set(pair_of(path))) == 1))


def read_middle_slice(path: Path) -> np.ndarray:
    """As stored, without slope and intercept."""
    header_path, voxel_path = pair_of(path)
    header = _read_header(header_path)
    (width, height, depth), dtype = describe_header(header)[0].shape, header.get_data_dtype()
    size = width * height * dtype.itemsize
    with _open(voxel_path) as file:
        file.seek(_offset(header, path) + depth // 2 * size)
        return np.frombuffer(file.read(size), dtype)


def read(path: Path) -> Raster:
    header_path, voxel_path = pair_of(path)
    header = _read_header(header_path)
    grid, notices = describe_header(header)
    dtype = header.get_data_dtype()
    if dtype.kind not in "iuf":
        raise PathlungError("it holds colour or complex voxels; one number a voxel is needed")
    offset = _offset(header, path)
    size = math.prod(grid.shape) * dtype.itemsize
    most = voxel_path.stat().st_size * (BEST_COMPRESSION if _is_gzip(voxel_path) else 1)
    truncated = PathlungError(f"it is truncated: the header promises {size} bytes of voxels")
    if not 0 <= offset <= LARGEST_EXTRA_BYTES or offset + size > most:
        raise truncated
    buffer = np.empty(size, np.uint8)
    with _open(voxel_path) as file:
        file.read(offset)
        for start in range(0, size, _CHUNK_BYTES):
            chunk = buffer[start : start + _CHUNK_BYTES]
            if file.readinto(chunk.data) != len(chunk):  # type: ignore[attr-defined]
                raise truncated
        # Reading to the end is what checks the CRC.
        if len(file.read(_CHUNK_BYTES)) == _CHUNK_BYTES:
            raise PathlungError("it holds far more data than its header describes")
    voxels = buffer.view(dtype).reshape(grid.shape[::-1])
    slope, intercept = header.get_slope_inter()
    if (slope or 1, intercept or 0) != (1, 0):
        voxels = voxels.astype(np.float32)
        voxels *= slope
        voxels += intercept or 0
    return Raster(voxels, grid, notices, header)


def header_for(grid: Grid, source: Any, dtype: np.dtype) -> nib.Nifti1Header:
    """Geometry and nothing else. A NIfTI source's own fields are copied, so that whichever of
    qform and sform a program prefers, it places the mask as it places the CT."""
    header = nib.Nifti1Header()
    header.set_data_shape(grid.shape)
    header.set_data_dtype(dtype)
    if isinstance(source, nib.Nifti1Header):
        for name in _GEOMETRY_FIELDS:
            header[name] = source[name]
        if source["sform_code"] and source["qform_code"] and _qform(source) is None:
            header.set_qform(RAS_TO_LPS @ grid.squared, 0)
    else:
        header.set_qform(RAS_TO_LPS @ grid.squared, 1)
        header.set_sform(RAS_TO_LPS @ grid.affine, 1)
        header.set_xyzt_units("mm")
    return header


def write(path: Path, raster: Raster, labels: Sequence[Label]) -> None:
    voxels, source = raster.voxels, raster.source
    header = header_for(raster.grid, source, voxels.dtype)
    if path.suffix.lower() in (".hdr", ".img"):
        if isinstance(source, nib.AnalyzeHeader) and not isinstance(source, nib.Nifti1Header):
            # Programs orient Analyze differently, so only Analyze overlays it in all of them.
            analyze: Any = nib.Spm2AnalyzeHeader()
            analyze.set_data_dtype(voxels.dtype)
            for name in ("pixdim", "orient", "origin"):
                analyze[name] = source[name]
            nib.Spm2AnalyzeImage(voxels.T, None, analyze).to_filename(path)
        else:
            nib.Nifti1Pair(voxels.T, None, header).to_filename(path)
        return
    compress = path.suffix.lower() == ".gz"
    with (
        path.open("wb") as raw,
        igzip.IGzipFile("", "wb", 1, raw, mtime=0) if compress else raw as file,
    ):
        header.write_to(file)
        for plane in voxels:
            file.write(np.ascontiguousarray(plane).data.cast("B"))
