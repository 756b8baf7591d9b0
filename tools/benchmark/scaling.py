"""The table on what further cores gain."""

import multiprocessing
import statistics
import threading
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any

from rtmeta.audio.files import find_audio
from tools.benchmark import clocks, live
from tools.benchmark.features import Bench
from tools.benchmark.inputs import CLIP_S, PHONE_HZ
from tools.benchmark.tables import Cell, duration, table

_WORKERS, _ROUNDS = 8, 3
_FORK = multiprocessing.get_context("fork")
Worker = Callable[..., threading.Thread | BaseProcess]


def _in_turns(trials: Sequence[Callable[[], float]]) -> list[float]:
    """The median of each. They take turns, since a shared machine's speed drifts."""
    rounds = [[trial() for trial in trials] for _ in range(_ROUNDS)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def _share_out(worker: Worker, count: int, work: Callable[[Any], object], items: Sequence[Any]) -> None:
    done = _FORK.Semaphore(0)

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
    calls = [live.make_call(clip, PHONE_HZ, live.PACKET_S) for clip in inputs.clips(live.CALL_S)]
    jobs: dict[str, tuple[Callable[[Any], object], list[Any]]] = {
        f"analyze, {clips} files": (engine.analyze, list(find_audio([inputs.folder(sizes.clips)]))),
        f"analyze, {medium} files": (engine.analyze, [inputs.file(sizes.medium_s)]),
        "stream, 20 ms chunks": (partial(live.decide, engine.stream), calls),
    }
    layouts: list[tuple[Worker, int]] = [(threading.Thread, count) for count in (1, 2, _WORKERS)]
    layouts.append((_FORK.Process, 2))
    rows: list[list[Cell]] = []
    for name, (work, items) in jobs.items():
        round_s = clocks.warm(partial(_share_out, threading.Thread, 1, work, items), 0).cpu_s
        items = items * _WORKERS * max(1, round(2 * sizes.patience_s / round_s / _WORKERS))
        one_s, *others_s = _in_turns([partial(_shared_wall_s, *layout, work, items) for layout in layouts])
        rows.append([name, len(items) / one_s, *(one_s / wall_s for wall_s in others_s)])
    return table(["One engine", "Per second, one thread", "Speed-up, 2 threads", "8 threads", "2 processes"], rows)
