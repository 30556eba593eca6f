"""A trained network as the bytes of a model file."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from pathlung.training.unet.run import Trained
from pathlung.unet import model
from pathlung.unet.recipe import MULTIPLE


class _Probability(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Tensor:
        scores = self.network(inputs)
        # The softmax of two classes.
        return torch.sigmoid(scores[:, 1] - scores[:, 0])


def export(trained: Trained) -> bytes:
    buffer = io.BytesIO()
    example = torch.zeros(1, 2, 2 * MULTIPLE, 3 * MULTIPLE)
    axes = {model.INPUT: {0: "n", 2: "y", 3: "x"}, model.OUTPUT: {0: "n", 1: "y", 2: "x"}}
    # The newer exporter writes the paths of this source into the model.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            _Probability(trained.network).eval(), (example,), buffer,  # type: ignore[arg-type]
            input_names=[model.INPUT], output_names=[model.OUTPUT], dynamic_axes=axes,
            opset_version=17, dynamo=False,
        )  # fmt: skip
    graph = onnx.load_from_string(buffer.getvalue())
    header = model.header(model.UNetSettings(recipe=trained.recipe), trained.first_mask)
    blank = "0" * model.CHECKSUM_LENGTH
    onnx.helper.set_model_props(graph, {model.HEADER_KEY: header, model.CHECKSUM_KEY: blank})
    return model.sealed(graph.SerializeToString())
