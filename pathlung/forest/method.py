"""What `pathlung.methods` needs of the forests."""

from pathlung.forest.correcting import correct
from pathlung.forest.model import Model, parse
from pathlung.stages.chest import Chest, Decision
from pathlung.volume import Volume

__all__ = ["decide", "parse"]


def decide(volume: Volume, chest: Chest, model: Model) -> Decision:
    if model.settings.reach_mm:
        return correct(chest, model)
    from pathlung.forest import cascade

    return cascade.decide(volume, chest, model)
