"""One figure of the method's stages."""

from PIL.Image import Image

from pathlung.imaging.grid import convert_points
from pathlung.reports import pictures
from pathlung.reports.pictures import (
    DISEASE_COLOUR,
    LEFT_COLOUR,
    REFERENCE_COLOUR,
    RIGHT_COLOUR,
    Layer,
)
from pathlung.result import Segmentation


def stage_figure(result: Segmentation) -> Image:
    """A row for each stage. The seeds' passes through a seed, the others through the disease."""
    volume, chest, labels = result.scan.volume, result.stages.chest, result.stages.labels
    seed = tuple(convert_points(chest.seeds, chest.edges_mm, volume.edges_mm)[0])
    focus = pictures.focus_point(labels, result.upright("pathology"))

    def row(title: str, *layers: Layer, through: tuple[int, ...] = focus) -> Image:
        return pictures.three_planes(volume, layers, labels, through, title)

    def layer(name: str, colour: tuple[int, int, int], *, tint: bool = False) -> Layer:
        value = None if name == "supervoxels" else 1
        return Layer(name.replace("_", " "), result.upright(name), colour, value, tint)

    if result.model.settings.method == "unet":
        first = (result.upright("first_mask") > 0.5).view("u1")
        rows = [row("1", Layer("first mask", first, LEFT_COLOUR))]
    else:
        space = layer("search_space", REFERENCE_COLOUR, tint=True)
        rows = [
            row("1", layer("seeds", LEFT_COLOUR), through=seed),
            row("2", layer("connectedness", RIGHT_COLOUR), layer("airways", DISEASE_COLOUR)),
            row("3", space, layer("hull", LEFT_COLOUR)),
            row("4", layer("supervoxels", LEFT_COLOUR)),
        ]
    last = row(str(len(rows) + 1), *pictures.lung_layers(labels, result.upright("pathology")))
    return pictures.stacked([*rows, last])
