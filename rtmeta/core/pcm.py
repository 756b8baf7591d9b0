"""Wire encodings and arrays, to float32 samples between -1 and 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats, brief_kernel
from rtmeta.core.errors import AudioError, OptionError

BYTES_PER_SAMPLE = {"s16le": 2, "s16be": 2, "f32le": 4, "mulaw": 1, "alaw": 1}
_PCM_TYPES: dict[str, np.dtype[Any]] = {"s16le": np.dtype("<i2"), "s16be": np.dtype(">i2"), "f32le": np.dtype("<f4")}
_INT16, _INT16_STEP = np.dtype(np.int16), np.float32(1 / 32768)


def _mulaw_table() -> Floats:
    code = 255 - np.arange(256)
    magnitude = ((8 * (code & 15) + 132) << (code >> 4 & 7)) - 132
    return np.asarray(np.where(code & 128, -magnitude, magnitude) / 32768, np.float32)


def _alaw_table() -> Floats:
    code = np.arange(256) ^ 0x55
    exponent, mantissa = code >> 4 & 7, 16 * (code & 15) + 8
    magnitude = np.where(exponent, (mantissa + 256) << np.maximum(exponent - 1, 0), mantissa)
    return np.asarray(np.where(code & 128, magnitude, -magnitude) / 32768, np.float32)


G711_TABLES = {"mulaw": _mulaw_table(), "alaw": _alaw_table()}


def bytes_per_sample(encoding: str) -> int:
    if encoding not in BYTES_PER_SAMPLE:
        raise OptionError(f"unknown encoding {encoding!r}: use one of {', '.join(BYTES_PER_SAMPLE)}")
    return BYTES_PER_SAMPLE[encoding]


@brief_kernel
def _look_up(data: bytes, table: Floats, samples: Floats) -> None:
    for index in range(len(samples)):
        samples[index] = table[data[index]]


@brief_kernel
def _scale(integers: NDArray[np.int16], samples: Floats) -> None:
    for index in range(len(samples)):
        samples[index] = integers[index] * _INT16_STEP


@brief_kernel
def _scale_bytes(data: bytes, samples: Floats) -> None:
    for index in range(len(samples)):
        samples[index] = np.int16(data[np.uint64(2 * index)] | data[np.uint64(2 * index + 1)] << 8) * _INT16_STEP


@brief_kernel
def energy(samples: Floats) -> float:
    """The sum of the squares. On a live call's few samples, NumPy's costs ten times as much."""
    total = np.float32(0)
    for index in range(len(samples)):
        total += samples[index] * samples[index]
    return float(total)


def decode(data: bytes, encoding: str) -> Floats:
    """The whole samples in `data`; a cut sample at its end is left out."""
    count = len(data) // BYTES_PER_SAMPLE[encoding]
    if encoding in G711_TABLES:
        _look_up(data, G711_TABLES[encoding], samples := np.empty(count, np.float32))
    elif encoding == "s16le":
        _scale_bytes(data, samples := np.empty(count, np.float32))
    else:
        samples = to_float(np.frombuffer(data, _PCM_TYPES[encoding], count))
    return samples


def to_float(samples: NDArray[Any]) -> Floats:
    """Floats keep their scale, since level does not matter. Wider integers may hold 16-bit values, so they do too."""
    dtype = samples.dtype
    # Other layouts would each be compiled.
    if dtype == _INT16 and samples.ndim == 1 and (flags := samples.flags).c_contiguous and flags.aligned:
        _scale(np.asarray(samples), floats := np.empty(len(samples), np.float32))  # numba refuses a masked array.
        return floats
    if dtype.kind == "i" and dtype.itemsize >= 2:
        scaled: Floats = np.multiply(samples, _INT16_STEP, dtype=np.float32)
        return scaled
    if dtype.kind == "f":
        return np.ascontiguousarray(samples, np.float32)
    raise AudioError(f"samples of type {dtype} are ambiguous: pass int16 or floats")
