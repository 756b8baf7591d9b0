"""The layer that both triage networks are made of, in PyTorch and in their ONNX files."""

import json

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from rtmeta.speakers.networks import FORMAT_VERSION, METADATA_KEY
from rtmeta.training.export import Graph, model_of

BYTE_SCALE = 127


class Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, context: int = 0) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)
        self.context = nn.Linear(context, outputs, bias=False) if context else None

    def forward(self, rows: Tensor, context: Tensor | None = None) -> Tensor:
        mixed = self.linear(rows) if self.context is None else self.linear(rows) + self.context(context)[:, None]
        return self.norm(mixed.flatten(0, 1)).view_as(mixed).relu_()


def folded(norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    """A batch norm as a column of scales for the weights before it, and a bias."""
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return scale[:, None], norm.bias - scale * norm.running_mean


def graph_on(**inputs: tuple[int | str, ...]) -> Graph:
    graph = Graph(helper.make_graph([], "rtmeta", [], []))
    for name, shape in inputs.items():
        graph.port(name, TensorProto.FLOAT, *shape)
    return graph


def add_dense(graph: Graph, source: str, weight: Tensor, bias: Tensor | str) -> str:
    return graph.add("Add", graph.add("MatMul", source, weight.T), bias)


@torch.no_grad()
def add_layer(graph: Graph, source: str, layer: Layer) -> str:
    scale, bias = folded(layer.norm)
    return graph.add("Relu", add_dense(graph, source, layer.linear.weight * scale, bias))


def finished(graph: Graph, kind: str, output: str, size: int) -> onnx.ModelProto:
    graph.proto.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, (1, size)))
    return model_of(graph.proto, {METADATA_KEY: json.dumps({"kind": kind, "version": FORMAT_VERSION})})
