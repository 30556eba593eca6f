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
from pathlung.training.unet.batches import Slices
from pathlung.training.unet.inputs import fit_first_mask, store_inputs
from pathlung.training.unet.loop import BATCH, fit_network
from pathlung.training.unet.network import UNet
from pathlung.unet.first_mask import FirstMask
from pathlung.unet.recipe import Recipe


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
    torch.set_num_threads(thread_count())
    torch.manual_seed(0)
    network = architecture()
    checkpoint = folder / f"{architecture.__name__}_{steps}.npz"
    seconds = fit_network(network, slices, steps, checkpoint, report, repeat=recipe.passes > 1)
    return Trained(network, recipe, first_mask, seconds * slices.count / (steps * BATCH))
