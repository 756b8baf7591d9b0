"""Write a network as an rtmeta model. The graph is built by hand because every node costs time on every call."""

from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from rtmeta.core.errors import ModelError
from rtmeta.core.model import BLANK_CHECKSUM, CHECKSUM_KEY, Model, checksum
from rtmeta.core.spec import METADATA_KEY, ModelSpec
from rtmeta.training.network import Network, Perceptrons, Trunk

SUMMARY = "summary"
"""The name, in a graph, of what its last layer reads."""
_OPSET, _IR_VERSION = 17, 8
_WEIGHT_STEPS = 63  # With all eight bits, processors without VNNI would overflow.
_CLIPPED_SHARE = 1e-4


class Graph:
    """Adds to an ONNX graph. A node is known by the name of its output."""

    def __init__(self, proto: onnx.GraphProto) -> None:
        self.proto = proto

    def _name(self, value: str | Tensor | NDArray[Any]) -> str:
        if isinstance(value, str):
            return value
        name = f"constant.{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def add(self, operator: str, *inputs: str | Tensor | NDArray[Any], name: str = "", **attributes: Any) -> str:
        name = name or f"node.{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(operator, list(map(self._name, inputs)), [name], **attributes))
        return name

    def port(self, name: str, kind: int, *shape: int | str) -> None:
        ports = self.proto.output if name == "logits" or name.startswith("next_") else self.proto.input
        ports.append(helper.make_tensor_value_info(name, kind, shape))


