"""The slice-by-slice method: Wiener filter, a first mask from texture, and a U-Net."""
