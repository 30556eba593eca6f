"""The programs that pathlung is timed against, each as a whole process.

    python benchmarks/peers.py floor|lungmask|platipy CT MASK


lungmask and platipy are installed with `pip install --no-deps lungmask==0.2.22 platipy==0.7.2`,
beside torch, fill_voids and more_itertools.
"""

import os
import sys

import SimpleITK as sitk


def read(ct):
    is_series = os.path.isdir(ct)
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(ct) if is_series else ct)


def floor(ct, mask):
    sitk.WriteImage(read(ct) < -400, mask)


def platipy(ct, mask):
    from platipy.imaging.utils import lung

    sitk.WriteImage(lung.get_lung_mask(*lung.detect_holes(read(ct))), mask)


def lungmask(ct, mask):
    """Its own pipeline and network, with random weights, which take as long as trained ones."""
    import lungmask.mask
    import torch

    class RandomWeights(lungmask.mask.UNet):
        def forward(self, slices):
            super().forward(slices)
            # Noise would slow the post-processing, so it gets a threshold mask. 0.38 is -400 HU.
            air = (slices < 0.38) & (slices > 0.05)
            left = torch.arange(slices.shape[-1]) >= slices.shape[-1] // 2
            return torch.cat([~air, air & ~left, air & left], dim=1).float()

    network = RandomWeights(n_classes=3, padding=True, up_mode="upsample", batch_norm=True).eval()
    lungmask.mask.get_model = lambda *_: network
    image = read(ct)
    # These are the settings of `lungmask --cpu`.
    labels = sitk.GetImageFromArray(lungmask.LMInferer(force_cpu=True, batch_size=1).apply(image))
    labels.CopyInformation(image)
    sitk.WriteImage(labels, mask)


if __name__ == "__main__":
    {peer.__name__: peer for peer in (floor, platipy, lungmask)}[sys.argv[1]](*sys.argv[2:])
