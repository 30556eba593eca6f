"""An endless supply of batches, made beside the training."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pathlung.compute.threads import use_threads
from pathlung.imaging.morphology import Box
from pathlung.training.networks.loop import fit_network
from pathlung.training.networks.volume_net import Lesson, VolumeNet, as_tensors, learn_from

Batch = TypeVar("Batch")
BATCHES_AHEAD = 8


@contextmanager
def ahead(make: Callable[[int], Batch], steps: int) -> Iterator[Callable[[int], Batch]]:
    """`make`, called early on another thread for the steps that will follow."""
    waiting: dict[int, Future[Batch]] = {}

    def work(step: int) -> Batch:
        with use_threads(1):
            return make(step)

    def take(step: int) -> Batch:
        for coming in range(step, min(step + BATCHES_AHEAD, steps)):
            if coming not in waiting:
                waiting[coming] = pool.submit(work, coming)
        return waiting.pop(step).result()

    pool = ThreadPoolExecutor(1)
    try:
        yield take
    finally:
        pool.shutdown(cancel_futures=True)


def cut(image: np.ndarray, box: Box, fill: float | np.uint8) -> np.ndarray:
    """A box that may reach beyond the image, as `compute.networks` pads one: the end slices
    repeat, and `fill` lies round them."""
    inside = [
        slice(np.clip(b.start, 0, n - 1), np.clip(b.stop, 1, n))
        for b, n in zip(box, image.shape, strict=True)
    ]
    levels = np.arange(box[0].start, box[0].stop).clip(0, len(image) - 1)
    out = np.full([part.stop - part.start for part in box], fill, image.dtype)
    y, x = (
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(inside[1:], box[1:], strict=True)
    )
    out[:, y, x] = image[:, inside[1], inside[2]][levels]
    return out


def box_near(
    centre: np.ndarray, size: tuple[int, ...], shape: tuple[int, ...], slack: np.ndarray
) -> Box:
    """A box of `size` round `centre`, moved to reach at most `slack` beyond the image."""
    spare = np.subtract(shape, size)
    low, high = (
        np.minimum(spare, 0) - slack * (spare > 0),
        np.maximum(spare, 0) + slack * (spare > 0),
    )
    start = np.clip(np.rint(centre - np.divide(size, 2)), low, high).astype(int)
    return tuple(map(slice, start, start + size))


def fit_lessons(
    network: VolumeNet, lesson: Callable[[np.random.Generator], Lesson], batch: int, steps: int,
    checkpoint: Path, report: Callable[[str], None], rate: float = 1,
) -> None:  # fmt: skip
    def make(step: int) -> Any:
        random = np.random.default_rng([steps, step])
        return as_tensors(network.layout, [lesson(random) for _ in range(batch)])

    with ahead(make, steps) as take:
        fit_network(
            network, lambda step: learn_from(network, take(step)), steps, checkpoint, report, rate
        )
