"""One step of the U-Net's training."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pathlung.training.unet.batches import Slices, draw_crop

BATCH = 12
# So many of a batch come back with the network's own mask, to teach it the later passes.
REPEATS = 3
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


def lessons_for(network: nn.Module, slices: Slices, *, repeat: bool) -> Callable[[int], float]:
    def learn(step: int) -> float:
        batch = _batch(network, slices, step, repeat)
        loss = weighted_loss(network.train()(batch[:, :2]), batch)
        loss.backward()
        return loss.item()

    return learn
