"""A new patient from a real one: the order of the simulator's steps."""

from collections.abc import Sequence

import numpy as np

from pathlung.simulation.decoys import add_decoys
from pathlung.simulation.disease import Tumour, add_disease, add_emphysema
from pathlung.simulation.fluid import add_fluid
from pathlung.simulation.mimics import add_mimics
from pathlung.simulation.noise import Random
from pathlung.simulation.subject import Subject
from pathlung.simulation.variation import Host, vary_scanner, vary_tissues

# A host with this much real dense disease teaches best as it is.
DISEASED_SHARE = 0.025
WHOLE_LUNG_VOXELS = 40_000


def simulate(host: Host, random: Random, tumours: Sequence[Tumour] = ()) -> Subject:
    # A lung that loses volume pulls the mediastinum over.
    shift_mm = random.uniform(-38, 38) * (random.random() < 0.3)
    chest = host.reshaped(random, shift_mm)
    dense = np.count_nonzero((chest.lesion | chest.fluid) & (chest.hu > -300))
    diseased = dense > DISEASED_SHARE * np.count_nonzero(chest.lung)
    whole = min(np.count_nonzero(chest.side(left)) for left in (False, True)) > WHOLE_LUNG_VOXELS
    dry = not chest.fluid.any()
    if whole and dry and not diseased:
        add_mimics(chest, random)
    vary_tissues(chest, random)
    if random.random() < 0.15:
        add_emphysema(chest, random)
    if dry and random.random() < (0.15 if diseased else 0.42):
        add_fluid(chest, random)
    if random.random() < (0.25 if diseased else 0.72):
        add_disease(chest, random, tumours, shift_mm > 0 if abs(shift_mm) > 10 else None)
    add_decoys(chest, random)
    return vary_scanner(chest, random)
