"""Give a model one more head. Its own graph is not touched, so its other heads answer exactly as they did."""

from dataclasses import replace

import numpy as np
import onnx
import torch
from torch import Tensor

from rtmeta.core.errors import ModelError
from rtmeta.core.features import Features
from rtmeta.core.model import Model
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.runner import Runner
from rtmeta.core.sampling import Marks
from rtmeta.core.spec import Head
from rtmeta.data.simulator import Call
from rtmeta.training.export import SUMMARY, Graph, add_perceptrons, seal
from rtmeta.training.network import Perceptrons

_HIDDEN_UNITS = 96
_SURE_LOGIT = 5.0


class Adapter(Perceptrons):
    """A correction to the logits that the new head starts from. Its inputs end with those, then the logit of speech."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, [(_HIDDEN_UNITS, size)])
        self.size = size
        for parameter in self.output.parameters():
            torch.nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        return features[..., -self.size - 1 :] + torch.nn.functional.pad(super().forward(features), (0, 1))


class Extension:
    """A head of `labels` on the `base` model. A label that the head `old` has too starts from its logit."""

    def __init__(self, base: Model, old: Head, labels: tuple[str, ...]) -> None:
        self._base, self._old, self._labels = base, old, labels
        self._columns = base.no_logits.shape[1]
        graph, logits, inputs, _ = self._open()
        graph.add("Concat", logits, inputs, axis=1, name="logits")
        self.inputs = self._width(graph)
        reading = Head("inputs", "embedding", self._columns, self.inputs)
        self._reader = Model(seal(graph.proto, replace(base.spec, heads=(old, reading))))

    def _width(self, graph: Graph) -> int:
        inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string(seal(graph.proto, self._base.spec)))
        return int(inferred.graph.output[-1].type.tensor_type.shape.dim[1].dim_value - self._columns)

    def _open(self) -> tuple[Graph, str, str, str]:
        """The base's graph with no `logits` yet, and the names of the old ones, the adapter's inputs and its start."""
        proto, old, size = onnx.load_from_string(self._base.onnx_bytes).graph, self._old, len(self._labels) + 1
        graph, makers = Graph(proto), {node.output[0]: node for node in proto.node}
        if SUMMARY not in makers and makers["logits"].op_type != "Gemm":
            raise ModelError("only a model that rtmeta trained can be trained further")
        if SUMMARY not in makers:  # Format 1 gave it no name.
            graph.add("Identity", makers["logits"].input[0], name=SUMMARY)
        logits = makers["logits"].output[0] = f"logits.{len(proto.node)}"
        proto.output.remove(next(port for port in proto.output if port.name == "logits"))
        proto.output.append(onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["rows", None]))
        # The labels' logits, the weight's and that of speech, each either a column of the base or a constant.
        keeps_weight = old.is_weighted and self._labels == old.labels
        wanted = [old.column + old.labels.index(label) if label in old.labels else -1 for label in self._labels]
        wanted += [old.columns.stop - 1 if keeps_weight else -1, self._base.spec.speech_column]
        choice = np.equal.outer(np.arange(self._columns), wanted).astype(np.float32)
        constant = np.where(np.array(wanted) < 0, [0] * (size - 1) + [_SURE_LOGIT] * 2, 0).astype(np.float32)
        constant[size - 1] *= self._labels == old.labels
        seen = [graph.add("Cast", name, to=onnx.TensorProto.FLOAT) for name in ("features", SUMMARY)]
        start = graph.add("Gemm", logits, choice, constant)
        return graph, logits, graph.add("Concat", *seen, start, axis=1), start

    def describe(self, call: Call) -> tuple[Features, Marks]:
        """The adapter's inputs for each kept row."""
        frames = Runner(self._reader, self._old, self._base.spec.sampling, RATE_HZ).process(call.samples)
        return frames.logits[:, self._columns :], frames.marks

    def attach(self, adapter: Adapter, head: Head) -> Model:
        """The head comes first, and replaces any of its name."""
        graph, logits, inputs, start = self._open()
        start = graph.add("Slice", start, np.array([0]), np.array([-1]), np.array([1]))
        own = graph.add("Add", start, add_perceptrons(graph, adapter, inputs))
        graph.add("Concat", logits, own, axis=1, name="logits")
        spec = self._base.spec
        others = (each for each in spec.heads if (each.name, each.kind) != (head.name, head.kind))
        heads = (replace(head, column=self._columns), *others)
        return Model(seal(graph.proto, replace(spec, heads=heads, extends=(*spec.extends, self._base.digest))))
