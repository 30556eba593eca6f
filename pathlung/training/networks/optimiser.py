"""Muon for the wide convolutions and Adam for the rest: on a CPU, every step has to count."""

import torch
from torch import Tensor, nn

MUON_RATE, ADAM_RATE = 0.015, 0.006
MOMENTUM, DECAY = 0.9, 0.03
WARM_UP_STEPS = 20


def _orthogonal(update: Tensor) -> Tensor:
    """Singular values near 1, by the Newton-Schulz iteration of Jordan et al. (2024)."""
    matrix = update.flatten(1)
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.view(update.shape)


def _is_hidden(weight: Tensor) -> bool:
    return weight.shape[2:4] == (3, 3) or weight.shape[2:] == (2, 2, 2)


class Optimiser:
    """PyTorch's own Muon takes no convolutions, and its bfloat16 crawls on most CPUs."""

    def __init__(self, network: nn.Module, steps: int, rate: float = 1) -> None:
        weights = list(network.parameters())
        self._steps, self._rate = steps, rate
        self._momenta = {w: torch.zeros_like(w) for w in weights if _is_hidden(w)}
        self._adam = torch.optim.Adam([w for w in weights if w not in self._momenta])
        # A step without a gradient changes nothing, but makes the state that `tensors` lists.
        for weight in weights:
            weight.grad = torch.zeros_like(weight)
        self._adam.step()

    def tensors(self) -> list[Tensor]:
        """All the state, to be saved or overwritten in place."""
        adam = (tensor for state in self._adam.state.values() for tensor in state.values())
        return [*self._momenta.values(), *adam]

    @torch.no_grad()
    def step(self, number: int) -> None:
        pace = self._rate * min((number + 1) / WARM_UP_STEPS, 1) * (1 - number / self._steps)
        for weight, momentum in self._momenta.items():
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            weight.mul_(1 - pace * MUON_RATE * DECAY)
            weight.sub_(_orthogonal(weight.grad.lerp(momentum, MOMENTUM)), alpha=pace * MUON_RATE)
        self._adam.param_groups[0]["lr"] = pace * ADAM_RATE
        self._adam.step()
