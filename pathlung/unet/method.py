"""What `pathlung.methods` needs of the U-Net."""

import numpy as np

from pathlung.errors import NoLungsError
from pathlung.imaging.morphology import dilate
from pathlung.stages.chest import Chest, Decision
from pathlung.stages.merging import attached, merge, weigh_probability
from pathlung.unet.model import UNetModel, parse
from pathlung.volume import Volume

__all__ = ["decide", "parse"]

AIR_BELOW_HU = -700
# One slice cannot show what lies under the diaphragm, so lung stays this near the prior's.
REACH_VOXELS = 4


def decision_from(chest: Chest, probability: np.ndarray, threshold: float) -> Decision:
    expected = chest.prior.lung > 0.1
    # Nor can it show where a pocket of gas leads.
    allowed = np.where(chest.hu < AIR_BELOW_HU, dilate(expected), dilate(expected, REACH_VOXELS))
    probability = probability * allowed
    lung = attached(probability > threshold, chest.aerated)
    aerated = lung & (chest.aerated | (chest.hu < AIR_BELOW_HU))
    if not aerated.any():
        raise NoLungsError("the U-Net found no lung; a CT of the chest is needed")
    probability *= ~aerated
    diseased = weigh_probability(probability, allowed, threshold, 0, 0)
    return Decision(aerated, probability, merge(aerated, diseased, chest.prior.airways & ~lung), {})


def decide(volume: Volume, chest: Chest, model: UNetModel) -> Decision:
    seen = model.predict(chest.hu)
    decision = decision_from(chest, seen.probability, model.settings.threshold)
    decision.images.update(denoised=seen.denoised, first_mask=seen.first_mask)
    return decision
