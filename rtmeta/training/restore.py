"""Read a model file back into a network, to go on training it. The reverse of `export`."""

from collections.abc import Sequence

import onnx
import torch
from onnx import numpy_helper

from rtmeta.core.errors import ModelError
from rtmeta.core.model import Model
from rtmeta.training.examples import Examples
from rtmeta.training.export import export, swap_gates
from rtmeta.training.fit import standardise
from rtmeta.training.network import Network, Shape


def restore(onnx_bytes: bytes) -> Network:
    """The sizes and the count of layers are the file's own. Its inputs' scaling stays folded into the first layer."""
    model, graph = Model(onnx_bytes), onnx.load_from_string(onnx_bytes).graph
    spec = model.spec
    stored = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    try:
        weights = {name: value for name, value in stored.items() if name.startswith("layers.")}
        hidden = tuple(len(weights[f"layers.{number}.bias"]) for number in range(len(weights) // 2))
        weights |= {"head.weight": stored["logits.weight"], "head.bias": stored["logits.bias"]}
        memory = stored["gru.R"].shape[-1] if "gru.R" in stored else 0
        if memory:
            parts = (stored["gru.W"][0], stored["gru.R"][0], *stored["gru.B"][0].chunk(2))
            names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            weights |= {f"gru.{name}_l0": swap_gates(part) for name, part in zip(names, parts, strict=True)}
        labels = len(spec.labels)
        is_gated, is_rooted = len(weights["head.bias"]) > labels, "root_exponent" in stored
        network = Network(Shape(spec.features, hidden, memory, is_gated, is_rooted), labels)
        network.load_state_dict(network.state_dict() | weights)
        # Whatever else the graph holds would be lost, silently.
        if onnx.load_from_string(export(network, spec)).graph.node != graph.node:
            raise KeyError("nodes")
    except (KeyError, IndexError, RuntimeError, ValueError) as error:
        raise ModelError("only a model that rtmeta trained can be trained further") from error
    return network


def unfold_scaling(network: Network, examples: Examples) -> None:
    """Standardise a restored network's inputs without changing its answers: raw inputs would make steps erratic."""
    standardise(network, examples)
    weight, bias = (network.state_dict()[f"layers.0.{name}"] for name in ("weight", "bias"))
    bias += weight @ network.mean
    weight *= network.spread


def relabel(network: Network, old: Sequence[str], new: Sequence[str]) -> Network:
    """The same body and gates under other labels. A label that both have keeps its output."""
    result = Network(network.shape, len(new))
    weights, fresh = network.state_dict(), result.state_dict()
    for name in ("head.weight", "head.bias"):
        kept = [weights[name][old.index(label)] if label in old else fresh[name][n] for n, label in enumerate(new)]
        weights[name] = torch.cat([torch.stack(kept), weights[name][len(old) :]])
    result.load_state_dict(weights)
    return result
