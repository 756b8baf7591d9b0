"""A timeline as a bar per channel, in which each speaker has a lane."""

from collections.abc import Sequence
from pathlib import Path

from rtmeta.reports.canvas import label_colours, line_colour, saved_figure
from rtmeta.tasks.segments import Segment, by_channel, speaking_shares, speaking_turns


def plot_timeline(segments: Sequence[Segment], labels: Sequence[str], title: str, path: Path) -> None:
    timelines, colours = by_channel(segments), label_colours(labels)
    with saved_figure(path, title, 1 + 1.1 * len(timelines)) as figure:
        panels = figure.subplots(max(1, len(timelines)), sharex=True, squeeze=False)[:, 0]
        for axes, (channel, timeline) in zip(panels, timelines.items(), strict=False):
            shares, turns = speaking_shares(timeline), speaking_turns(timeline)
            for number, share in enumerate(shares):
                voice = share.speaker, share.label
                bars = [(s.start_s, s.end_s - s.start_s) for s in turns if (s.speaker, s.label) == voice]
                lane = (1 - (number + 1) / len(shares), 1 / len(shares)) if share.speaker else (0, 1)
                colour = line_colour(number) if share.speaker else colours[share.label]
                name = ", ".join(filter(None, voice))
                axes.broken_barh(bars, lane, color=colour, lw=0, label=f"{name} {share.share:.0%}")
            axes.set(xlim=(0, timeline[-1].end_s), ylim=(0, 1), yticks=[], ylabel=f"channel {channel}")
            if shares:
                axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        panels[-1].set_xlabel("seconds")
