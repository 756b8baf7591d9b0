"""The table on live calls through the server, which has one core while the callers have another."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rtmeta.audio.files import find_audio
from tools.benchmark.features import Bench
from tools.benchmark.live import PACKET_S, PROMPT_S
from tools.benchmark.tables import Cell, table
from tools.telephony import followed, harness, load

_RAMP_S = 2
_TRIALS = {
    "AudioSocket, until decided": (400, 1000),
    "AudioSocket, followed": (500,),
    "Twilio, until decided": (400,),
    "Twilio, with a prompt": (200,),
}


@contextmanager
def _pinned_server() -> Iterator[harness.Server]:
    cores = os.sched_getaffinity(0)
    with harness.Server("--audiosocket-port=0", "--deadline-s=600", "--max-calls=4000") as running:
        os.sched_setaffinity(running.process.pid, {max(cores)})
        os.sched_setaffinity(0, {min(cores)})
        try:
            yield running
        finally:
            os.sched_setaffinity(0, cores)


def _measure(bench: Bench, title: str, calls: int) -> list[Cell]:
    inputs, engine, seconds = bench.inputs, bench.engines["gender"], max(1, 15 * bench.sizes.patience_s)
    paths, protocol = list(find_audio([inputs.folder(bench.sizes.clips)])), title.partition(",")[0].lower()
    callers: load.Caller | followed.Follower
    with _pinned_server() as running:
        if "followed" in title:
            callers = followed.Follower(running, followed.write_scripts(paths, engine, _RAMP_S + seconds))
        else:
            prompt = harness.packets(inputs.file(PROMPT_S), "mulaw") if "prompt" in title else []
            scripts = load.write_scripts(paths, protocol, engine, None, prompt)
            callers = load.Caller(running, protocol, scripts, is_answered=True)
        core_share, packets_per_s = callers.run(calls, _RAMP_S, seconds)
    lags_ms = 1000 * np.percentile(callers.lags_s, [50, 99])
    return [title, f"{calls:,}", f"{core_share:.0%}", packets_per_s * PACKET_S / core_share, *lags_ms.tolist()]


def server(bench: Bench) -> str:
    sizes = ((title, round(calls * bench.sizes.load)) for title, counts in _TRIALS.items() for calls in counts)
    header = ["Through the server", "Calls", "Share of a core", "Calls per core", "Median latency, ms", "p99"]
    return table(header, [_measure(bench, *size) for size in sizes])
