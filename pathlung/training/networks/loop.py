"""Steps of training, with a checkpoint of plain arrays to resume from."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import nn

from pathlung.io.atomic import writing
from pathlung.training.networks.optimiser import Optimiser

CHECKPOINT_STEPS = 25


@contextmanager
def torch_session(threads: int) -> Iterator[torch.device]:
    """Seeded, on a GPU if there is one. The caller's own settings come back afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            yield torch.device("cuda" if torch.cuda.is_available() else "cpu")
    finally:
        torch.set_num_threads(before)


def fit_network(
    network: nn.Module, learn: Callable[[int], float], steps: int, checkpoint: Path,
    report: Callable[[str], None], rate: float = 1,
) -> float:  # fmt: skip
    """Train in place, and return the seconds that all the steps took.

    `learn` fills in the gradients for a step and returns its loss. It must depend on the step's
    number and the weights alone, so that a resumed run is the same run.
    """
    optimiser = Optimiser(network, steps, rate)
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
            network.train().zero_grad()
            losses.append(learn(step))
            optimiser.step(step)
        seconds += time.perf_counter() - started
        with writing(checkpoint) as temporary:
            np.savez(temporary, *(t.cpu().numpy() for t in state), done=done, seconds=seconds)
        left = seconds / done * (steps - done) / 60
        report(f"step {done} of {steps}: loss {np.mean(losses):.4f}, {left:.0f} min to go")
    network.cpu().eval()
    return seconds
