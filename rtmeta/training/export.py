"""Write a network as an rtmeta model. The graph is built by hand because every node costs time on every call."""

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from rtmeta.core.errors import ModelError
from rtmeta.core.model import BLANK_CHECKSUM, CHECKSUM_KEY, Model, checksum
from rtmeta.core.spec import METADATA_KEY, ModelSpec
from rtmeta.training.network import ROOT_EXPONENT, Network

_OPSET, _IR_VERSION = 17, 8
_TOLERANCE = 1e-3


def swap_gates(weights: Tensor) -> Tensor:
    """PyTorch stacks a GRU's gates as reset, update, new; ONNX as update, reset, new."""
    reset, update, new = weights.chunk(3)
    return torch.cat([update, reset, new])


def _port(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def _graph(network: Network) -> onnx.GraphProto:
    constants: dict[str, Tensor] = {}
    nodes, source = [], "features"
    inputs, outputs = (
        [_port(source, "frames", len(network.mean))],
        [_port("logits", "frames", network.head.out_features)],
    )

    def dense(name: str, weight: Tensor, bias: Tensor) -> str:
        constants.update({f"{name}.weight": weight, f"{name}.bias": bias})
        nodes.append(helper.make_node("Gemm", [source, f"{name}.weight", f"{name}.bias"], [name], transB=1))
        return name

    weights = network.state_dict()
    if network.shape.is_rooted:
        constants["root_exponent"] = torch.tensor(ROOT_EXPONENT)
        nodes += [
            helper.make_node("Mul", [source, "root_exponent"], ["logs"]),
            helper.make_node("Exp", ["logs"], ["roots"]),
        ]
        source = "roots"
    for number in range(len(network.layers)):
        weight, bias = weights[f"layers.{number}.weight"], weights[f"layers.{number}.bias"]
        if number == 0:  # The scaling of the inputs folds into the first layer.
            weight = weight / network.spread
            bias = bias - weight @ network.mean
        nodes.append(helper.make_node("Relu", [dense(f"layers.{number}", weight, bias)], [f"hidden.{number}"]))
        source = f"hidden.{number}"
    if units := network.shape.memory:
        gru = {name: swap_gates(weights[f"gru.{name}_l0"]) for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")}
        constants |= {"gru.W": gru["weight_ih"][None], "gru.R": gru["weight_hh"][None]}
        constants |= {"gru.B": torch.cat([gru["bias_ih"], gru["bias_hh"]])[None]}
        constants |= {"call_axis": torch.tensor([1]), "extra_axes": torch.tensor([1, 2])}
        gru_inputs = ["sequence", "gru.W", "gru.R", "gru.B", "", "state"]
        nodes += [
            helper.make_node("Unsqueeze", [source, "call_axis"], ["sequence"]),
            helper.make_node("GRU", gru_inputs, ["states", "next_state"], hidden_size=units, linear_before_reset=1),
            helper.make_node("Squeeze", ["states", "extra_axes"], ["summary"]),
        ]
        inputs, outputs = [*inputs, _port("state", 1, 1, units)], [*outputs, _port("next_state", 1, 1, units)]
        source = "summary"
    dense("logits", weights["head.weight"], weights["head.bias"])
    tensors = [numpy_helper.from_array(value.numpy(), name) for name, value in constants.items()]
    return helper.make_graph(nodes, "rtmeta", inputs, outputs, tensors)


def export(network: Network, spec: ModelSpec) -> bytes:
    """The model file's bytes, checked through the engine against the network."""
    model = helper.make_model(_graph(network), opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
    helper.set_model_props(model, {METADATA_KEY: spec.to_json(), CHECKSUM_KEY: BLANK_CHECKSUM})
    unsealed: bytes = model.SerializeToString()
    onnx_bytes = unsealed.replace(BLANK_CHECKSUM.encode(), checksum(unsealed).encode(), 1)
    loaded = Model(onnx_bytes)
    probe = torch.randn(32, len(network.mean), generator=torch.Generator().manual_seed(0))
    probe = network.mean + network.spread * probe
    if network.shape.is_rooted:
        probe = probe.clamp(min=1e-3).log() / ROOT_EXPONENT
    with torch.no_grad():
        expected = network(probe[:, None])[0][:, 0].numpy()
    if not np.allclose(loaded.run(probe.numpy(), loaded.fresh_state)[0], expected, _TOLERANCE, _TOLERANCE):
        raise ModelError("the exported model does not answer as the trained network does")
    return onnx_bytes
