"""From files of slices to a trained network. A run that was cut off goes on where it stopped."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

import pathlung
from pathlung.cohort.workspace import fingerprint
from pathlung.compute.threads import thread_count
from pathlung.errors import PathlungError
from pathlung.io.atomic import make_folder, writing
from pathlung.training.networks.export import to_onnx
from pathlung.training.networks.loop import fit_network, torch_session
from pathlung.training.unet.batches import Slices
from pathlung.training.unet.inputs import fit_first_mask, store_inputs
from pathlung.training.unet.loop import BATCH, lessons_for
from pathlung.training.unet.network import UNet
from pathlung.unet import model
from pathlung.unet.first_mask import FirstMask
from pathlung.unet.recipe import MULTIPLE, Recipe


@dataclass(frozen=True)
class Trained:
    network: nn.Module
    recipe: Recipe
    first_mask: FirstMask | None
    # To train on as many slices as there are.
    epoch_seconds: float


def _stored_first_mask(files: list[Path], recipe: Recipe, path: Path) -> FirstMask:
    if not path.exists():
        fitted = fit_first_mask(files, recipe)
        with writing(path) as temporary:
            np.savez(temporary, **vars(fitted))
    with np.load(path) as arrays:
        return FirstMask(**arrays)


def train_unet(
    files: list[Path], work: Path, steps: int, report: Callable[[str], None],
    recipe: Recipe = Recipe(), architecture: type[nn.Module] = UNet,  # noqa: B008
) -> Trained:  # fmt: skip
    if not files:
        raise PathlungError("nothing to train on: no case has a mask, and none is simulated")
    folder = work / fingerprint(files, pathlung.__version__, recipe)[:32]
    make_folder(folder)
    report("denoising the slices and drawing their first masks")
    first_mask = None
    if recipe.texture:
        first_mask = _stored_first_mask(files, recipe, folder / "first_mask.npz")
    slices = Slices(store_inputs(files, folder, recipe, first_mask))
    with torch_session(thread_count()) as device:
        report(f"training on {slices.count} slices, on {device}")
        network = architecture().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        checkpoint = folder / f"{architecture.__name__}_{steps}.npz"
        learn = lessons_for(network, slices, repeat=recipe.passes > 1)
        seconds = fit_network(network, learn, steps, checkpoint, report)
    return Trained(network, recipe, first_mask, seconds * slices.count / (steps * BATCH))


class _Probability(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        scores = self.network(inputs)
        # The softmax of two classes.
        return torch.sigmoid(scores[:, 1] - scores[:, 0])


def export(trained: Trained) -> bytes:
    axes = {model.INPUT: {0: "n", 2: "y", 3: "x"}, model.OUTPUT: {0: "n", 1: "y", 2: "x"}}
    header = model.header(model.UNetSettings(recipe=trained.recipe), trained.first_mask)
    return to_onnx(
        _Probability(trained.network), torch.zeros(1, 2, 2 * MULTIPLE, 3 * MULTIPLE), axes, header
    )
