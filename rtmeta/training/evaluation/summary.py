"""An evaluation as tables of text, for the terminal and the page alike."""

from collections.abc import Iterable
from dataclasses import dataclass

from rtmeta.training.evaluation import Evaluation
from rtmeta.training.evaluation.scoring import Figures, Live, Report
from rtmeta.training.evaluation.trials import CONFIDENCES, DEADLINES_S, SAMPLING_WAIT_S

LEGEND = (
    "Rates are in per cent, with each label counting the same; brackets hold 95% intervals over speakers. "
    "Wrong, unknown and the wait from the start of speech are those of live streams. "
    "Error is that of a forced choice, with no unknown."
)
_FIGURE_COLUMNS = ("Files", "Speakers", "Wrong", "Unknown", "Wait s", "Error at 1 s", "Error, whole")


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]


def name_of(report: Report) -> str:
    return report.model if report.condition == "recorded" else f"{report.model}, {report.condition}"


def _wait(live: Live) -> str:
    return "-" if live.median_wait_s is None else f"{live.median_wait_s:.2f}"


def _figures_table(title: str, heading: str, groups: Iterable[tuple[str, Figures]]) -> Table:
    rows = [
        (name, f.recordings, f.speakers, f.live.wrong, f.live.unknown, _wait(f.live), f.error_1s, f.error_whole)
        for name, f in groups
    ]
    return Table(title, (heading, *_FIGURE_COLUMNS), [tuple("-" if c is None else str(c) for c in row) for row in rows])


def comparison(evaluation: Evaluation) -> Table:
    return _figures_table("Side by side", "Model", ((name_of(r), r.overall) for r in evaluation.reports))


def group_tables(report: Report) -> list[Table]:
    title = f"At min_confidence {report.min_confidence:g} and max_speech_s {report.max_speech_s:g}"
    return [
        _figures_table(title, report.label_column, [("(all)", report.overall), *report.by_label.items()]),
        *(_figures_table(f"By {name}", name, groups.items()) for name, groups in report.by_column.items()),
    ]


def settings_table(report: Report) -> Table:
    cells = {
        (at.min_confidence, at.max_speech_s): (
            f"{100 * at.live.wrong.value:.1f} / {100 * at.live.unknown.value:.1f} / {_wait(at.live)}"
        )
        for at in report.by_setting
    }
    return Table(
        "Wrong % / unknown % / median wait s, by confidence and deadline",
        ("min_confidence", *(f"max_speech_s {deadline_s:g}" for deadline_s in DEADLINES_S)),
        [(f"{c:g}", *(cells[c, deadline_s] for deadline_s in DEADLINES_S)) for c in CONFIDENCES],
    )


def curve_tables(report: Report) -> list[Table]:
    bands = [
        (f"{band.low:g} to {band.high:g}", str(band.answers), f"{100 * band.claimed:.1f}", str(band.right))
        for band in report.calibration
    ]
    waits = [(f"{at.wait_s:g}", str(at.error)) for at in report.by_wait]
    rates = [
        (f"1:{1 / at.sampling_rate:.0f}", f"{100 * at.kept_share:.1f}", str(at.error)) for at in report.by_sampling_rate
    ]
    tables = [
        Table("Calibration of the live answers", ("Confidence", "Answers", "Claimed", "Right"), [*bands]),
        Table("Error against waiting time", ("Wait s", "Error"), [*waits]),
        Table(f"Error at {SAMPLING_WAIT_S:g} s against sampling rate", ("Rate", "Frames kept", "Error"), [*rates]),
    ]
    return [tables[0], *(table for table in tables[1:] if table.rows)]


def confusion_table(report: Report) -> Table:
    rows = [
        (label, ", ".join(f"{given} {count}" for given, count in sorted(counts.items(), key=lambda item: -item[1])))
        for label, counts in report.confusion.items()
    ]
    return Table("What each label was called", (report.label_column, "Live answers"), [*rows])
