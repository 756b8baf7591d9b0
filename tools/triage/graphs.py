"""Build the triage networks' ONNX graphs by hand, because every node costs time on every file."""

import json

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from rtmeta.speakers.networks import FORMAT_VERSION, METADATA_KEY


class Graph:
    def __init__(self, **inputs: tuple[int | str, ...]) -> None:
        self._inputs, self._nodes, self._constants = inputs, [], []

    def __call__(self, operator: str, *inputs: str | np.ndarray | torch.Tensor, name: str = "", **attributes) -> str:
        """Add a node, and return the name of its first output. Arrays become constants."""
        name = name or f"{operator}{len(self._nodes)}"
        outputs = [name, f"{name}.indices"] if operator == "TopK" else [name]
        self._nodes.append(helper.make_node(operator, list(map(self._named, inputs)), outputs, name, **attributes))
        return name

    def _named(self, value: str | np.ndarray | torch.Tensor) -> str:
        if isinstance(value, str):
            return value
        array = value.detach().numpy() if isinstance(value, torch.Tensor) else value
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(array), f"w{len(self._constants)}"))
        return self._constants[-1].name

    def dense(self, source: str, weight: torch.Tensor, bias: torch.Tensor | str, name: str = "") -> str:
        return self("Add", self("MatMul", source, weight.T), bias, name=name)

    def model(self, kind: str, **outputs: tuple[int, ...]) -> onnx.ModelProto:
        ports = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in side.items()]
            for side in (self._inputs, outputs)
        ]
        graph = helper.make_graph(self._nodes, kind, *ports, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, {METADATA_KEY: json.dumps({"kind": kind, "version": FORMAT_VERSION})})
        return model


def folded(norm: torch.nn.BatchNorm1d) -> tuple[torch.Tensor, torch.Tensor]:
    """A batch norm as a column of scales for the weights before it, and a bias."""
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return scale[:, None], norm.bias - scale * norm.running_mean
