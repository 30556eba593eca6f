"""Run a 3D network from its ONNX file.

Blocks of voxels enter and leave as channels, so the network works on a coarser grid than the
image and still answers for every voxel. Slices are its batch axis.
"""

from dataclasses import dataclass

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.onnx_file import header_of, open_session
from pathlung.compute.threads import in_chunks, thread_count
from pathlung.errors import check_format

FORMAT_VERSION = 1
INPUT, OUTPUT = "blocks", "scores"
# More slices than this run in slabs, with a margin that is thrown away, to bound the memory.
MOST_VOXELS, MARGIN_SLICES = 2**23, 32


@dataclass(frozen=True)
class Layout:
    """What a network reads and says, in blocks of `block` voxels (z, y, x).

    Each of `windows` is an image's number and the range of it that is scaled to -1..1.
    """

    block: tuple[int, ...]
    windows: tuple[tuple[int, float, float], ...]
    outputs: tuple[str, ...]


@kernel
def _fold(
    start: int, stop: int, image: np.ndarray, block: tuple[int, int, int],
    before: tuple[int, int, int], fill: np.float32, middle: np.float32, scale: np.float32,
    first: int, out: np.ndarray,
) -> None:  # fmt: skip
    depth, height, width = image.shape
    one = np.float32(1)
    for z in range(start, stop):
        for part in range(block[0] * block[1] * block[2]):
            dz, dy, dx = part // (block[1] * block[2]), part // block[2] % block[1], part % block[2]
            plane = image[min(max(z * block[0] + dz - before[0], 0), depth - 1)]
            for y in range(out.shape[2]):
                row, target = y * block[1] + dy - before[1], out[z, first + part, y]
                for x in range(out.shape[3]):
                    column = x * block[2] + dx - before[2]
                    value = (
                        plane[row, column] if 0 <= row < height and 0 <= column < width else fill
                    )
                    target[x] = min(max((value - middle) * scale, -one), one)


@kernel
def _unfold(
    start: int, stop: int, scores: np.ndarray, block: tuple[int, int, int],
    before: tuple[int, int, int], output: int, outputs: int, out: np.ndarray,
) -> None:  # fmt: skip
    for z in range(start, stop):
        level, dz = divmod(z + before[0], block[0])
        for y in range(out.shape[1]):
            row, dy = divmod(y + before[1], block[1])
            for x in range(min(block[2], out.shape[2])):
                column, dx = divmod(x + before[2], block[2])
                source = scores[
                    level, ((dz * block[1] + dy) * block[2] + dx) * outputs + output, row
                ]
                for at in range(x, out.shape[2], block[2]):
                    out[z, y, np.uint64(at)] = source[np.uint64(column)]
                    column += 1


def sigmoid(scores: np.ndarray) -> np.ndarray:
    probability = np.tanh(scores * np.float32(0.5))
    probability += 1
    probability *= np.float32(0.5)
    return probability


@dataclass(frozen=True)
class Network:
    content: bytes

    def scores(self, images: list[np.ndarray], fills: list[float]) -> dict[str, np.ndarray]:
        """Log odds by output, shaped like the images.

        Beyond an image its end slices repeat, and its entry of `fills` lies round them.
        """
        header = header_of(self.content)
        check_format("network", header["format_version"], FORMAT_VERSION)
        layout = Layout(**header["layout"])
        block, shape = tuple(layout.block), images[0].shape
        unit, size = np.multiply(block, header["multiple"]), int(np.prod(block))
        images = [np.ascontiguousarray(image, np.float32) for image in images]
        found = {name: np.empty(shape, np.float32) for name in layout.outputs}
        step = max(MOST_VOXELS // (shape[1] * shape[2]), 2 * MARGIN_SLICES)
        for first in range(0, shape[0], step):
            last = min(first + step, shape[0])
            low, high = max(first - MARGIN_SLICES, 0), min(last + MARGIN_SLICES, shape[0])
            extent = np.array((high - low, *shape[1:]))
            padded = np.maximum(-(-extent // unit), 2) * unit
            before, (z, y, x) = (padded - extent) // 2, padded // block
            blocks = np.empty((z, size * len(layout.windows), y, x), np.float32)
            for number, (image, least, most) in enumerate(layout.windows):
                window = map(np.float32, (fills[image], (most + least) / 2, 2 / (most - least)))
                in_chunks(
                    _fold,
                    z,
                    images[image][low:high],
                    block,
                    tuple(before),
                    *window,
                    number * size,
                    blocks,
                )
            sizes = {"z": int(z), "y": int(y), "x": int(x)}
            scores = open_session(self.content, thread_count(), sizes).run(
                [OUTPUT], {INPUT: blocks}
            )[0]
            before[0] += first - low
            for number, out in enumerate(found.values()):
                in_chunks(
                    _unfold,
                    last - first,
                    scores,
                    block,
                    tuple(before),
                    number,
                    len(found),
                    out[first:last],
                )
        return found
