"""A frame model in ONNX Runtime."""

import hashlib
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats
from rtmeta.core.errors import ModelError
from rtmeta.core.features import FEATURE_KINDS, Features
from rtmeta.core.spec import METADATA_KEY, ModelSpec

CHECKSUM_KEY, BLANK_CHECKSUM = "rtmeta.checksum", "crc32:--------"
State = Sequence[NDArray[Any]]
_PORT_TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}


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


def _read_metadata(onnx_bytes: bytes, session: onnxruntime.InferenceSession) -> str:
    try:
        metadata: dict[str, str] = session.get_modelmeta().custom_metadata_map
    except UnicodeDecodeError as error:
        raise ModelError("the model's metadata is damaged") from error
    if METADATA_KEY not in metadata:
        raise ModelError("an ONNX model, but not one of rtmeta's: its metadata is missing")
    # A flipped bit in a weight still loads, and gives wrong answers.
    stated = metadata.get(CHECKSUM_KEY)
    if stated is not None and stated != checksum(onnx_bytes.replace(stated.encode(), BLANK_CHECKSUM.encode(), 1)):
        raise ModelError(f"damaged: its checksum is wrong (after editing a model, remove {CHECKSUM_KEY} from it)")
    return metadata[METADATA_KEY]


class Model:
    """Maps `features` to `logits`, a row for a row. The spec's heads say what the columns mean.

    It keeps nothing between calls. Each further input is memory, and comes back with `next_` before its name.
    """

    def __init__(self, onnx_bytes: bytes) -> None:
        session = open_session(onnx_bytes)
        metadata = _read_metadata(onnx_bytes, session)
        size, dtype, _ = FEATURE_KINDS[ModelSpec.from_json(metadata).features]
        self.onnx_bytes, self._run = onnx_bytes, session.run
        try:
            ports = [port for port in session.get_inputs() if port.name != "features"]
            self._inputs = ["features", *(port.name for port in ports)]
            self._outputs = ["logits", *(f"next_{port.name}" for port in ports)]
            self.fresh_state: State = [np.zeros(port.shape, _PORT_TYPES[port.type]) for port in ports]
            _, state = self.run(np.zeros((1, size), dtype), self.fresh_state)
            logits, _ = self.run(np.zeros((2, size), dtype), state)
        except Exception as error:
            raise ModelError("the model's inputs and outputs do not match its metadata") from error
        self.spec = ModelSpec.from_json(metadata, logits.shape[-1] if logits.ndim else None)
        columns = max(head.columns.stop for head in self.spec.heads)
        if logits.dtype != np.float32 or logits.shape != (2, columns) or not np.isfinite(logits).all():
            raise ModelError("the model's outputs do not match its labels, or its weights are damaged")
        self.no_logits = logits[:0]

    def __reduce__(self) -> tuple[type[Model], tuple[bytes]]:
        return Model, (self.onnx_bytes,)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.onnx_bytes).hexdigest()[:32]

    def run(self, features: Features, state: State) -> tuple[Floats, State]:
        try:
            logits, *next_state = self._run(self._outputs, dict(zip(self._inputs, (features, *state), strict=True)))
        except Exception as error:
            raise ModelError(f"the model's graph fails on {len(features)} rows of features") from error
        return logits, next_state

    def run_in_windows(self, features: Features, state: State, starts: Sequence[int]) -> tuple[Floats, State]:
        """As `run`, but the memory is cleared before each of the rows `starts`."""
        if not starts:
            return self.run(features, state)
        parts = [self.run(features[: starts[0]], state)[0]] if starts[0] else []
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            logits, state = self.run(features[start:end], self.fresh_state)
            parts.append(logits)
        return np.concatenate(parts), state
