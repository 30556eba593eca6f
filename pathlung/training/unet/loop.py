"""Steps of training, with a checkpoint of plain arrays to resume from."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pathlung.io.atomic import writing
from pathlung.training.unet.batches import Slices, draw_crop
from pathlung.training.unet.optimiser import Optimiser

BATCH = 12
# So many of a batch come back with the network's own mask, to teach it the later passes.
REPEATS = 3
CHECKPOINT_STEPS = 25
DENSE_HU = -500
DENSE_WEIGHT, BORDER_WEIGHT = 1.5, 1.5


def weighted_loss(scores: Tensor, batch: Tensor) -> Tensor:
    """Softmax cross-entropy (Eq. 6), heavier on dense lung and along the lung's border."""
    hu, _, lung, trust = batch.unbind(1)
    nearby = functional.avg_pool2d(lung, 3, stride=1, padding=1)
    border = 4 * nearby * (1 - nearby)
    dense = lung * (hu > DENSE_HU) * (1 - border)
    weight = trust * (1 + BORDER_WEIGHT * border + DENSE_WEIGHT * dense)
    entropy = functional.cross_entropy(scores, torch.stack([1 - lung, lung], 1), reduction="none")
    return (weight * entropy).mean()


def _batch(network: nn.Module, slices: Slices, step: int, repeat: bool) -> Tensor:
    """It depends on the step's number and the weights alone, so a resumed run is the same run."""
    random = np.random.default_rng([step])
    crop = draw_crop(random)
    device = next(network.parameters()).device
    batch = torch.stack([slices.draw(crop, random) for _ in range(BATCH)]).to(device)
    if repeat:
        network.eval()
        with torch.no_grad():
            # The first slice goes round twice, as before a third pass.
            for count in (REPEATS, 1):
                batch[:count, 1] = network(batch[:count, :2]).softmax(1)[:, 1]
    return batch


def fit_network(
    network: nn.Module, slices: Slices, steps: int, checkpoint: Path,
    report: Callable[[str], None], *, repeat: bool,
) -> float:  # fmt: skip
    """Train in place, on a GPU if there is one. Returns the seconds that all the steps took."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    report(f"training on {slices.count} slices, on {device}")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = Optimiser(network, steps)
    state = [*network.state_dict().values(), *optimiser.tensors()]
    done, seconds = 0, 0.0
    if checkpoint.exists():
        with np.load(checkpoint) as stored:
            for number, tensor in enumerate(state):
                tensor.copy_(torch.from_numpy(stored[f"arr_{number}"]))
            done, seconds = int(stored["done"]), float(stored["seconds"])
        report(f"resuming after step {done}")
    for first in range(done, steps, CHECKPOINT_STEPS):
        started, losses = time.perf_counter(), []
        done = min(first + CHECKPOINT_STEPS, steps)
        for step in range(first, done):
            batch = _batch(network, slices, step, repeat)
            network.train().zero_grad()
            loss = weighted_loss(network(batch[:, :2]), batch)
            loss.backward()
            optimiser.step(step)
            losses.append(loss.item())
        seconds += time.perf_counter() - started
        with writing(checkpoint) as temporary:
            np.savez(temporary, *(t.cpu().numpy() for t in state), done=done, seconds=seconds)
        left = seconds / done * (steps - done) / 60
        report(f"step {done} of {steps}: loss {np.mean(losses):.4f}, {left:.0f} min to go")
    network.cpu().eval()
    return seconds
