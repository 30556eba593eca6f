"""The first mask: a small perceptron reads Haralick's features, on a stride."""

from dataclasses import dataclass

import numpy as np

from pathlung.stages.texture import DIRECTIONS, TextureSettings, patches_at
from pathlung.unet.haralick import NAMES, haralick

TEXTURE = TextureSettings(window=5, glcm_offset=1)
STRIDE = 4
FEATURES = len(DIRECTIONS) * len(NAMES)


def texture_features(slices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(n, FEATURES) at pixel indices (n, 3)."""
    return haralick(patches_at(slices, points, TEXTURE.window), TEXTURE).reshape(-1, FEATURES)


def _interpolation(length: int) -> np.ndarray:
    """The matrix that spreads values on the stride linearly over every pixel."""
    known = np.arange(0, length, STRIDE)
    distance = np.abs(np.minimum(np.arange(length), known[-1])[:, None] - known)
    return np.maximum(1 - distance / STRIDE, 0).astype(np.float32)


@dataclass(frozen=True)
class FirstMask:
    """Two layers with ReLU between them. The last row of each is its bias."""

    hidden: np.ndarray
    output: np.ndarray

    def __post_init__(self) -> None:
        if (len(self.output) - 1,) != self.hidden.shape[1:] or len(self.hidden) != FEATURES + 1:
            raise ValueError("its texture weights do not fit together")

    def predict(self, features: np.ndarray) -> np.ndarray:
        hidden = np.maximum(features @ self.hidden[:-1] + self.hidden[-1], 0)
        return 0.5 + 0.5 * np.tanh((hidden @ self.output[:-1] + self.output[-1]) / 2)

    def draw(self, slices: np.ndarray) -> np.ndarray:
        """Each pixel's probability of being lung."""
        rows, columns = map(_interpolation, slices.shape[1:])
        shape = (1, rows.shape[1], columns.shape[1])
        points = np.indices(shape).reshape(3, -1).T * STRIDE
        votes = [self.predict(texture_features(plane[None], points)) for plane in slices]
        return rows @ np.reshape(votes, (-1, *shape[1:])) @ columns.T
