"""The table on live calls in the library."""

import io
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import soundfile

from tools.benchmark import clocks
from tools.benchmark.features import Bench, read_columns
from tools.benchmark.inputs import PHONE_HZ, WIDE_HZ, Samples
from tools.benchmark.peers import LIVE_PEER
from tools.benchmark.tables import Cell, duration, table

PACKET_S = 0.02
CALL_S = 10
_CHUNKS_S = (0.001, PACKET_S)
_FOLLOWED_CALLS = 4
PROMPT_S, _ECHO_DELAY_S, _ECHO_GAIN = 4, 0.06, 0.1
Open = Callable[[int, str], Any]
"""Takes a rate and an encoding, and gives something with `push`."""


class Call(NamedTuple):
    rate_hz: int
    heard: Sequence[bytes]
    played: Sequence[bytes]
    """The prompt, in chunks as long as those heard."""


def _encoding(rate_hz: int) -> str:
    return "mulaw" if rate_hz == PHONE_HZ else "s16le"


def _chunks(samples: Samples, rate_hz: int, chunk_s: float) -> list[bytes]:
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, "ULAW" if _encoding(rate_hz) == "mulaw" else "PCM_16", "LITTLE", "RAW")
    data = file.getvalue()
    size = round(chunk_s * rate_hz) * (len(data) // len(samples))
    return [data[start : start + size] for start in range(0, len(data), size)]


def make_call(caller: Samples, rate_hz: int, chunk_s: float, prompt: Samples | None = None) -> Call:
    """With a `prompt`, its echo comes first and the caller after it."""
    if prompt is None:
        return Call(rate_hz, _chunks(caller, rate_hz, chunk_s), [])
    echo = np.pad((prompt * _ECHO_GAIN).astype(np.int16), (round(_ECHO_DELAY_S * rate_hz), 0))
    heard = np.concatenate([echo, caller])[: len(caller)]
    return Call(rate_hz, _chunks(heard, rate_hz, chunk_s), _chunks(prompt, rate_hz, chunk_s))


def _play(listener: Any, call: Call, stops: bool) -> None:
    for prompt, chunk in zip(call.played, call.heard, strict=False):
        listener.push_prompt(prompt)
        found = listener.push(chunk)
        if stops and found:
            return
    for chunk in call.heard[len(call.played) :]:
        found = listener.push(chunk)
        if stops and found:
            return


def decide(open_stream: Open, call: Call) -> float:
    """Returns the seconds heard. Audio after the decision costs nothing, so it earns nothing."""
    _play(stream := open_stream(call.rate_hz, _encoding(call.rate_hz)), call, stops=True)
    return stream.finish().time_s


def _follow(open_listener: Open, call: Call) -> float:
    _play(open_listener(call.rate_hz, _encoding(call.rate_hz)), call, stops=False)
    return CALL_S


class _Timed:
    """Notes the wall time of each push."""

    def __init__(self, open_listener: Open, latencies_s: list[float], rate_hz: int, encoding: str) -> None:
        self._listener, self._latencies_s = open_listener(rate_hz, encoding), latencies_s

    def push(self, chunk: bytes) -> object:
        started = time.perf_counter()
        found = self._listener.push(chunk)
        self._latencies_s.append(time.perf_counter() - started)
        return found

    def __getattr__(self, name: str) -> Any:
        return getattr(self._listener, name)


def streams(bench: Bench) -> str:
    inputs, patience_s, default = bench.inputs, bench.sizes.patience_s / 3, bench.engines["gender"]

    def calls_per_core(hear: Callable[[Call], float], calls: Sequence[Call]) -> float:
        heard_s = sum(map(hear, calls))
        return heard_s / clocks.typical(lambda: clocks.once(lambda: sum(map(hear, calls))), patience_s).cpu_s

    def row(
        title: str, hear: Callable[..., float], open_listener: Open, rate_hz: int = PHONE_HZ, prompted: bool = False
    ) -> list[Cell]:
        clips = inputs.clips(CALL_S, rate_hz)[: _FOLLOWED_CALLS if hear is _follow else None]
        prompt = inputs.speech(PROMPT_S, rate_hz, place=bench.sizes.clips) if prompted else None
        cuts = {size_s: [make_call(clip, rate_hz, size_s, prompt) for clip in clips] for size_s in _CHUNKS_S}
        speeds = [calls_per_core(partial(hear, open_listener), calls) for calls in cuts.values()]
        latencies_s: list[float] = []
        for call in cuts[PACKET_S]:
            hear(partial(_Timed, open_listener, latencies_s), call)
        return [title, *speeds, 1000 * float(np.quantile(latencies_s, 0.99))]

    rows = [
        row("stream", decide, default.stream),
        row("stream, with a prompt", decide, default.stream, prompted=True),
        row("stream, `lin2003`", decide, bench.engines["lin2003"].stream),
        row("stream, 16 kHz", decide, default.stream, WIDE_HZ),
        row("monitor", _follow, default.monitor),
        row("monitor, with a prompt", _follow, default.monitor, prompted=True),
        row("monitor, reading its frames", _follow, partial(default.monitor, on_frames=read_columns)),
        row("monitor, outbound", _follow, partial(default.monitor, outbound=True)),
        row("tracker", _follow, default.tracker),
    ]
    peer_calls = None
    if LIVE_PEER.is_installed:
        hear = partial(LIVE_PEER.load(), inputs.speech(CALL_S) / np.float32(32768), PHONE_HZ)
        peer_calls = CALL_S / clocks.warm(hear, patience_s).cpu_s
    rows.append([LIVE_PEER.title, *(peer_calls if size_s == PACKET_S else None for size_s in _CHUNKS_S), None])
    return table(["Calls per core, in chunks of", *map(duration, _CHUNKS_S), "Latency of a push, p99 ms"], rows)
