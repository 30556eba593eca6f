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
from pathlung.io.dicom.slices import Slice, frame_values
from pathlung.volume import AIR_HU


def stored_frames(dataset: pydicom.Dataset, frames: list[int]) -> Iterator[np.ndarray]:
    """Stored values. pydicom's JPEG plug-ins are GPL or absent, so imagecodecs decodes those."""
    syntax = dataset.file_meta.TransferSyntaxUID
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
    unused = 16 - min(dataset.BitsStored, 16)
    for frame in frames:
        # A JPEG decoder makes up the rest of a truncated picture.
        if b"\xff\xd9" not in encoded[frame][-16:]:
            raise PathlungError("truncated or corrupt (its picture has no end marker)")
        values = decode(encoded[frame]).astype(np.uint16) << unused
        yield (values.view(np.int16) if dataset.PixelRepresentation else values) >> unused


def _decode_file(file: File, targets: list[tuple[Slice, np.ndarray]]) -> None:
    with file.parsing():
        dataset = file.with_pixels(targets[0][0].header)
        frames = stored_frames(dataset, [image.frame for image, _ in targets])
        for (image, target), stored in zip(targets, frames, strict=True):
            if stored.shape != target.shape:
                raise PathlungError("its picture is in colour, or not of the size in its header")
            value = frame_values(dataset, image.frame)
            hu = stored.astype(np.float32)
            hu *= float(value("RescaleSlope") or 1)
            hu += float(value("RescaleIntercept") or 0)
            target[...] = np.clip(np.rint(hu, out=hu), -32000, 32000, out=hu)
            # Unsigned files can hold their padding as a huge value.
            padding = dataset.get("PixelPaddingValue")
            if isinstance(padding, int) and padding % 2**16 > 2**15 and stored.dtype.kind == "u":
                target[stored == padding % 2**16] = 2 * AIR_HU


def decode_slices(slices: list[Slice]) -> np.ndarray:
    """int16 (slice, row, column)."""
    header = slices[0].header
    out = np.empty((len(slices), header.Rows, header.Columns), np.int16)
    by_file = defaultdict(list)
    for image, target in zip(slices, out, strict=True):
        by_file[image.file].append((image, target))
    concurrently(*(partial(_decode_file, *job) for job in by_file.items()))
    return out
