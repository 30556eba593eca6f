"""The descriptors that each method reads. Training and segmenting both come through here."""

import numpy as np

from pathlung.errors import PathlungError
from pathlung.stages import texture
from pathlung.volume import AIR_HU, MAX_HU

Features = dict[str, np.ndarray]


def describe_texture(
    hu: np.ndarray, points: np.ndarray, settings: texture.TextureSettings
) -> Features:
    """Table I at voxel indices (n, 3) of `hu`."""
    patches = np.clip(texture.patches_at(hu, points, settings.window), AIR_HU, MAX_HU)
    return dict(zip(texture.NAMES, texture.describe_patches(patches, settings).T, strict=True))


def as_matrix(features: Features, names: tuple[str, ...]) -> np.ndarray:
    """Rows of float32, with a column for each name."""
    if unknown := [name for name in names if name not in features]:
        raise PathlungError(f"the model reads '{unknown[0]}', which this pathlung does not know")
    return np.stack([features[name] for name in names], dtype=np.float32).T
