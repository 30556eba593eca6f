"""Make sure that voxels are Hounsfield units, and tell padding from the patient."""

import numpy as np

from pathlung.errors import PathlungError
from pathlung.notices import Notice
from pathlung.volume import AIR_HU, MAX_HU, PADDING_HU

# Where values without a rescale have water. Air lies 1000 below it.
STORED_OFFSETS = (1000, 1024)
MOST_LABELS = 128
SMALLEST_PADDING_SHARE = 0.002


def to_int16(values: np.ndarray) -> np.ndarray:
    """Rounded and clipped, with NaN as padding. Slice by slice, to keep memory down."""
    if values.dtype == np.int16:
        return values
    out = np.empty(values.shape, np.int16)
    for target, plane in zip(out, values, strict=True):
        target[...] = np.rint(np.minimum(np.fmax(plane, np.float32(-32000)), 32000))
    return out


def looks_like_labels(sample: np.ndarray) -> bool:
    """A CT has negative values, or hundreds of different ones."""
    values = np.unique(sample)
    return bool(values[0] > -0.5 and len(values) <= MOST_LABELS)


def _looks_like_ct(sample: np.ndarray) -> bool:
    """There is air, and most of the rest is about as dense as water."""
    air = np.count_nonzero((sample > -1100) & (sample < -500))
    soft = np.count_nonzero((sample > -200) & (sample < 250))
    matter = np.count_nonzero(sample > -300)
    return bool(air > 0.002 * sample.size and soft > max(0.005 * sample.size, 0.5 * matter))


def _stored_offset(sample: np.ndarray) -> int:
    """By the peak of air. Zero is left out, since padding and clipped noise pile up there."""
    counts = np.histogram(sample, 15, (0.5, 60.5))[0]
    peak = 2.5 + 4 * counts.argmax() if counts.max() > 0.002 * sample.size else 0
    return min(STORED_OFFSETS, key=lambda offset: abs(offset - 1000 - peak))


def as_hounsfield(values: np.ndarray) -> tuple[np.ndarray, tuple[Notice, ...]]:
    if values.dtype.kind not in "iuf":
        raise PathlungError(f"its voxels are {values.dtype}, not Hounsfield units; a CT is needed")
    sample = values[tuple(slice(None, None, max(n // 64, 1)) for n in values.shape)]
    sample = sample[np.isfinite(sample)].astype(np.float32)
    if _looks_like_ct(sample):
        return to_int16(values), ()
    if _looks_like_ct(sample - STORED_OFFSETS[-1]):
        offset = _stored_offset(sample)
        hu = np.clip(to_int16(values), PADDING_HU, MAX_HU - AIR_HU)
        hu -= np.int16(offset)
        message = f"air is near {offset - 1000} and water near {offset}, so {offset} was subtracted"
        return hu, (Notice(message, "hu_guessed"),)
    low, high = (sample.min(), sample.max()) if sample.size else (0, 0)
    if low == high:
        cause = f"its voxels are all {low:g}, so it shows no lungs"
    elif len(np.unique(sample)) < 12:
        cause = f"it has only a few values, from {low:g} to {high:g}, so it is a mask"
    elif low >= -10 and high <= 10:
        cause = f"its values run from {low:.3g} to {high:.3g}, so they were normalised"
    elif low >= -128 and high <= 255:
        cause = f"its values run from {low:g} to {high:g}, so it is an 8-bit picture"
    else:
        cause = (
            f"its values ({low:g} to {high:g}) do not show both air near -1000 and tissue near 0, "
            "so it has no lungs or is MR, PET, an X-ray or a windowed export"
        )
    raise PathlungError(f"{cause}; a chest CT in Hounsfield units is needed")


def from_the_rim(flat: np.ndarray) -> np.ndarray:
    """The part of a 2D mask that reaches the picture's edge in a straight line.

    Padding does, round any convex field of view. A voxel that only shares its value does not.
    """
    runs = np.logical_and.accumulate
    return (
        runs(flat, 0) | runs(flat[::-1], 0)[::-1] | runs(flat, 1) | runs(flat[:, ::-1], 1)[:, ::-1]
    )


def find_padding(hu: np.ndarray) -> np.ndarray | None:
    """The pixels (y, x) outside the field of view: one value from a corner on, on every slice."""
    slices = hu[np.unique(np.linspace(0, len(hu) - 1, 7).astype(int))]
    for value in set(slices[0][np.ix_((0, -1), (0, -1))].ravel().tolist()):
        if value <= -1000 or value == 0 or value >= 2000:
            padding = from_the_rim((slices == value).all(axis=0))
            if padding.mean() > SMALLEST_PADDING_SHARE:
                return padding
    return None
