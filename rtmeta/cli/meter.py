"""The line that shows the level and the confidence while `rtmeta listen` runs."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rtmeta import Tracker
from rtmeta.core.compiled import Floats
from rtmeta.output import percent, printable

_FLOOR_DBFS = -70
_BAR_WIDTH = 20
_REDRAW_EVERY_S = 0.08


@contextmanager
def live_meter(tracker: Tracker, sample_rate: int) -> Iterator[Callable[[Floats], None]]:
    """Yields a function to call with the audio that the tracker has just heard. Only a terminal is shown the meter."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    peak, undrawn_s = 0.0, 0.0

    def show(samples: Floats) -> None:
        nonlocal peak, undrawn_s
        peak, undrawn_s = max(peak, float(np.abs(samples).max())), undrawn_s + len(samples) / sample_rate
        if undrawn_s >= _REDRAW_EVERY_S:
            live.update(_line(peak, tracker), refresh=True)
            peak = undrawn_s = 0.0

    console = Console(file=sys.stderr, soft_wrap=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()) as live:
        yield show


def _line(peak: float, tracker: Tracker) -> Table:
    level_dbfs = max(_FLOOR_DBFS, 20 * math.log10(peak or 1e-9))
    cells: list[Text | ProgressBar] = [Text("level"), ProgressBar(-_FLOOR_DBFS, level_dbfs - _FLOOR_DBFS, _BAR_WIDTH)]
    cells.append(Text(f"{level_dbfs:3.0f} dBFS  "))
    cells.append(Text("speech  " if tracker.monitor.is_speaking else " " * 8))
    decision = tracker.current
    if decision.speech_s:
        leader = max(decision.scores, key=decision.scores.__getitem__)
        cells += [
            ProgressBar(1, decision.confidence, _BAR_WIDTH),
            Text(f"{printable(leader)} {percent(decision.confidence)}"),
        ]
    else:
        cells.append(Text("waiting for a voice"))
    line = Table.grid(padding=(0, 1))
    line.add_row(*cells)
    return line
