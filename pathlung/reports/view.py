"""What the report's viewer loads for one case: a script, since a page on disk may fetch nothing."""

import base64
import io
import json
import math

import numpy as np
from isal import igzip
from PIL import Image

from pathlung.imaging.filters import resample
from pathlung.imaging.grid import cell_at, edges_round
from pathlung.labels import FINDINGS, LOBES, LUNGS
from pathlung.pipeline import Stages
from pathlung.volume import Edges, Volume, centres

# With these, a case takes about 1 MB.
MOST_VOXELS, JPEG_QUALITY = 3.6e6, 72
MARGIN_MM = 22
# One byte holds both the lung window and, more finely, that of soft tissue.
CURVE_HU, CURVE_GREY = (-1024, -200, 320), (0, 115, 255)


def _mosaic(grey: np.ndarray, columns: int) -> bytes:
    depth, height, width = grey.shape
    tiles = np.pad(grey, ((0, -depth % columns), (0, 0), (0, 0))).reshape(
        -1, columns, height, width
    )
    buffer = io.BytesIO()
    Image.fromarray(tiles.swapaxes(1, 2).reshape(-1, columns * width)).save(
        buffer, "JPEG", quality=JPEG_QUALITY
    )
    return buffer.getvalue()


def view_script(
    volume: Volume,
    labels: np.ndarray,
    findings: np.ndarray,
    lobes: np.ndarray | None,
    stages: Stages,
) -> bytes:
    """A voxel's overlays are one number: side, finding, lobe and doubt, as digits in that order."""
    extent = [e[-1] - e[0] for e in edges_round(volume, labels, (1, 1, 1), MARGIN_MM)]
    step = (math.prod(extent) / MOST_VOXELS) ** (1 / 3)
    # Thick slices leave room for finer pixels.
    along = max(step, volume.spacing_mm[0])
    spacing = (along, *(max(math.sqrt(step**3 / along), own) for own in volume.spacing_mm[1:]))
    edges = edges_round(volume, labels, spacing, MARGIN_MM)

    def at_centres(image: np.ndarray, source: Edges) -> np.ndarray:
        z, y, x = (cell_at(own, centres(e)) for own, e in zip(source, edges, strict=True))
        return image[z][:, y][:, :, x]

    chest, doubt = stages.chest, stages.doubt
    overlays = at_centres(doubt.tissue.view(np.uint8), chest.edges_mm)
    for image, kinds in ((lobes, LOBES), (findings, FINDINGS), (labels, LUNGS)):
        overlays = overlays * np.uint8(len(kinds) + 1) + (
            0 if image is None else at_centres(image, volume.edges_mm)
        )
    table = (
        np.interp(np.arange(CURVE_HU[0], CURVE_HU[-1] + 1), CURVE_HU, CURVE_GREY)
        .round()
        .astype(np.uint8)
    )
    hu = resample(volume.hu, volume.edges_mm, edges)
    grey, columns = (
        table.take((hu - CURVE_HU[0]).astype(np.int16), mode="clip"),
        math.isqrt(len(hu)),
    )
    view = {
        "shape": hu.shape,
        "spacing": spacing,
        "columns": columns,
        "curve": (CURVE_HU, CURVE_GREY),
        "start": [
            int(cell_at(e, centres(own)[at]))
            for e, own, at in zip(edges, chest.edges_mm, doubt.worst, strict=True)
        ],
        "ct": base64.b64encode(_mosaic(grey, columns)).decode(),
        "overlays": base64.b64encode(igzip.compress(overlays.tobytes(), 2, mtime=0)).decode(),
    }
    return f"pathlungView({json.dumps(view)});\n".encode()
