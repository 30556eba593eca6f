"""Masks drawn over the CT in three planes, at true aspect."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pathlung.imaging.grid import cell_at
from pathlung.imaging.morphology import IN_PLANE, bounding_box, erode
from pathlung.labels import FINDINGS, LOBES, LUNGS
from pathlung.volume import Volume, centres

RESULT_COLOUR, REFERENCE_COLOUR = (230, 90, 20), (0, 200, 140)
HEIGHT_PIXELS = 340
MARGIN_MM = 45
# Lung and soft tissue both show detail.
GREY_CURVE = ([-1000, -200, 300], [0, 110, 255])
_MARKS = (("R", "L"), ("R", "L"), ("A", "P"))


@dataclass(frozen=True)
class Layer:
    """The voxels of `image` that equal `value`, as an outline or as a tint.

    With no `value`, the borders between all its labels are drawn.
    """

    name: str
    image: np.ndarray
    colour: tuple[int, int, int]
    value: int | None = 1
    tint: bool = False


def lung_layers(
    labels: np.ndarray, findings: np.ndarray, lobes: np.ndarray | None = None
) -> list[Layer]:
    """Findings as tints, under the outlines of the lungs or of their lobes."""
    tints = [Layer(each.name.lower(), findings, each.colour, each.value, True) for each in FINDINGS]
    parts = (
        []
        if lobes is None
        else [Layer(each.structure[-3:], lobes, each.colour, each.value) for each in LOBES]
    )
    return [*tints, *(Layer(each.key, labels, each.colour, each.value) for each in LUNGS), *parts]


def _thinned(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    steps = np.maximum(np.array(mask.shape) // 96, 1)
    return mask[:: steps[0], :: steps[1], :: steps[2]] > 0, steps


def focus_point(lung: np.ndarray, interest: np.ndarray | None = None) -> tuple[int, ...]:
    """The voxel that the planes pass through: the thick of `interest`, or else of the lung."""
    mask, steps = _thinned(lung)
    if interest is not None and (thick := erode(_thinned(interest)[0])).any():
        mask = thick
    z = mask.sum(axis=(1, 2)).argmax()
    y = mask[z].sum(axis=1).argmax()
    x = (mask[:, y].sum(axis=0) * mask[z].sum(axis=0)).argmax()
    return tuple(int(index) for index in np.array([z, y, x]) * steps)


def three_planes(
    volume: Volume,
    layers: Sequence[Layer],
    lung: np.ndarray,
    focus: tuple[int, ...],
    title: str = "",
) -> Image.Image:
    """Axial, coronal and sagittal, as radiologists view them: the patient's right on the left."""
    mask, steps = _thinned(lung)
    spans = [
        (
            max(e[part.start * step] - MARGIN_MM, e[0]),
            min(e[(part.stop - 1) * step] + MARGIN_MM, e[-1]),
        )
        for e, part, step in zip(volume.edges_mm, bounding_box(mask), steps, strict=True)
    ]
    pixel_mm = max(high - low for low, high in spans[:2]) / HEIGHT_PIXELS
    picks = [
        cell_at(edges, centres(np.arange(low, high + 1.01 * pixel_mm, pixel_mm)))[
            : 3 * HEIGHT_PIXELS
        ]
        for edges, (low, high) in zip(volume.edges_mm, spans, strict=True)
    ]
    picks[0] = picks[0][::-1]
    widths = [len(picks[2]), len(picks[2]), len(picks[1])]
    font = ImageFont.load_default(15)
    legend = [(title, (255, 255, 255)), *((layer.name, layer.colour) for layer in layers)]
    starts = np.cumsum([4, *(round(font.getlength(text)) + 16 * bool(text) for text, _ in legend)])
    picture = Image.new("RGB", (max(sum(widths) + 8, int(starts[-1])), HEIGHT_PIXELS + 26))
    pen = ImageDraw.Draw(picture)
    left = 0
    for axis, width in enumerate(widths):
        grid = np.ix_(*(pick for other, pick in enumerate(picks) if other != axis))
        plane = (slice(None),) * axis + (focus[axis],)
        grey = np.interp(volume.hu[plane][grid], *GREY_CURVE).astype(np.uint8)
        rgb = np.dstack([grey] * 3)
        for layer in layers:
            _paint(rgb, layer.image[plane][grid], layer)
        picture.paste(Image.fromarray(rgb), (left, (HEIGHT_PIXELS - len(rgb)) // 2))
        for mark, x in zip(_MARKS[axis], (left + 4, left + width - 15), strict=True):
            pen.text((x, 3), mark, "white", font, stroke_width=2, stroke_fill="black")
        left += width + 4
    for (text, colour), start in zip(legend, starts.tolist(), strict=False):
        pen.text((start, HEIGHT_PIXELS + 5), text, colour, font)
    return picture


def _paint(rgb: np.ndarray, values: np.ndarray, layer: Layer) -> None:
    if layer.value is None:
        edge = np.diff(values, axis=0, append=0).astype(bool) | np.diff(values, append=0).astype(
            bool
        )
        rgb[edge & (values > 0)] = layer.colour
        return
    mask = values == layer.value
    if layer.tint:
        rgb[mask] = rgb[mask] * 0.55 + np.array(layer.colour) * 0.45
    else:
        rgb[mask & ~erode(mask[None], 1, IN_PLANE)[0]] = layer.colour


def stacked(pictures: Sequence[Image.Image]) -> Image.Image:
    width = max(picture.width for picture in pictures)
    return Image.fromarray(
        np.vstack([np.asarray(each.crop((0, 0, width, each.height))) for each in pictures])
    )


def png_bytes(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
