"""An evaluation as one HTML page that needs no other file."""

from functools import partial

from rtmeta.reports import page
from rtmeta.reports.canvas import line_colour, panel
from rtmeta.training.evaluation import Evaluation, summary
from rtmeta.training.plots import CURVES

_ADVICE = (
    "To choose settings, find the cell whose share of wrong answers you can bear and whose share of unknown your "
    "fallback can take, and pass its min_confidence and max_speech_s to Engine.stream."
)


def _table(table: summary.Table, note: str = "") -> page.Html:
    return page.table(table.title, table.header, table.rows, note=note)


def to_html(evaluation: Evaluation) -> str:
    """It needs the `plot` extra."""
    reports = evaluation.reports
    settings = {
        "Manifest": evaluation.manifest,
        **evaluation.settings,
        "Models": list(dict.fromkeys(report.model for report in reports)),
        "Conditions": list(dict.fromkeys(report.condition for report in reports)),
    }
    parts = [page.settings_list(settings), *(page.element("p", note) for note in (summary.LEGEND, *evaluation.notes))]
    if len(reports) > 1:
        parts.append(_table(summary.comparison(evaluation)))
    parts.append(page.legend((summary.name_of(report), line_colour(n)) for n, report in enumerate(reports)))
    parts.append(page.side_by_side(panel(partial(draw, reports=reports)) for draw in CURVES))
    for report in reports:
        parts += [page.element("h2", summary.name_of(report)), *map(_table, summary.group_tables(report))]
        if report.by_setting:
            parts.append(_table(summary.settings_table(report), _ADVICE))
        parts += [page.side_by_side(map(_table, summary.curve_tables(report))), _table(summary.confusion_table(report))]
    return page.document(f"rtmeta on {evaluation.manifest}", parts)
