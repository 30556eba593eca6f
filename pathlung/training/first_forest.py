"""The shipped forest, which mends the prior, and the examples that users' training starts from."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pathlung import pipeline
from pathlung.compute.threads import concurrently
from pathlung.errors import NoLungsError
from pathlung.forest.correcting import Candidates, prior_alone
from pathlung.forest.model import Model, Settings
from pathlung.imaging.filters import resample
from pathlung.imaging.grid import VOXEL_MM
from pathlung.simulation.patients import simulate
from pathlung.simulation.variation import Host
from pathlung.stages.descriptors import as_matrix
from pathlung.training.fitting import fit_forest
from pathlung.training.teaching import right_rows
from pathlung.volume import Volume, even_edges

SETTINGS = Settings("forest", step_mm=10, reach_mm=5)
ROWS, EXAMPLE_ROWS = 150_000, 30_000
# Large leaves: the forest is to correct what the prior gets wrong as a rule.
TREE_OPTIONS: dict[str, Any] = {"splitter": "random", "max_features": 0.3, "min_samples_leaf": 60}


def _rows(
    host: Host, number: int, count: int
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray, np.ndarray] | None:
    """Names, features and targets, and examples from all over the chest. Every other chest has
    only its real disease."""
    random = np.random.default_rng([count, number])
    subject = simulate(host, random) if number % 2 else host.reshaped(random)
    volume = Volume(np.rint(subject.hu), even_edges(subject.hu.shape, (VOXEL_MM,) * 3))
    try:
        chest = pipeline.survey_chest(*pipeline.locate_chest(volume))
    except NoLungsError:
        return None
    field = prior_alone(chest).field
    near, anywhere = (
        Candidates.of(chest, field, SETTINGS, everywhere=wide) for wide in (False, True)
    )
    lung, unknown = (
        near.supervoxels.mean_of(resample(m, volume.edges_mm, chest.edges_mm))
        for m in (subject.lung, subject.unknown)
    )
    chosen = (unknown < 0.3) & (random.random(len(lung)) * len(lung) * count < ROWS)
    names, targets = tuple(near.features), (lung - near.features["field_mean"] + 1) / 2
    examples = right_rows(
        anywhere, np.ones(len(anywhere.supervoxels.sizes)), EXAMPLE_ROWS // count, random
    )
    return (
        names,
        as_matrix(near.features, names)[chosen],
        targets[chosen],
        as_matrix(anywhere.features, names)[examples],
    )


def fit_first_forest(
    hosts: Sequence[Host], signatures: Sequence[str], count: int, report: Callable[[str], None]
) -> tuple[Model, bytes]:
    """From `count` chests that the prior has not seen in this form. Also returns the examples'
    file."""
    chests = concurrently(
        *(partial(_rows, hosts[n // 2 % len(hosts)], n, count) for n in range(count))
    )
    names, *parts = zip(*filter(None, chests), strict=True)
    features, targets, examples = map(np.concatenate, parts)
    report(f"fitting the forest on {len(targets)} supervoxels")
    forest = fit_forest(features, targets, names[0], **TREE_OPTIONS).forest
    scales, buffer = np.maximum(np.abs(examples).max(axis=0), 1e-6), io.BytesIO()
    np.savez_compressed(
        buffer,
        names=names[0],
        scales=scales,
        features=np.asfortranarray(examples / scales, np.float16),
    )
    return Model(SETTINGS, (forest,), trained_on=tuple(signatures)), buffer.getvalue()
