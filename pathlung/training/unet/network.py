"""The U-Net. It takes (slice, 2, y, x), HU and a mask, and scores background and lung."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

# Channels of the three levels and the bottom.
WIDTHS = (16, 32, 64, 128)
# Squares of 2x2 pixels enter as channels. That loses nothing, costs a quarter, and lets three
# levels see across the whole chest.
FOLD = 2


def _convolutions(before: int, after: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (before, after):
        layers += [nn.Conv2d(channels, after, 3, padding=1, bias=False), nn.BatchNorm2d(after)]
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(_convolutions(*p) for p in pairwise((3 * FOLD**2, *WIDTHS)))

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """Each level's features, finest first."""
        hu, mask = inputs[:, :1], inputs[:, 1:]
        # On a scale that reaches air, fat and fluid would be all but equal.
        windows = (hu.clamp(-1024, 600) + 300) / 500, hu.clamp(-160, 240) / 120
        image = functional.pixel_unshuffle(torch.cat([*windows, mask * 2 - 1], 1), FOLD)
        features = [self.levels[0](image.contiguous(memory_format=torch.channels_last))]
        for level in self.levels[1:]:
            features.append(level(functional.max_pool2d(features[-1], 2)))
        return features


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        steps = list(pairwise(reversed(WIDTHS)))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(*step, 2, stride=2) for step in steps)
        self.joins = nn.ModuleList(_convolutions(2 * width, width) for _, width in steps)
        self.scores = nn.Conv2d(WIDTHS[0], 2 * FOLD**2, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        *skips, features = self.encoder(inputs)
        for up, join in zip(self.ups, self.joins, strict=True):
            features = join(torch.cat([up(features), skips.pop()], 1))
        return functional.pixel_shuffle(self.scores(features), FOLD)
