"""Every head of the network over time."""

from pathlib import Path

import numpy as np

from rtmeta.core.compiled import Floats
from rtmeta.core.frames import Frames
from rtmeta.output import printable
from rtmeta.reports.canvas import saved_figure

_POINTS = 6000


def _panels(shown: Frames) -> list[tuple[str, dict[str, Floats]]]:
    """Each panel's unit and curves."""
    is_speech = shown.speech >= 0.5
    of_speech = {name: np.where(is_speech, getattr(shown, name), np.nan) for name in ("near", "overlap")}
    panels: dict[str, dict[str, Floats]] = {
        "dBFS": {"level": shown.level_db},
        "probability": {"speech": shown.speech, "music": shown.music} | of_speech,
        "Hz": {"pitch": shown.pitch_hz},
    }
    for head, scores in shown.all_scores.items():
        panels[f"{printable(head)} "] = {label: np.where(is_speech, values, np.nan) for label, values in scores.items()}
    return list(panels.items())


class FramePlot:
    """Keeps every `n`th row, with `n` doubling as the audio goes on, so that memory stays flat."""

    def __init__(self) -> None:
        self._channels: dict[int, tuple[Frames, int]] = {}

    def add(self, channel: int, frames: Frames) -> None:
        shown, step = self._channels.get(channel, (frames[:0].every(1), 1))
        shown = Frames.join([shown, frames.every(step)])
        while len(shown) > _POINTS:
            step *= 2
            shown = shown.every(step)
        self._channels[channel] = shown, step

    def save(self, title: str, path: Path) -> None:
        _draw({number: shown for number, (shown, _) in self._channels.items()}, title, path)


def _draw(channels: dict[int, Frames], title: str, path: Path) -> None:
    panels = [(number, *panel) for number, frames in channels.items() for panel in _panels(frames)]
    with saved_figure(path, title, 0.8 + 1.3 * len(panels)) as figure:
        for axes, (number, unit, curves) in zip(figure.subplots(len(panels), sharex=True), panels, strict=True):
            lines = [axes.plot(channels[number].time_s, values, lw=1.2)[0] for values in curves.values()]
            axes.set(ylabel=f"channel {number}\n{unit}" if len(channels) > 1 else unit, xmargin=0)
            if unit not in ("dBFS", "Hz"):
                axes.set_ylim(-0.05, 1.05)
            axes.legend(lines, map(printable, curves), loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        axes.set_xlabel("seconds")
