"""A frame model in ONNX Runtime."""

import zlib
from collections.abc import Sequence

import numpy as np
import onnxruntime

from rtmeta.core.compiled import Floats
from rtmeta.core.errors import ModelError
from rtmeta.core.features import FEATURE_SIZES
from rtmeta.core.spec import METADATA_KEY, ModelSpec

GATE_COLUMNS = 2
CHECKSUM_KEY, BLANK_CHECKSUM = "rtmeta.checksum", "crc32:--------"
_STATELESS_OUTPUTS, _STATEFUL_OUTPUTS = ["logits"], ["logits", "next_state"]


def open_session(onnx_bytes: bytes) -> onnxruntime.InferenceSession:
    """A session that runs on the caller's thread, so that it starts none of its own and never spins."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # It would keep a plan for every count of frames.
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(
            onnx_bytes, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise ModelError("not an ONNX model, or a damaged one") from error


def checksum(onnx_bytes: bytes) -> str:
    """Of a file that has `BLANK_CHECKSUM` in the checksum's place."""
    return f"crc32:{zlib.crc32(onnx_bytes):08x}"


def _read_spec(onnx_bytes: bytes, session: onnxruntime.InferenceSession) -> ModelSpec:
    try:
        metadata = session.get_modelmeta().custom_metadata_map
    except UnicodeDecodeError as error:
        raise ModelError("the model's metadata is damaged") from error
    if METADATA_KEY not in metadata:
        raise ModelError("an ONNX model, but not one of rtmeta's: its metadata is missing")
    spec = ModelSpec.from_json(metadata[METADATA_KEY])
    # A flipped bit in a weight still loads, and gives wrong answers.
    stated = metadata.get(CHECKSUM_KEY)
    if stated is not None and stated != checksum(onnx_bytes.replace(stated.encode(), BLANK_CHECKSUM.encode(), 1)):
        raise ModelError(f"damaged: its checksum is wrong (after editing a model, remove {CHECKSUM_KEY} from it)")
    return spec


class Model:
    """Maps `features` (frames by size) to `logits`: one per label, then optionally a weight and a speech gate.

    It keeps nothing between calls. A model with memory takes `state` and gives `next_state`.
    """

    def __init__(self, onnx_bytes: bytes) -> None:
        session = open_session(onnx_bytes)
        self.spec = _read_spec(onnx_bytes, session)
        self.power_diff_weights = np.array(self.spec.power_diff_weights, float)
        self._run = session.run
        try:
            shapes = {node.name: node.shape for node in session.get_inputs()}
            self.fresh_state: Floats | None = np.zeros(shapes["state"], np.float32) if "state" in shapes else None
            _, state = self.run(np.zeros((1, FEATURE_SIZES[self.spec.features]), np.float32), self.fresh_state)
            logits, _ = self.run(np.zeros((2, FEATURE_SIZES[self.spec.features]), np.float32), state)
        except Exception as error:
            raise ModelError("the model's inputs and outputs do not match its metadata") from error
        labels = len(self.spec.labels)
        is_fit = logits.dtype == np.float32 and logits.shape in ((2, labels), (2, labels + GATE_COLUMNS))
        if not is_fit or not np.isfinite(logits).all():
            raise ModelError("the model's outputs do not match its labels, or its weights are damaged")

    def run(self, features: Floats, state: Floats | None) -> tuple[Floats, Floats | None]:
        if state is None:
            return self._run(_STATELESS_OUTPUTS, {"features": features})[0], None
        logits, next_state = self._run(_STATEFUL_OUTPUTS, {"features": features, "state": state})
        return logits, next_state

    def run_in_windows(
        self, features: Floats, state: Floats | None, starts: Sequence[int]
    ) -> tuple[Floats, Floats | None]:
        """As `run`, but the memory is cleared before each of the rows `starts`, and there may be no frames."""
        if not len(features):
            return np.empty((0, len(self.spec.labels)), np.float32), state
        if state is None or not starts:
            return self.run(features, state)
        parts = [self.run(features[: starts[0]], state)[0]] if starts[0] else []
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            logits, state = self.run(features[start:end], self.fresh_state)
            parts.append(logits)
        return np.concatenate(parts) if len(parts) > 1 else logits, state
