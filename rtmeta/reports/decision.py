"""How a decision came about: the waveform, the sampled frames and the confidence curve."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rtmeta.audio.files import open_audio
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import Decision
from rtmeta.engine import Engine
from rtmeta.output import percent
from rtmeta.reports.canvas import label_colours, saved_figure
from rtmeta.tasks.votes import Trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 2000


def plot_decisions(
    engines: Sequence[Engine],
    audio_path: str,
    channels: Sequence[int],
    plot_path: Path,
    *,
    sample_rate: int | None = None,
    encoding: str | None = None,
    downmix: bool = False,
    min_confidence: float | None = None,
) -> None:
    """A pair of panels per channel and model. The moment marked is the one at which a live stream would decide."""
    panels = [(channel, engine) for channel in channels for engine in engines]
    with saved_figure(plot_path, audio_path, 0.4 + 4 * len(panels)) as figure:
        axes = figure.subplots(2 * len(panels), sharex=True, squeeze=False).reshape(-1, 2)
        for (channel, engine), (upper, lower) in zip(panels, axes, strict=True):
            with open_audio(audio_path, sample_rate=sample_rate, encoding=encoding, downmix=downmix) as recording:
                stream = engine.stream(recording.sample_rate, min_confidence=min_confidence, no_speech_timeout_s=None)
                outline = _Outline(recording.sample_rate)
                for block in recording.blocks:
                    stream.push(block[:, channel])
                    outline.add(block[:, channel])
            trace = engine.trace(
                audio_path, sample_rate=sample_rate, encoding=encoding, downmix=downmix, channel=channel
            )
            upper.set_title(f"channel {channel}, model {engine.name}", loc="left", fontsize="medium")
            outline.draw(upper)
            _draw_votes(upper, lower, trace, engine.min_confidence(min_confidence))
            _mark_decision(upper, lower, stream.finish())
        axes[-1, -1].set_xlabel("seconds")


class _Outline:
    """A waveform's peaks, in columns that widen as it grows."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate, self._samples, self._column_samples = sample_rate, 0, 1
        self._peaks = np.zeros(2 * _POINTS, np.float32)

    def add(self, samples: Floats) -> None:
        start, self._samples = self._samples, self._samples + len(samples)
        while self._samples > len(self._peaks) * self._column_samples:
            self._peaks = np.pad(self._peaks.reshape(-1, 2).max(axis=1), (0, _POINTS))
            self._column_samples *= 2
        np.maximum.at(self._peaks, np.arange(start, self._samples) // self._column_samples, np.abs(samples))

    def draw(self, axes: Axes) -> None:
        peaks = self._peaks[: self._samples // self._column_samples + 1]
        axes.fill_between(
            np.arange(len(peaks)) * self._column_samples / self._sample_rate, -peaks, peaks, color="0.6", lw=0
        )
        axes.set_ylabel("waveform")
        axes.margins(x=0, y=0.15)


def _draw_votes(upper: Axes, lower: Axes, trace: Trace, min_confidence: float) -> None:
    shown = slice(None, None, 1 + len(trace.votes) // _POINTS)
    time_s, scores = trace.time_s[shown], trace.scores()[shown]
    upper.vlines(time_s, 0, 0.08, transform=upper.get_xaxis_transform(), color="black", lw=0.8, label="sampled frames")
    upper.legend(loc="upper right")
    colours = label_colours(trace.head.labels)
    for column, label in enumerate(trace.head.labels):
        lower.step(time_s, scores[:, column], where="post", color=colours[label], label=label)
    lower.axhline(min_confidence, color="0.6", linestyle=":", label="confidence needed")
    lower.set(ylim=(-0.05, 1.05), ylabel="score")


def _mark_decision(upper: Axes, lower: Axes, decision: Decision) -> None:
    text = f"{decision.label} at {decision.time_s:.2f} s ({percent(decision.confidence)}, {decision.reason})"
    upper.axvline(decision.time_s, color="C3")
    lower.axvline(decision.time_s, color="C3", label=text)
    lower.legend(loc="center right")
