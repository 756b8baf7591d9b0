"""Notice audio in another encoding than declared. A model may take the roar of G.711 or of swapped PCM for a voice."""

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats, brief_kernel
from rtmeta.core.errors import AudioError
from rtmeta.core.pcm import G711_TABLES, to_float

_FULL_SCALE = 32768
_JUMP = 0.7  # of full scale, from one sample to the next: common in those roars, and rare even in loud sound
_LOUD = 0.1
_PROBES, _MIN_PROBED_JUMPS, _MAX_EXAMINED = 500, 4, 8192
# Bytes are alike by chance in a tone's few values, in faint sound amplified 40 dB, and at a square wave's edges.
_MIN_DISTINCT_VALUES, _MIN_VALUES_PER_HIGH_BYTE, _MIN_DISTINCT_HIGH_BYTES = 300, 3.5, 128
_MIN_LIKENESS, _MIN_SMOOTHING = 0.4, 4
MAX_LEVEL = 1e12  # Above floats scaled as 32-bit integers, and below where powers overflow.


def check_level(samples: Floats) -> None:
    """For callers that cannot wait for the front end to refuse such samples."""
    if not np.abs(samples).max(initial=0) < MAX_LEVEL:
        raise AudioError("the audio holds NaN, infinite or absurdly large samples: is its encoding right?")


@brief_kernel
def _scale_if_jumpy(samples: Floats, channels: int) -> int:
    """Full scale, which is 1 or that of int16, or else 0 if a few probes show next to no jumps."""
    peak, jumps, jumps_as_int16 = 0.0, 0, 0
    for index in range(0, len(samples) - channels, 1 + len(samples) // _PROBES):
        step = abs(samples[index + channels] - samples[index])
        peak = max(peak, abs(samples[index]))
        jumps += step > _JUMP
        jumps_as_int16 += step > _JUMP * _FULL_SCALE
    if peak <= 1:
        return 1 if jumps >= _MIN_PROBED_JUMPS else 0
    return _FULL_SCALE if jumps_as_int16 >= _MIN_PROBED_JUMPS else 0


def checked_pcm(block: Floats) -> Floats:
    """Gives back samples, or frames by channels, unless their bytes plainly mean something else."""
    samples, channels = (block, 1) if block.ndim == 1 else (block.reshape(-1), block.shape[1])
    if not samples.flags.carray:  # A read-only array would be compiled for anew.
        samples = samples.copy()
    if scale := _scale_if_jumpy(samples, channels):
        loud = np.flatnonzero(np.abs(samples[:-channels]) > _LOUD * scale)
        loud = loud[:: 1 + len(loud) // _MAX_EXAMINED]
        pairs = np.stack((samples[loud], samples[loud + channels]))
        if np.abs(pairs).max(initial=0) <= scale:
            _check_bytes(np.minimum(np.rint(pairs * (_FULL_SCALE / scale)), _FULL_SCALE - 1).astype("<i2"))
    return block


def _check_bytes(pairs: NDArray[np.int16]) -> None:
    """`pairs` has a row of loud samples, and a row of those that follow them."""
    if _is_g711(pairs[0]):
        raise AudioError("this is not 16-bit PCM, as declared: it looks like mulaw or alaw")
    if _is_swapped(pairs):
        raise AudioError("the samples' bytes look swapped: the byte order is wrong, or the start is one byte off")


def _distinct(codes: NDArray[np.int16]) -> NDArray[np.int16]:
    """np.unique is slow."""
    ordered = np.sort(codes, axis=None)
    return np.compress(ordered[1:] != ordered[:-1], ordered[1:])


def _is_g711(loud: NDArray[np.int16]) -> bool:
    """In that roar, each sample's two bytes are neighbours in the true sound. In loud PCM they are unrelated."""
    values = _distinct(loud)  # Each once, or clipping would have most of the say.
    if len(values) < max(_MIN_DISTINCT_VALUES, _MIN_VALUES_PER_HIGH_BYTE * len(_distinct(values >> 8))):
        return False
    decoded = (table.take(values.view(np.uint8)).reshape(-1, 2).T for table in G711_TABLES.values())
    return any(map(_are_alike, decoded))


def _is_swapped(pairs: NDArray[np.int16]) -> bool:
    """With its bytes swapped back, that roar is far smoother, and the two sides of each jump come together."""
    declared, restored = to_float(pairs), to_float(pairs.byteswap())
    steps = np.abs(declared[1] - declared[0])
    if np.abs(restored[1] - restored[0]).sum() * _MIN_SMOOTHING > steps.sum():
        return False
    values, sides = _distinct(pairs[:, steps > _JUMP]), restored[:, steps > _JUMP]
    is_varied = len(values) >= _MIN_DISTINCT_VALUES and len(_distinct(values >> 8)) >= _MIN_DISTINCT_HIGH_BYTES
    return is_varied and _are_alike(sides - sides.mean())


def _are_alike(pairs: Floats) -> bool:
    first, second = pairs
    return bool(2 * (first @ second) > _MIN_LIKENESS * (first @ first + second @ second))
