"""Tables on how the cost changes with the interface, the cores and the size of the input."""

import multiprocessing
import statistics
import threading
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from rtmeta.audio.files import find_audio
from tools.benchmark import clocks, live
from tools.benchmark.features import DECODING, Bench
from tools.benchmark.inputs import CLIP_S, PHONE_HZ
from tools.benchmark.tables import Cell, duration, table, verdict

MIN_COMMAND_SHARE, MIN_TWO_CORE_GAIN, MAX_TENFOLD_COST, MAX_MEMORY_GROWTH = 0.8, 1.7, 11, 1.02
_WORKERS, _ROUNDS = 8, 5
Worker = Callable[..., threading.Thread | BaseProcess]


def _gain(value: float) -> str:
    return verdict(value, value >= MIN_TWO_CORE_GAIN)


def _in_turns(trials: Sequence[Callable[[], float]]) -> list[float]:
    """The median of each. They take turns, since a shared machine's speed drifts by more than the targets allow."""
    rounds = [[trial() for trial in trials] for _ in range(_ROUNDS)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def commands(bench: Bench) -> str:
    folder, rows = bench.inputs.folder(bench.sizes.files), list[list[Cell]]()

    def wall_s(name: str, jobs: int) -> float:
        cost = bench.run_command(name, folder, jobs)
        assert cost
        return cost.wall_s

    for name in bench.features:
        if one := bench.command(name, folder):
            share = bench.api(name, folder).cpu_s / one.cpu_s
            one_s, two_s = _in_turns([partial(wall_s, name, 1), partial(wall_s, name, 2)])
            rows.append([name, verdict(share, share >= MIN_COMMAND_SHARE), one_s, _gain(one_s / two_s)])
    header = [f"Command on {bench.sizes.files:,} files", "Share of the API's speed", "One core, s", "Gain with two"]
    return table(header, rows)


def _share_out(worker: Worker, count: int, work: Callable[[Any], object], items: Sequence[Any]) -> None:
    done = multiprocessing.Semaphore(0)

    def work_through(share: Sequence[Any]) -> None:
        for item in share:
            work(item)
        done.release()

    workers = [worker(target=work_through, args=(items[number::count],)) for number in range(count)]
    for each in workers:
        each.start()
    for each in workers:
        each.join()
    if not all(done.acquire(False) for _ in workers):
        raise RuntimeError("a worker failed")


def _shared_wall_s(worker: Worker, count: int, work: Callable[[Any], object], items: Sequence[Any]) -> float:
    return clocks.once(partial(_share_out, worker, count, work, items)).wall_s


def cores(bench: Bench) -> str:
    inputs, sizes, engine = bench.inputs, bench.sizes, bench.engines["gender"]
    clips, medium = duration(CLIP_S), duration(sizes.medium_s)
    calls = [live.chunks(clip, PHONE_HZ, live.PACKET_S) for clip in inputs.clips(live.CALL_S)]
    jobs: dict[str, tuple[Callable[[Any], object], list[Any]]] = {
        f"analyze, {clips} arrays": (partial(engine.analyze, sample_rate=PHONE_HZ), inputs.clips(CLIP_S)),
        f"analyze, {clips} files": (engine.analyze, list(find_audio([inputs.folder(sizes.clips)]))),
        f"analyze, {medium} files": (engine.analyze, [inputs.file(sizes.medium_s)]),
        f"segment, {medium} files": (engine.segment, [inputs.file(sizes.medium_s)]),
        "stream, 20 ms chunks": (partial(live.decide, engine, PHONE_HZ), calls),
    }
    layouts: list[tuple[Worker, int]] = [(threading.Thread, count) for count in (1, 2, _WORKERS)]
    layouts.append((multiprocessing.get_context("fork").Process, 2))
    rows: list[list[Cell]] = []
    for name, (work, items) in jobs.items():
        round_s = clocks.warm(partial(_share_out, threading.Thread, 1, work, items), 0).cpu_s
        items = items * _WORKERS * max(1, round(4 * sizes.patience_s / round_s / _WORKERS))
        one_s, *others_s = _in_turns([partial(_shared_wall_s, *layout, work, items) for layout in layouts])
        rows.append([name, len(items) / one_s, *(_gain(one_s / wall_s) for wall_s in others_s)])
    return table(["One engine", "Per second, one thread", "Gain, 2 threads", "8 threads", "2 processes"], rows)


def _cost_ratio(call: Callable[[Path], object], small: Path, large: Path) -> float:
    def cpu_s(source: Path) -> float:
        return clocks.once(partial(call, source)).cpu_s

    small_s, large_s = _in_turns([partial(cpu_s, small), partial(cpu_s, large)])
    return large_s / small_s


def growth(bench: Bench) -> str:
    inputs, sizes = bench.inputs, bench.sizes
    pairs = [(inputs.file(sizes.long_s // 10), inputs.file(sizes.long_s))]
    pairs.append((inputs.folder(sizes.files // 10), inputs.folder(sizes.files)))
    rows: list[list[Cell]] = []
    for name, feature in bench.features.items():
        if name != DECODING:
            ratios = [_cost_ratio(feature.call, *pair) for pair in pairs]
            rows.append([name, *(verdict(ratio, ratio <= MAX_TENFOLD_COST) for ratio in ratios)])
    lengths = f"{duration(sizes.long_s)} over {duration(sizes.long_s // 10)}"
    return table(["CPU time, API", lengths, f"{sizes.files:,} files over {sizes.files // 10:,}"], rows)


def memory(bench: Bench) -> str:
    lengths_s, rows = (bench.sizes.medium_s, bench.sizes.long_s), list[list[Cell]]()
    measures = [(name, "command", bench.command) for name in bench.features] + [("analyze", "upload", bench.server)]
    for name, interface, measure in measures:
        short, long = (measure(name, bench.inputs.file(seconds)) for seconds in lengths_s)
        if short and long:
            ratio = long.peak_mb / short.peak_mb
            rows.append(
                [f"{name}: {interface}", short.peak_mb, long.peak_mb, verdict(ratio, ratio <= MAX_MEMORY_GROWTH)]
            )
    return table(["Peak memory, MB", *map(duration, lengths_s), "Ratio"], rows)
