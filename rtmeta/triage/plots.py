"""The report's plots."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rtmeta.reports import page
from rtmeta.reports.canvas import finish_axes, panel
from rtmeta.triage.measures import CAUSES, Measures
from rtmeta.triage.results import Queue, Ranking, Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 5000
_CHOSEN, _PASSED_OVER = "#1f6fb2", "#b5bcc6"


def _main_cause(measures: Measures) -> str:
    if not measures.speech_s:
        return "no speech"
    cause = max(CAUSES, key=lambda name: getattr(measures, name))
    return cause if getattr(measures, cause) >= 0.4 else "little damage"


def _draw_order(axes: Axes, listing: Queue | Ranking) -> None:
    if isinstance(listing, Queue):
        values, title, label = [hit.score for hit in listing.having("scored")], "Scores down the queue", "Score"
    else:
        values = [choice.measures.usable_s for choice in listing.having("kept") if choice.measures]
        title, label = "Usable speech of the kept files", "Seconds"
    axes.plot(range(1, len(values) + 1), np.array(values, float), ".-" if len(values) < 50 else "-", color=_CHOSEN)
    axes.locator_params("x", integer=True, min_n_ticks=1)
    finish_axes(axes, title, "Place", label)


def _draw_spread(axes: Axes, groups: dict[str, list[Measures]]) -> None:
    step = sum(map(len, groups.values())) // _MOST_POINTS + 1
    for colour, group in reversed(groups.items()):
        axes.scatter([m.snr_db for m in group[::step]], [m.quality for m in group[::step]], s=7, color=colour)
    axes.set_ylim(0.9, 5.1)
    finish_axes(axes, "Quality against SNR", "SNR, dB", "Quality")


def _draw_causes(axes: Axes, groups: dict[str, list[Measures]]) -> None:
    names = ["no speech", *CAUSES[::-1], "little damage"]
    left = np.zeros(len(names))
    for colour, group in groups.items():
        counts = Counter(map(_main_cause, group))
        axes.barh(names, [counts[name] for name in names], left=left, color=colour)
        left = left + [counts[name] for name in names]
    axes.locator_params("x", integer=True, nbins=4)
    finish_axes(axes, "Main damage", "Files", "")


def overview(listing: Queue | Ranking) -> list[page.Html]:
    chosen: Status = "scored" if isinstance(listing, Queue) else "kept"
    colours: dict[Status, str] = {chosen: _CHOSEN, "discarded": _PASSED_OVER}
    groups = {colour: [e.measures for e in listing.having(status) if e.measures] for status, colour in colours.items()}
    plots = (
        partial(_draw_order, listing=listing),
        partial(_draw_spread, groups=groups),
        partial(_draw_causes, groups=groups),
    )
    return [page.legend(colours.items()), page.side_by_side(panel(draw, "png") for draw in plots)]
