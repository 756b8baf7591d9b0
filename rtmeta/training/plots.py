"""An evaluation's curves. Each `draw_` function takes Matplotlib axes, and draws a line per report."""

from collections.abc import Sequence

from rtmeta.extras import needs_extra
from rtmeta.reports.canvas import finish_axes
from rtmeta.training.evaluation.intervals import Rate
from rtmeta.training.evaluation.scoring import Report
from rtmeta.training.evaluation.summary import name_of
from rtmeta.training.evaluation.trials import SAMPLING_RATES, SAMPLING_WAIT_S

with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def draw_rates(axes: Axes, name: str, positions: Sequence[float], rates: Sequence[Rate], marker: str = "o") -> None:
    """A line in per cent, in the band of its intervals."""
    (line,) = axes.plot(positions, [100 * rate.value for rate in rates], marker=marker, markersize=4, label=name)
    lows, highs = [100 * rate.low for rate in rates], [100 * rate.high for rate in rates]
    axes.fill_between(positions, lows, highs, color=line.get_color(), alpha=0.12, linewidth=0)


def draw_waiting(axes: Axes, reports: Sequence[Report]) -> None:
    for report in reports:
        draw_rates(axes, name_of(report), [at.wait_s for at in report.by_wait], [at.error for at in report.by_wait])
    axes.set(xlim=(0, None), ylim=(0, None))
    finish_axes(axes, "Error against waiting time", "Seconds from the start of speech", "Error of a forced choice, %")


def draw_sampling(axes: Axes, reports: Sequence[Report]) -> None:
    for report in reports:
        rates = report.by_sampling_rate
        draw_rates(axes, name_of(report), [at.sampling_rate for at in rates], [at.error for at in rates])
    axes.set(xscale="log", ylim=(0, None))
    axes.set_xticks(SAMPLING_RATES, [f"1:{1 / rate:.0f}" for rate in SAMPLING_RATES])
    axes.minorticks_off()
    finish_axes(axes, "Error against sampling rate", "sampling_rate", f"Error at {SAMPLING_WAIT_S:g} s, %")


def draw_calibration(axes: Axes, reports: Sequence[Report]) -> None:
    for report in reports:
        bands = report.calibration
        draw_rates(axes, name_of(report), [100 * band.claimed for band in bands], [band.right for band in bands])
    axes.axline((100, 100), slope=1, color="grey", linestyle=":")
    finish_axes(axes, "Calibration", "Confidence claimed, %", "Live answers right, %")


def draw_settings(axes: Axes, reports: Sequence[Report]) -> None:
    """What each confidence trades, at the longest deadline."""
    for report in reports:
        deadline_s = max((at.max_speech_s for at in report.by_setting), default=None)
        settings = [at for at in report.by_setting if at.max_speech_s == deadline_s]
        unknown = [100 * at.live.unknown.value for at in settings]
        draw_rates(axes, name_of(report), unknown, [at.live.wrong for at in settings])
        # Where several confidences give one point, the highest names it.
        points = {(x, 100 * at.live.wrong.value): at.min_confidence for x, at in zip(unknown, settings, strict=True)}
        for point, confidence in points.items():
            axes.annotate(f"{confidence:g}", point, (3, 4), textcoords="offset points", fontsize="small")
    axes.set_ylim(0, None)
    finish_axes(axes, "What each min_confidence trades", "Unknown, %", "Wrong, %")


CURVES = (draw_settings, draw_waiting, draw_calibration, draw_sampling)


def overview(reports: Sequence[Report]) -> Figure:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    for number, draw in enumerate(CURVES):
        draw(figure.add_subplot(2, 2, number + 1), reports)
    return figure
