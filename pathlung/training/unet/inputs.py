"""Fit the first mask, and store what the network will see of every training slice."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from pathlung.compute.threads import concurrently
from pathlung.errors import PathlungError
from pathlung.io.atomic import writing
from pathlung.training.unet.slices import WHOLE
from pathlung.unet.first_mask import FirstMask, texture_features
from pathlung.unet.recipe import Recipe

HIDDEN = 32
WINDOWS_PER_SLICE = 100
SLICES = 1000


def fit_first_mask(files: list[Path], recipe: Recipe) -> FirstMask:
    random = np.random.default_rng(0)
    features, labels = [], []
    for path in files:
        stored = np.load(path, mmap_mode="r")
        chosen = random.permutation(len(stored))[: -(-SLICES // len(files))]
        hu, lung, known = stored[chosen].swapaxes(0, 1)
        points = random.integers(hu.shape, size=(len(hu) * WINDOWS_PER_SLICE, 3))
        points = points[known[*points.T] > WHOLE / 2]
        features.append(texture_features(recipe.cleaned(hu), points))
        labels.append(lung[*points.T] > WHOLE / 2)
    rows, truth = np.concatenate(features), np.concatenate(labels)
    if truth.all() or not truth.any():
        raise PathlungError("the masks must hold both lung and other tissue")
    scaler = StandardScaler().fit(rows)
    # A fixed number of epochs is the budget, and no fault.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        perceptron = MLPClassifier((HIDDEN,), learning_rate_init=0.003, max_iter=12, random_state=0)
        perceptron.fit(scaler.transform(rows), truth)
    weights = perceptron.coefs_[0] / scaler.scale_[:, None]
    hidden = np.vstack([weights, perceptron.intercepts_[0] - scaler.mean_ @ weights])
    output = np.append(perceptron.coefs_[1], perceptron.intercepts_[1])
    return FirstMask(hidden.astype(np.float32), output.astype(np.float32))


def _store(source: Path, target: Path, recipe: Recipe, first_mask: FirstMask | None) -> Path:
    if not target.exists():
        slices = np.load(source)
        hu, mask = recipe.inputs(slices[:, 0], first_mask).swapaxes(0, 1)
        inputs = np.rint(np.stack([hu, mask * WHOLE], axis=1)).astype(np.int16)
        with writing(target) as temporary:
            np.save(temporary, np.concatenate([inputs, slices[:, 1:]], axis=1))
    return target


def store_inputs(
    files: list[Path], folder: Path, recipe: Recipe, first_mask: FirstMask | None
) -> list[Path]:
    """For each file of slices, one of (slice, 4, y, x): HU, first mask, lung and trust."""
    targets = [folder / f"{number}_{path.name}" for number, path in enumerate(files)]
    pairs = zip(files, targets, strict=True)
    return concurrently(*(partial(_store, *pair, recipe, first_mask) for pair in pairs))
