"""A trained network as the bytes of an ONNX file."""

import io
import json
import warnings
from copy import deepcopy
from dataclasses import asdict
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from pathlung.compute import networks, onnx_file
from pathlung.training.networks.volume_net import VolumeNet


def to_onnx(
    module: nn.Module, example: Tensor, axes: dict[str, dict[int, str]], header: dict[str, Any],
    *, half: bool = False,
) -> bytes:  # fmt: skip
    """`axes` names the input and the output, with their free axes. `half` halves the file."""
    buffer, (inputs, outputs) = io.BytesIO(), axes
    # The newer exporter writes the paths of this source into the model.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(), (example,), buffer,  # type: ignore[arg-type]
            input_names=[inputs], output_names=[outputs], dynamic_axes=axes,
            opset_version=17, dynamo=False,
        )  # fmt: skip
    model = onnx.load_from_string(buffer.getvalue())
    for weights in model.graph.initializer if half else ():
        if (values := onnx.numpy_helper.to_array(weights)).size > 1000:
            name = weights.name
            weights.CopyFrom(onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}_16"))
            cast = onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    blank = "0" * onnx_file.CHECKSUM_LENGTH
    properties = {onnx_file.HEADER_KEY: json.dumps(header), onnx_file.CHECKSUM_KEY: blank}
    onnx.helper.set_model_props(model, properties)
    return onnx_file.sealed(model.SerializeToString())


class _BySlices(nn.Module):
    """A 3D convolution on (z, channel, y, x), as 2D ones, which onnxruntime runs far faster."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.rectified = isinstance(layer, nn.Sequential)
        whole: Any = layer
        if isinstance(layer, nn.Sequential):
            whole = nn.utils.fuse_conv_bn_eval(layer[0], layer[1])  # type: ignore[type-var, arg-type]
        self.size, self.bias = whole.kernel_size[0], whole.bias
        self.planes = nn.ParameterList(plane.clone() for plane in whole.weight.unbind(2))

    def forward(self, image: Tensor) -> Tensor:
        stride, padding = (2, 0) if self.size == 2 else (1, self.size // 2)
        if self.size == 3:
            padded = functional.pad(image, (0,) * 6 + (1, 1))
            shifted = [padded[:-2], image, padded[2:]]
        else:
            shifted = [image[0::2], image[1::2]] if self.size == 2 else [image]
        total = functional.conv2d(shifted[0], self.planes[0], self.bias, stride, padding)
        for part, weights in zip(shifted[1:], self.planes[1:], strict=True):
            total = functional.conv2d(part, weights, None, stride, padding) + total
        return total.relu() if self.rectified else total


def export_volume_net(network: VolumeNet) -> bytes:
    flat: Any = deepcopy(network).cpu().eval()
    flat.down = nn.ModuleList(nn.Sequential(*map(_BySlices, level)) for level in flat.down)
    flat.narrow, flat.up = (nn.ModuleList(map(_BySlices, each)) for each in (flat.narrow, flat.up))
    flat.scores = _BySlices(flat.scores)
    flat.doubled = lambda image: functional.interpolate(
        image.index_select(0, torch.arange(2 * image.shape[0]) // 2), scale_factor=2
    )
    layout, multiple = network.layout, 2 ** (len(network.down) - 1)
    example = torch.zeros(
        multiple, int(np.prod(layout.block)) * len(layout.windows), multiple, multiple
    )
    free = {0: "z", 2: "y", 3: "x"}
    header = {
        "format_version": networks.FORMAT_VERSION,
        "layout": asdict(layout),
        "multiple": multiple,
    }
    return to_onnx(flat, example, {networks.INPUT: free, networks.OUTPUT: free}, header, half=True)
