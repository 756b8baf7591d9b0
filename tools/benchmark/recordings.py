"""Tables on whole recordings: peers, interfaces and formats."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import soundfile

from tools.benchmark import clocks
from tools.benchmark.features import DECODING, Bench, decode, each_file, read_frames, upload
from tools.benchmark.inputs import BLIP_S, CLIP_S, PHONE_HZ, WIDE_HZ, Samples
from tools.benchmark.peers import DIARIZER, MFCC, PRAAT, RESEMBLYZER, SILERO, Hear, Peer
from tools.benchmark.tables import Cell, duration, number, table
from tools.telephony.harness import Server

_RATES_HZ = {"wav": (8000, 16000, 44100), "mp3": (16000, 44100), "opus": (16000, 48000)}


def peers(bench: Bench) -> str:
    inputs, minute_s, engine = bench.inputs, bench.sizes.medium_s // 3, bench.engines["gender"]
    batches = {
        f"{duration(BLIP_S)}, 8 kHz": (inputs.clips(BLIP_S), PHONE_HZ),
        f"{duration(CLIP_S)}, 8 kHz": (inputs.clips(CLIP_S), PHONE_HZ),
        f"{duration(CLIP_S)}, 16 kHz": (inputs.clips(CLIP_S, WIDE_HZ), WIDE_HZ),
        f"{duration(minute_s)}, 8 kHz": ([inputs.speech(minute_s)], PHONE_HZ),
    }

    def speed(hear: Hear, clips: Sequence[Samples], rate_hz: int) -> float:
        floats = [clip / np.float32(32768) for clip in clips]
        hear(floats[0], rate_hz)
        trial = partial(clocks.once, lambda: [hear(clip, rate_hz) for clip in floats])
        return sum(map(len, clips)) / rate_hz / clocks.typical(trial, bench.sizes.patience_s).cpu_s

    def speeds(hear: Hear) -> list[float]:
        return [speed(hear, *batch) for batch in batches.values()]

    # Each of ours, then the peers for its job. The first of those is the one in the ratios.
    jobs: list[tuple[dict[str, Callable[..., object]], list[Peer]]] = [
        (
            {f"`analyze`, `{name}`": bench.engines[name].analyze for name in ("gender", "lin2003")},
            [MFCC, RESEMBLYZER],
        ),
        ({"`frames`": partial(read_frames, engine), "`segment`": engine.segment}, [SILERO, PRAAT]),
        ({"`segment`, with diarization": partial(engine.segment, diarize=True, max_speakers=2)}, [DIARIZER]),
    ]
    rows: list[list[Cell]] = []
    for ours, others in jobs:
        theirs = [speeds(peer.load()) if peer.is_installed else [None] * len(batches) for peer in others]
        for name, call in ours.items():
            found = speeds(lambda samples, rate_hz, call=call: call(samples, sample_rate=rate_hz))
            rows.append([f"rtmeta {name}", *map(_with_ratio, found, theirs[0], strict=True)])
        rows += [[peer.title, *row] for peer, row in zip(others, theirs, strict=True)]
    return table(["Inverse real-time factor", *batches], rows)


def _with_ratio(speed: float, peer_speed: float | None) -> str:
    return number(speed) + (f" ({number(speed / peer_speed)}×)" if peer_speed else "")


def interfaces(bench: Bench) -> str:
    inputs, sizes = bench.inputs, bench.sizes
    lengths_s = (BLIP_S, sizes.medium_s, sizes.long_s)
    rows: list[list[Cell]] = []
    for name in bench.features:
        for interface, measure in (("API", bench.api), ("command", bench.command), ("upload", bench.server)):
            # An upload costs the same however many came before it, and the time is better spent elsewhere.
            files = sizes.files // 10 if interface == "upload" else sizes.files
            costs = [measure(name, inputs.file(seconds)) for seconds in lengths_s]
            if any(costs):
                many = measure(name, inputs.folder(files))
                cells = [cost and 1000 * cost.cpu_s for cost in costs] + [many and 1000 * many.cpu_s / files]
                rows.append([name if name == DECODING else f"{name}: {interface}", *cells])
    for peer in SILERO, DIARIZER:
        rows.append([peer.title, *(_peer_on_files(bench, peer) if peer.is_installed else [None] * 4)])
    return table(["CPU ms per file", *map(duration, lengths_s), f"{sizes.files:,} of {duration(CLIP_S)}"], rows)


def _peer_on_files(bench: Bench, peer: Peer) -> list[Cell]:
    """In its own API. It holds a file whole, so it is spared the long one."""
    inputs, sizes, hear = bench.inputs, bench.sizes, peer.load()
    call = each_file(lambda path: hear(*soundfile.read(path, dtype="float32")))
    sources = inputs.file(BLIP_S), inputs.file(sizes.medium_s), inputs.folder(sizes.clips)
    blip, medium, many = (1000 * clocks.warm(partial(call, each), sizes.patience_s).cpu_s for each in sources)
    return [blip, medium, None, many / sizes.clips]


def formats(bench: Bench) -> str:
    seconds, patience_s, engine = bench.sizes.medium_s // 3, bench.sizes.patience_s / 3, bench.engines["gender"]
    rows: list[list[Cell]] = []
    with Server() as server:
        for suffix, rates_hz in _RATES_HZ.items():
            for rate_hz in rates_hz:
                path = bench.inputs.file(seconds, rate_hz, suffix)
                calls = (decode, engine.analyze)
                costs = [clocks.warm(partial(call, path), patience_s) for call in calls]
                costs.append(clocks.warm(partial(upload, server, path), patience_s, server.cpu_s))
                rows.append([f"`.{suffix}`, {rate_hz / 1000:g} kHz", *(seconds / cost.cpu_s for cost in costs)])
    header = [f"Inverse real-time factor, {duration(seconds)}", DECODING, "analyze", "upload"]
    return table(header, rows)
