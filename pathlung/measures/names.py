"""What is measured, and of which parts."""

import math

from pathlung.labels import FINDINGS, LOBES, LUNGS

THIRDS = ("upper_third", "middle_third", "lower_third")
PARTS = (
    "both",
    *(side.key for side in LUNGS),
    *(f"{side.key}_{third}" for side in LUNGS for third in THIRDS),
    *(lobe.key for lobe in LOBES),
)
# From the first HU up to, and without, the second.
BANDS_HU = {
    "below_950_share": (-math.inf, -950),
    "below_910_share": (-math.inf, -910),
    "below_856_share": (-math.inf, -856),
    "high_attenuation_share": (-600, -249),
    "aerated_share": (-math.inf, -500),
    "poorly_aerated_share": (-500, -100),
    "solid_share": (-100, math.inf),
}
MEASURES = (
    "volume_ml", "pathology_ml", "pathology_share",
    *(f"{finding.key}_{unit}" for finding in FINDINGS for unit in ("ml", "share")),
    "mean_hu", "percentile_15_hu", "mass_g", "below_950_corrected_share", *BANDS_HU,
)  # fmt: skip
ACQUISITION = ("slice_thickness_mm", "slice_step_mm", "kernel", "tube_voltage_kv", "noise_hu")
THRESHOLDS_HU = {
    name: f"HU < {high}"
    if low == -math.inf
    else f"HU >= {low}"
    if high == math.inf
    else f"{low} <= HU < {high}"
    for name, (low, high) in BANDS_HU.items()
}
