"""Wire encodings and arrays, to float32 samples between -1 and 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats, brief_kernel
from rtmeta.core.errors import AudioError, OptionError

BYTES_PER_SAMPLE = {"s16le": 2, "s16be": 2, "f32le": 4, "mulaw": 1, "alaw": 1}
_PCM_TYPES: dict[str, np.dtype[Any]] = {"s16le": np.dtype("<i2"), "s16be": np.dtype(">i2"), "f32le": np.dtype("<f4")}
_INT16_STEP = np.float32(1 / 32768)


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
def _look_up(data: bytes, table: Floats) -> Floats:
    samples = np.empty(len(data), np.float32)
    for index in range(len(data)):
        samples[index] = table[data[index]]
    return samples


@brief_kernel
def _scale(samples: NDArray[np.int16]) -> Floats:
    return samples * _INT16_STEP


def decode(data: bytes, encoding: str) -> Floats:
    """The whole samples in `data`; a cut sample at its end is left out."""
    if encoding in G711_TABLES:
        return _look_up(data, G711_TABLES[encoding])
    dtype = _PCM_TYPES[encoding]
    return to_float(np.frombuffer(data, dtype, len(data) // dtype.itemsize))


def to_float(samples: NDArray[Any]) -> Floats:
    """Floats keep their scale, since level does not matter. Wider integers may hold 16-bit values, so they do too."""
    dtype = samples.dtype
    # Other layouts would each be compiled.
    if dtype == np.int16 and samples.ndim == 1 and samples.flags.c_contiguous and samples.flags.aligned:
        return _scale(np.asarray(samples))  # numba refuses a masked array.
    if dtype.kind == "i" and dtype.itemsize >= 2:
        scaled: Floats = np.multiply(samples, _INT16_STEP, dtype=np.float32)
        return scaled
    if dtype.kind == "f":
        return np.ascontiguousarray(samples, np.float32)
    raise AudioError(f"samples of type {dtype} are ambiguous: pass int16 or floats")
