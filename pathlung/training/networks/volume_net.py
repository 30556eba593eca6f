"""The small 3D U-Net behind the prior, the findings and the lobes, and how it learns.

Blocks of voxels enter and leave as channels (see `compute.networks`), so that even its finest
level is coarser than the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pathlung.compute.networks import Layout


def _layer(before: int, after: int, size: int) -> nn.Sequential:
    stride = 2 if size == 2 else 1
    convolution = nn.Conv3d(before, after, size, stride, padding=(size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(after), nn.ReLU(inplace=True))


class VolumeNet(nn.Module):
    """`widths` are the channels of each level, and `depths` its 3x3x3 convolutions on the way
    in."""

    def __init__(self, layout: Layout, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.layout, block = layout, int(np.prod(layout.block))
        self.down = nn.ModuleList(
            nn.Sequential(
                _layer(before, width, 2 if level else 1),
                *(_layer(width, width, 3) for _ in range(depth)),
            )
            for level, (before, width, depth) in enumerate(
                zip((block * len(layout.windows), *widths), widths, depths, strict=False)
            )
        )
        self.narrow = nn.ModuleList(nn.Conv3d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(_layer(width, width, 3) for width in widths[:-1])
        self.scores = nn.Conv3d(widths[0], block * len(layout.outputs), 1)

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for layers in self.down:
            skips.append(features := layers(features))
        for level in reversed(range(len(self.up))):
            features = self.up[level](self.doubled(self.narrow[level](features)) + skips[level])
        return self.scores(features)

    def doubled(self, features: Tensor) -> Tensor:
        return functional.interpolate(features, scale_factor=2)


@dataclass(frozen=True)
class Lesson:
    """One crop: `images` (image, z, y, x), and for each voxel a code into two tables.

    `targets` and `weights` are (code, output). Every output is a probability of its own.
    """

    images: np.ndarray
    codes: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


def _folded(image: Tensor, block: tuple[int, ...]) -> Tensor:
    """(z, y, x) as (z, y, x, voxel of the block)."""
    z, y, x = (n // size for n, size in zip(image.shape, block, strict=True))
    parts = image.reshape(z, block[0], y, block[1], x, block[2])
    return parts.permute(0, 2, 4, 1, 3, 5).reshape(z, y, x, -1)


def as_tensors(layout: Layout, lessons: Sequence[Lesson]) -> tuple[Tensor, Tensor, Tensor]:
    """Inputs, targets and weights, each (lesson, z, y, x, channel)."""
    inputs, codes = [], []
    for number, lesson in enumerate(lessons):
        images = [_folded(torch.from_numpy(image), layout.block) for image in lesson.images]
        seen = [
            (images[image] - (high + low) / 2).mul_(2 / (high - low)).clamp_(-1, 1)
            for image, low, high in layout.windows
        ]
        inputs.append(torch.cat(seen, -1))
        own = _folded(torch.from_numpy(lesson.codes), layout.block).int()
        codes.append(own + number * len(lesson.targets))
    index = torch.stack(codes)
    targets, weights = (
        functional.embedding(index, torch.from_numpy(np.concatenate(tables, dtype=np.float32)))
        for tables in ([each.targets for each in lessons], [each.weights for each in lessons])
    )
    return torch.stack(inputs), targets.flatten(4), weights.flatten(4)


def learn_from(network: VolumeNet, batch: tuple[Tensor, Tensor, Tensor]) -> float:
    """Add the gradient of weighted cross-entropy. Returns the weighted mean error."""
    device = next(network.parameters()).device
    inputs, targets, weights = (tensor.to(device) for tensor in batch)
    quick = device.type == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)
    with torch.autocast(device.type, torch.bfloat16, enabled=quick):
        scores = network(inputs.permute(0, 4, 1, 2, 3)).permute(0, 2, 3, 4, 1)
    # Written out, since the loss itself would cost a tenth of the step and is not needed.
    error = scores.detach().float().sigmoid_().sub_(targets).mul_(weights)
    scores.backward(error.to(scores.dtype) / len(error.view(-1)))
    return float(error.abs_().mean()) * len(network.layout.outputs)