def _unscaled(network: Network, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """A first layer that takes its inputs as they come."""
    weight = weight / network.spread
    return weight, bias - weight @ network.mean


@torch.no_grad()
def add_perceptrons(graph: Graph, network: Perceptrons, source: str, *, name: str = "", hidden_name: str = "") -> str:
    """They run as one, whose last layer is zero between one's units and another's logits."""
    weights = network.state_dict()

    def parts(layer: str, kind: str) -> list[Tensor]:
        return [weights[f"{layer}.{number}.{kind}"] for number in range(len(network.hidden))]

    first = _unscaled(network, torch.cat(parts("hidden", "weight")), torch.cat(parts("hidden", "bias")))
    hidden = graph.add("Relu", graph.add("Gemm", source, *first, transB=1), name=hidden_name)
    last = torch.block_diag(*parts("output", "weight")), torch.cat(parts("output", "bias"))  # type: ignore[no-untyped-call]
    return graph.add("Gemm", hidden, *last, transB=1, name=name)


def _quantised(weight: Tensor, bias: Tensor, inputs: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Whole weights and biases, and each output's scale.

    Given rows of typical `inputs`, each rounding error is made up for by the weights not yet rounded, as far as their
    inputs predict this one's, and what is left by the bias.
    """
    scale = torch.maximum(weight.abs().amax(1) / _WEIGHT_STEPS, bias.abs() / 2**29).clamp(min=1e-8)
    exact, bias = weight / scale[:, None], bias / scale
    whole = exact.clone()
    if inputs is not None:
        covariance = inputs.T.double().cov()
        covariance += (0.01 * covariance.diag().mean() + 1e-6) * torch.eye(len(covariance))
        spread = torch.linalg.cholesky(covariance.inverse(), upper=True).float()
        for column, row in enumerate(spread):
            error = whole[:, column] - whole[:, column].round().clamp(-_WEIGHT_STEPS, _WEIGHT_STEPS)
            whole -= error[:, None] * (row / row[column])
        bias = bias + (exact - whole) @ inputs.mean(0)
    return whole.round().to(torch.int8), bias.round().to(torch.int32), scale


@torch.no_grad()
def add_trunk(graph: Graph, network: Trunk, probe: Tensor) -> None:
    """In bytes throughout, which is several times faster, and exact however the rows are cut into calls.

    A channel's byte `b` stands for `low + step * b`. Saturation at 0 does the work of each ReLU.
    """
    one, zero, axis = np.ones((), np.float32), np.zeros((), np.uint8), np.array([1])
    source = graph.add("Unsqueeze", "features", np.array([0]))
    low, step, inputs = torch.zeros(1), torch.ones(1), probe.flatten(0, 1)
    layers: list[Any] = [
        *network.dense,
        *(x for pair in zip(network.filters, network.mixers, strict=True) for x in pair),
    ]
    for number, (layer, seen) in enumerate(zip(layers, network.activations(probe), strict=True)):
        bounds = np.quantile(seen.flatten(0, 1).numpy(), (_CLIPPED_SHARE, 1 - _CLIPPED_SHARE), axis=0)
        out_low, out_high = torch.from_numpy(bounds).float()
        channels, taps = layer.weight.shape
        if is_dense := isinstance(layer, torch.nn.Linear):
            weight, bias = _unscaled(network, layer.weight, layer.bias) if number == 0 else (layer.weight, layer.bias)
            weight, bias, out_low = weight * step, bias + (weight * low).sum(1), torch.zeros(channels)
        else:
            weight, bias, state = layer.weight * step[:, None], torch.zeros(channels), f"state{number}"
            source = graph.add("Concat", state, source, axis=1)
            graph.add("Slice", source, np.array([1 - taps]), np.array([2**31]), axis, name=f"next_{state}")
            for port in state, f"next_{state}":
                graph.port(port, TensorProto.UINT8, 1, taps - 1, channels)
        low, step = out_low, (out_high - out_low).clamp(min=0.1 * float((out_high - out_low).median())) / 255
        weight, bias, scale = _quantised(weight / step[:, None], (bias - low) / step, inputs if is_dense else None)
        inputs = (seen.flatten(0, 1) - low) / step
        # ONNX Runtime convolves with the channels last, and so cancels every one of these transpositions.
        source = graph.add("Transpose", source, perm=(0, 2, 1))
        kernel, group = (weight[:, :, None], 1) if is_dense else (weight[:, None], channels)
        weight_zero = np.zeros((), np.int8)
        source = graph.add("QLinearConv", source, one, zero, kernel, scale, weight_zero, one, zero, bias, group=group)
        source = graph.add("Transpose", source, perm=(0, 2, 1))
    weight, bias, scale = _quantised(network.output.weight * step, network.output.bias, inputs)
    sums = graph.add("MatMulInteger", graph.add("Squeeze", source, np.array([0]), name=SUMMARY), weight.T.contiguous())
    graph.add(
        "Add", graph.add("Mul", graph.add("Cast", sums, to=TensorProto.FLOAT), scale), bias * scale, name="logits"
    )


def model_of(graph: onnx.GraphProto, metadata: dict[str, str]) -> onnx.ModelProto:
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
    helper.set_model_props(model, metadata)
    return model


def seal(graph: onnx.GraphProto, spec: ModelSpec) -> bytes:
    """A model file's bytes."""
    model = model_of(graph, {METADATA_KEY: spec.to_json(), CHECKSUM_KEY: BLANK_CHECKSUM})
    unsealed: bytes = model.SerializeToString()
    return unsealed.replace(BLANK_CHECKSUM.encode(), checksum(unsealed).encode(), 1)


def with_spec(model: Model, spec: ModelSpec) -> Model:
    return Model(seal(onnx.load_from_string(model.onnx_bytes).graph, spec))


def export(network: Trunk | Perceptrons, spec: ModelSpec, probe: Tensor) -> Model:
    """`probe` is calls by rows of typical features, which set a trunk's ranges and check the file."""
    graph, is_trunk = Graph(helper.make_graph([], "rtmeta", [], [])), isinstance(network, Trunk)
    graph.port("features", TensorProto.UINT8 if is_trunk else TensorProto.FLOAT, "rows", len(network.mean))
    graph.port("logits", TensorProto.FLOAT, "rows", max(head.columns.stop for head in spec.heads))
    if isinstance(network, Trunk):
        add_trunk(graph, network, probe)
    else:
        add_perceptrons(graph, network, "features", name="logits", hidden_name=SUMMARY)
    model = Model(seal(graph.proto, spec))
    with torch.no_grad():
        expected = network(probe[:8]).numpy()
    rows = probe[:8].numpy().astype(np.uint8 if is_trunk else np.float32)
    found = np.stack([model.run(call, model.fresh_state)[0] for call in rows])
    if not np.std(found - expected) <= (0.1 if is_trunk else 1e-3) * expected.std():
        raise ModelError("the exported model does not answer as the trained network does")
    return model
