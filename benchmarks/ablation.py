"""The U-Net paper's Table 2 on our scans: what the filter, the texture and the network each add.

    python benchmarks/ablation.py DATA --work DIR

Every network trains for the same steps on the same slices of unet.csv's patients, and is scored
on the other patients. DIR keeps slices and checkpoints, so an interrupted run resumes.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from cases import read_cases, unseen_cases
from processes import print_table
from torch import nn
from torch.nn import functional

from pathlung.cases.reference import Reference
from pathlung.evaluation.metrics import score
from pathlung.imaging.grid import nearest
from pathlung.methods import SIMULATED_CHESTS
from pathlung.request import Request
from pathlung.training.unet.examples import prepare_examples
from pathlung.training.unet.network import FOLD, WIDTHS, Encoder, UNet
from pathlung.training.unet.run import export, train_unet
from pathlung.training.unet.slices import REAL_SLICES
from pathlung.unet.model import parse
from pathlung.unet.recipe import Recipe

TIMED_STEPS = 40


class FCN(nn.Module):
    """The U-Net's encoder with no decoder: as in FCN-8s, three depths' scores are summed."""

    def __init__(self):
        super().__init__()
        self.encoder = Encoder()
        self.scores = nn.ModuleList(nn.Conv2d(width, 2, 1) for width in WIDTHS[1:])

    def forward(self, inputs):
        features = self.encoder(inputs)[1:]
        return sum(
            functional.interpolate(score(level), scale_factor=FOLD * 2**depth, mode="bilinear")
            for depth, (score, level) in enumerate(zip(self.scores, features, strict=True), 1)
        )


PLAIN = Recipe(denoise=False, texture=False, passes=1)
ROWS = {
    "FCN": (PLAIN, FCN),
    "U-Net": (PLAIN, UNet),
    "GLCM + U-Net": (Recipe(denoise=False), UNet),
    "Wiener + GLCM + U-Net": (Recipe(), UNet),
}


def overlap(volume, mask, reference):
    scores = score(volume, Reference(mask), reference, surfaces=False)
    return scores["dice"], scores["sensitivity"]


def score_rows(case, models):
    """For each row, Dice and sensitivity of its own mask."""
    scan, chest = Request.of(case).chest()
    volume, reference = scan.volume, case.references(scan)["observer1"]
    seen = {name: model.predict(chest.hu) for name, model in models.items()}
    maps = {"GLCM": seen["GLCM + U-Net"].first_mask} | {n: s.probability for n, s in seen.items()}
    for name, probability in maps.items():
        own = nearest(probability > 0.5, chest.edges_mm, volume.edges_mm)
        yield name, overlap(volume, own, reference)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=800)
    options = parser.parse_args()
    cases = read_cases("unet.csv", options.data)
    files = prepare_examples(cases, options.work, SIMULATED_CHESTS, print)
    # So few steps would not get through all the simulated chests.
    files = [path for n, path in enumerate(files) if path.name == REAL_SLICES or n % 4 == 0]
    models = {}
    for name, row in ROWS.items():
        trained = train_unet(files, options.work, options.steps, print, *row)
        models[name] = parse(export(trained), name)
    scores = defaultdict(list)
    seen = {case.name for case in cases}
    for case in (
        c for c in unseen_cases(options.data).values() if c.observers and c.name not in seen
    ):
        for name, values in score_rows(case, models):
            print(case.name, name, *np.round(values, 4))
            scores[name].append(values)
    # Back to back, so that the load on the machine is the same for all.
    epoch = {
        name: f"{train_unet(files, options.work, TIMED_STEPS, print, *row).epoch_seconds:.0f} s"
        for name, row in ROWS.items()
    }
    header = ("", "Dice", "sensitivity", "an epoch")
    rows = [
        (name, *np.mean(values, axis=0), epoch.get(name, "")) for name, values in scores.items()
    ]
    print_table(header, rows, 3)


if __name__ == "__main__":
    main()
