"""Make sure that voxels are Hounsfield units."""

import numpy as np

from pathlung.errors import PathlungError
from pathlung.notice import Notice
from pathlung.volume import AIR_HU, MAX_HU

STORED_OFFSET = 1024


def to_int16(values: np.ndarray) -> np.ndarray:
    """Rounded and clipped, with NaN as air. Slice by slice, to keep memory down."""
    if values.dtype == np.int16:
        return values
    out = np.empty(values.shape, np.int16)
    for target, plane in zip(out, values, strict=True):
        target[...] = np.rint(np.minimum(np.fmax(plane, np.float32(-32000)), 32000))
    return out


def _looks_like_ct(sample: np.ndarray) -> bool:
    """There is air, and most of the rest is about as dense as water."""
    air = np.count_nonzero((sample > -1100) & (sample < -500))
    soft = np.count_nonzero((sample > -200) & (sample < 250))
    matter = np.count_nonzero(sample > -300)
    return bool(air > 0.002 * sample.size and soft > max(0.005 * sample.size, 0.5 * matter))


def as_hounsfield(values: np.ndarray) -> tuple[np.ndarray, tuple[Notice, ...]]:
    if values.dtype.kind not in "iuf":
        raise PathlungError(f"its voxels are {values.dtype}, not Hounsfield units; a CT is needed")
    sample = values[tuple(slice(None, None, max(n // 64, 1)) for n in values.shape)]
    sample = sample[np.isfinite(sample)].astype(np.float64)
    if _looks_like_ct(sample):
        return to_int16(values), ()
    if _looks_like_ct(sample - STORED_OFFSET):
        hu = np.clip(to_int16(values), 0, MAX_HU - AIR_HU) - np.int16(STORED_OFFSET)
        message = f"air is near 0 and water near {STORED_OFFSET}, so {STORED_OFFSET} was subtracted"
        return hu, (Notice(message),)
    low, high = (sample.min(), sample.max()) if sample.size else (0, 0)
    if low == high:
        cause = f"its voxels are all {low:g}, so it shows no lungs"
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
