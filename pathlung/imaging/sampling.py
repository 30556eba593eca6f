"""Values between the voxels."""

import numpy as np

from pathlung.compute.kernels import kernel
from pathlung.compute.threads import in_chunks


@kernel
def _interpolate(
    start: int, stop: int, fields: np.ndarray, points: np.ndarray, out: np.ndarray
) -> None:
    depth, height, width, channels = fields.shape
    zero, one = np.float32(0), np.float32(1)
    for point in range(start, stop):
        z = min(max(points[point, 0], zero), np.float32(depth - 1))
        y = min(max(points[point, 1], zero), np.float32(height - 1))
        x = min(max(points[point, 2], zero), np.float32(width - 1))
        z0, y0, x0 = int(z), int(y), int(x)
        z1, y1, x1 = min(z0 + 1, depth - 1), min(y0 + 1, height - 1), min(x0 + 1, width - 1)
        fz, fy, fx = z - np.float32(z0), y - np.float32(y0), x - np.float32(x0)
        for c in range(channels):
            near = (one - fx) * fields[z0, y0, x0, c] + fx * fields[z0, y0, x1, c]
            far = (one - fx) * fields[z0, y1, x0, c] + fx * fields[z0, y1, x1, c]
            below = (one - fy) * near + fy * far
            near = (one - fx) * fields[z1, y0, x0, c] + fx * fields[z1, y0, x1, c]
            far = (one - fx) * fields[z1, y1, x0, c] + fx * fields[z1, y1, x1, c]
            out[c, point] = (one - fz) * below + fz * ((one - fy) * near + fy * far)


def interpolate(fields: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Trilinear values (channel, n) of float32 fields (z, y, x, channel), clamped at the border."""
    out = np.empty((fields.shape[3], len(points)), np.float32)
    in_chunks(_interpolate, len(points), fields, np.ascontiguousarray(points, np.float32), out)
    return out


def rolled(image: np.ndarray, angle: float, shape: tuple[int, ...], fill: float) -> np.ndarray:
    """Each axial slice turned about its middle, into a float32 image of `shape`.

    What lay in the direction (cos, sin) of (y, x) comes to lie along y.
    """
    cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
    y, x = (a - np.float32((len(a.ravel()) - 1) / 2) for a in np.ogrid[: shape[1], : shape[2]])
    middle = (np.array(image.shape[1:]) + 1) / 2
    points = np.stack(
        [0 * (y + x), cos * y - sin * x + middle[0], sin * y + cos * x + middle[1]], -1
    )
    # Slices are the channels, since all turn alike.
    planes = np.pad(image.transpose(1, 2, 0), ((1, 1), (1, 1), (0, 0)), constant_values=fill)
    fields = np.ascontiguousarray(planes[None], np.float32)
    return interpolate(fields, points.reshape(-1, 3)).reshape(len(image), *shape[1:])


def rolled_shape(shape: tuple[int, ...], angle: float) -> tuple[int, ...]:
    """What holds all of an image once it is `rolled`."""
    cos, sin = abs(np.cos(angle)), abs(np.sin(angle))
    return shape[0], round(cos * shape[1] + sin * shape[2]), round(sin * shape[1] + cos * shape[2])
