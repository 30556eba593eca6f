"""Decode slices into Hounsfield units, each with its own rescale."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
import pydicom
from pydicom import uid

from pathlung.compute.threads import concurrently
from pathlung.errors import PathlungError
from pathlung.io.dicom.files import File
from pathlung.io.dicom.slices import Slice
from pathlung.io.dicom.tags import Tags
from pathlung.io.hounsfield import from_the_rim
from pathlung.volume import AIR_HU, PADDING_HU


def stored_frames(dataset: pydicom.Dataset, frames: list[int]) -> Iterator[np.ndarray]:
    """Stored values. pydicom's JPEG plug-ins are GPL or absent, so imagecodecs decodes those."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if not syntax.is_compressed and dataset.BitsAllocated == 1:
        # Frames follow each other bit by bit, and need not begin on a byte.
        packed, area = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
        for frame in frames:
            byte, bit = divmod(frame * area, 8)
            flat = np.unpackbits(packed[byte : byte + area // 8 + 2], bitorder="little")
            yield flat[bit : bit + area].reshape(dataset.Rows, dataset.Columns)
        return
    if not syntax.is_compressed or syntax == uid.RLELossless:
        yield from pydicom.pixels.iter_pixels(dataset, indices=frames)
        return
    import imagecodecs

    if syntax in uid.JPEGLSTransferSyntaxes:
        decode = imagecodecs.jpegls_decode
    elif syntax in uid.JPEG2000TransferSyntaxes:
        decode = imagecodecs.jpeg2k_decode
    elif syntax in uid.JPEGTransferSyntaxes:
        decode = imagecodecs.jpeg8_decode
    else:
        raise PathlungError(f"its transfer syntax, {syntax.name}, is not supported")
    count = int(dataset.get("NumberOfFrames") or 1)
    encoded = list(pydicom.encaps.generate_frames(dataset.PixelData, number_of_frames=count))
    for frame in frames:
        # A JPEG decoder makes up the rest of a truncated picture.
        if (end := encoded[frame].rfind(b"\xff\xd9")) < 0:
            raise PathlungError("truncated or corrupt (its picture has no end marker)")
        stream, bits = encoded[frame][: end + 2], min(dataset.BitsStored, 16)
        if syntax in uid.JPEG2000TransferSyntaxes:
            # The sign is the top bit of the stream, whatever the header says.
            bits = min(bits, pydicom.pixels.utils.get_j2k_parameters(stream).get("precision", 16))
        values = decode(stream).astype(np.uint16) << (16 - bits)
        yield (values.view(np.int16) if dataset.PixelRepresentation else values) >> (16 - bits)


def _declared_padding(stored: np.ndarray, tags: Tags) -> np.ndarray:
    bits = int(tags.number("BitsStored", 16))
    value = tags.number("PixelPaddingValue")
    ends = np.array([value, tags.number("PixelPaddingRangeLimit", value)], int) % 2**bits
    if stored.dtype.kind == "i":
        ends -= 2**bits * (ends >= 2 ** (bits - 1))
    return from_the_rim((stored >= ends.min()) & (stored <= ends.max()))


def _rescale(stored: np.ndarray, tags: Tags, target: np.ndarray) -> None:
    slope, intercept = tags.number("RescaleSlope") or 1, tags.number("RescaleIntercept")
    if tags.items("ModalityLUTSequence"):
        table = pydicom.pixels.apply_modality_lut(stored, tags.places[-1])
        # A table's entries are unsigned, so negative HU wrap round.
        target[...] = table.astype(np.uint16).view(np.int16)
    elif (
        slope == 1
        and intercept.is_integer()
        and abs(intercept) < 2**14 > max(int(stored.max()), -int(stored.min()))
    ):
        np.add(stored, np.int16(intercept), out=target, casting="unsafe", dtype=np.int16)
    else:
        target[...] = np.clip(
            np.rint(stored * np.float32(slope) + np.float32(intercept)), -32000, 32000
        )
    if tags.raw("PixelPaddingValue"):
        padding = _declared_padding(stored, tags)
        # Padding that is air already stays as it is.
        target[padding & (target > AIR_HU + 24)] = PADDING_HU


def _decode_file(file: File, targets: list[tuple[Slice, np.ndarray]]) -> None:
    with file.parsing():
        dataset = file.with_pixels(targets[0][0].header)
        frames = stored_frames(dataset, [image.frame for image, _ in targets])
        for (image, target), stored in zip(targets, frames, strict=True):
            if stored.shape != target.shape:
                raise PathlungError("its picture is in colour, or not of the size in its header")
            _rescale(stored, Tags((*image.tags.places[:-1], dataset)), target)


def decode_slices(slices: list[Slice]) -> np.ndarray:
    """int16 (slice, row, column)."""
    out = np.empty((len(slices), *slices[0].size[::-1]), np.int16)
    by_file = defaultdict(list)
    for image, target in zip(slices, out, strict=True):
        by_file[image.file].append((image, target))
    concurrently(*(partial(_decode_file, *job) for job in by_file.items()))
    return out
