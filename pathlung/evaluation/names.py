"""What is scored."""

from pathlung.labels import LOBES

METRICS = (
    "dice", "jaccard", "sensitivity", "precision", "hd95_mm", "mean_surface_distance_mm",
    "volume_error_ml", "lesion_recall", "dice_right", "dice_left", "side_agreement", "volume_ml",
    "reference_volume_ml", "surface_dice", "effusion_recall", "lesion_dice", "lesion_share_error",
    "effusion_dice", "effusion_share_error", "dice_lobes", *(f"dice_{lobe.key}" for lobe in LOBES),
)  # fmt: skip
LOLA11_METRICS = ("lola11_overlap", "lola11_overlap_right", "lola11_overlap_left")
# What methods are compared in, case by case.
COMPARED = ("dice", "surface_dice", "hd95_mm", "lesion_recall", "effusion_recall")
