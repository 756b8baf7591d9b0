"""Tables on whole recordings: peers, interfaces and formats."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import soundfile

from tools.benchmark import clocks
from tools.benchmark.features import Bench, each_file, read_frames
from tools.benchmark.inputs import CLIP_S, PHONE_HZ, WIDE_HZ, WORD_S, Samples
from tools.benchmark.peers import DIARIZER, MFCC, PRAAT, RESEMBLYZER, SILERO, Hear, Peer
from tools.benchmark.tables import Cell, duration, number, table

_FORMATS = ("wav", 8000), ("wav", 44100), ("mp3", 44100), ("opus", 48000)


def peers(bench: Bench) -> str:
    inputs, minute_s, engine = bench.inputs, bench.sizes.medium_s, bench.engines["gender"]
    batches = {
        f"{duration(WORD_S)}, 8 kHz": (inputs.clips(WORD_S), PHONE_HZ),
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
    lengths_s, rows = (sizes.long_s // 10, sizes.long_s), list[list[Cell]]()
    for name in bench.features:
        for interface, measure in (("API", bench.api), ("command", bench.command), ("upload", bench.upload)):
            short, long = (measure(name, inputs.file(seconds)) for seconds in lengths_s)
            if short and long:
                # An upload costs the same however many came before it, and the time is better spent elsewhere.
                files = sizes.files // 10 if interface == "upload" else sizes.files
                many = measure(name, inputs.folder(files))
                memory = None if interface == "API" else f"{short.peak_mb:.0f}, {long.peak_mb:.0f}"
                costs_ms = many and 1000 * many.cpu_s / files, 1000 * short.cpu_s, 1000 * long.cpu_s
                rows.append([f"{name}: {interface}", *costs_ms, memory])
    for peer in SILERO, DIARIZER:
        rows.append([peer.title, *(_peer_on_files(bench, peer) if peer.is_installed else [None] * 2), None, None])
    header = [
        "CPU ms per file",
        f"{sizes.files:,} of {duration(CLIP_S)}",
        *map(duration, lengths_s),
        "Peak MB for those two",
    ]
    return table(header, rows)


def _peer_on_files(bench: Bench, peer: Peer) -> list[Cell]:
    """In its own API. It holds a file whole, so it is spared the long one."""
    inputs, sizes, hear = bench.inputs, bench.sizes, peer.load()
    call = each_file(lambda path: hear(*soundfile.read(path, dtype="float32")))
    many = clocks.warm(partial(call, inputs.folder(sizes.clips)), sizes.patience_s)
    short = clocks.once(partial(call, inputs.file(sizes.long_s // 10)))
    return [1000 * many.cpu_s / sizes.clips, 1000 * short.cpu_s]


def formats(bench: Bench) -> str:
    seconds, patience_s, engine = bench.sizes.medium_s, bench.sizes.patience_s / 3, bench.engines["gender"]
    paths = [bench.inputs.file(seconds, rate_hz, suffix) for suffix, rate_hz in _FORMATS]
    rows = [
        [name, *(seconds / clocks.warm(partial(call, path), patience_s).cpu_s for path in paths)]
        for name, call in (("`analyze`", engine.analyze), ("soundfile, decoding alone", soundfile.read))
    ]
    return table(["Inverse real-time factor", *(f"`.{suffix}`, {hz / 1000:g} kHz" for suffix, hz in _FORMATS)], rows)
