"""A frame model in ONNX Runtime."""

import hashlib
import zlib
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats
from rtmeta.core.errors import ModelError
from rtmeta.core.features import FEATURE_KINDS, FeatureKind, Features
from rtmeta.core.spec import METADATA_KEY, ModelSpec

CHECKSUM_KEY, BLANK_CHECKSUM = "rtmeta.checksum", "crc32:--------"
State = bytes
"""All of a model's memory, port after port."""
_MAX_ROWS = 512  # a run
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


class _Ports:
    """Arrays that ONNX Runtime reads and writes in place, for one run at a time.

    On a live call's few rows, handing it new arrays would be a third of the cost.
    """

    def __init__(self, session: onnxruntime.InferenceSession, kind: FeatureKind, columns: int) -> None:
        self._session = session
        self._features: Features = np.empty((_MAX_ROWS, kind.size), kind.dtype)
        self._logits = np.empty((_MAX_ROWS, columns), np.float32)
        self._memory, self._next_memory = (np.zeros((), _memory_type(session)) for _ in range(2))
        self._state, self._next_state = (_bytes_of(each) for each in (self._memory, self._next_memory))
        self._bound: dict[int, tuple[onnxruntime.IOBinding, memoryview, Floats]] = {}

    def _bind(self, rows: int) -> tuple[onnxruntime.IOBinding, memoryview, Floats]:
        binding, features, logits = self._session.io_binding(), self._features[:rows], self._logits[:rows]
        ports = [(binding.bind_input, "features", features), (binding.bind_output, "logits", logits)]
        for name in self._memory.dtype.names or ():
            ports.append((binding.bind_input, name, self._memory[name]))
            ports.append((binding.bind_output, f"next_{name}", self._next_memory[name]))
        for bind, name, array in ports:
            bind(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return self._bound.setdefault(rows, (binding, _bytes_of(features), logits))

    def run(self, features: Features, state: State) -> tuple[Floats, State]:
        binding, room, logits = self._bound.get(len(features)) or self._bind(len(features))
        room[:], self._state[:] = features.tobytes(), state
        self._session.run_with_iobinding(binding)
        # Copied as bytes, since NumPy would let go of the GIL.
        return np.ndarray(logits.shape, np.float32, bytearray(logits.data)), self._next_state.tobytes()


def _memory_type(session: onnxruntime.InferenceSession) -> np.dtype[np.void]:
    ports = [port for port in session.get_inputs() if port.name != "features"]
    return np.dtype([(port.name, _PORT_TYPES[port.type], tuple(port.shape)) for port in ports], align=True)


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return np.ndarray(array.nbytes, np.uint8, array).data


class Model:
    """Maps `features` to `logits`, a row for a row. The spec's heads say what the columns mean.

    It keeps nothing between calls. Each further input is memory, and comes back with `next_` before its name.
    """

    def __init__(self, onnx_bytes: bytes) -> None:
        session = open_session(onnx_bytes)
        metadata = _read_metadata(onnx_bytes, session)
        kind = FEATURE_KINDS[ModelSpec.from_json(metadata).features]
        self.onnx_bytes, self._idle_ports = onnx_bytes, list[_Ports]()
        try:
            memory = np.zeros((), _memory_type(session))
            inputs = {name: memory[name] for name in memory.dtype.names or ()}
            (logits,) = session.run(["logits"], inputs | {"features": np.zeros((2, kind.size), kind.dtype)})
            self._open_ports = partial(_Ports, session, kind, logits.shape[-1])
            self.fresh_state: State = memory.tobytes()
            self.run(np.zeros((2, kind.size), kind.dtype), self.fresh_state)
        except Exception as error:
            raise ModelError("the model's inputs and outputs do not match its metadata") from error
        self.spec = ModelSpec.from_json(metadata, logits.shape[-1])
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
        """Any number of threads may call it."""
        if not 0 < len(features) <= _MAX_ROWS:
            parts = [self.no_logits]
            for start in range(0, len(features), _MAX_ROWS):
                logits, state = self.run(features[start : start + _MAX_ROWS], state)
                parts.append(logits)
            return np.concatenate(parts), state
        try:
            ports = self._idle_ports.pop()
        except IndexError:
            ports = self._open_ports()
        try:
            return ports.run(features, state)
        except Exception as error:
            raise ModelError(f"the model's graph fails on {len(features)} rows, or gives no row for each") from error
        finally:
            self._idle_ports.append(ports)

    def run_in_windows(self, features: Features, state: State, starts: Sequence[int]) -> tuple[Floats, State]:
        """As `run`, but the memory is cleared before each of the rows `starts`."""
        if not starts:
            return self.run(features, state)
        parts = [self.run(features[: starts[0]], state)[0]] if starts[0] else []
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            logits, state = self.run(features[start:end], self.fresh_state)
            parts.append(logits)
        return np.concatenate(parts), state
