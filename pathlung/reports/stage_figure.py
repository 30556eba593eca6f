"""One figure of a method's stages."""

from collections.abc import Callable

import numpy as np
from PIL.Image import Image

from pathlung.labels import LUNGS
from pathlung.reports import pictures
from pathlung.reports.pictures import REFERENCE_COLOUR, RESULT_COLOUR, Layer
from pathlung.volume import Volume

_BLUE, _YELLOW = (side.colour for side in LUNGS)
# Rows of images, each with its colour and whether it is a tint.
ROWS = (
    (("prior", _BLUE, False),),
    (("seeds", _YELLOW, False),),
    (("connectedness", _BLUE, False), ("airways", RESULT_COLOUR, False)),
    (("search_space", REFERENCE_COLOUR, True), ("hull", _YELLOW, False)),
    (("supervoxels", _YELLOW, False),),
    (("first_mask", _YELLOW, False),),
    (("added", RESULT_COLOUR, True), ("labels", _BLUE, False)),
)


def stage_figure(
    volume: Volume, image: Callable[[str], np.ndarray], names: tuple[str, ...]
) -> Image:
    """A row for each stage in `names`. The seeds' passes through a seed, the others through the
    dense lung."""
    labels, rows = image("labels"), list[Image]()
    focus = pictures.focus_point(labels, image("added"))
    for row in (row for row in ROWS if row[0][0] in names):
        layers = [
            Layer(name, image(name), colour, None) if name == "supervoxels"
            else Layer(name.replace("_", " "), image(name) > 0.5, colour, 1, tint)
            for name, colour, tint in row
        ]  # fmt: skip
        first = layers[0].image
        through = np.unravel_index(first.argmax(), first.shape) if row[0][0] == "seeds" else focus
        rows.append(
            pictures.three_planes(
                volume, layers, labels, tuple(map(int, through)), str(len(rows) + 1)
            )
        )
    return pictures.stacked(rows)
