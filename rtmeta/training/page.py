"""An evaluation as one HTML page that needs no other file."""

import base64
import io
from html import escape

from rtmeta.training.evaluation import Evaluation, summary
from rtmeta.training.plots import overview

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 68rem; margin: 2rem auto;
  padding: 0 1rem }
h1 { overflow-wrap: anywhere } h2 { margin-top: 2.5rem; border-top: 2px solid #1c2430; padding-top: .6rem }
img { width: 100% } section { overflow-x: auto } .row { display: flex; flex-wrap: wrap; gap: 0 2.5rem }
table { border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; padding: .3rem 0 }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #dde2e8 }
th:first-child, td:first-child { text-align: left; padding-left: 0 } tbody tr:hover { background: #f2f5f9 }
"""
_ADVICE = (
    "To choose settings, find the cell whose share of wrong answers you can bear and whose share of unknown your "
    "fallback can take, and pass its <code>min_confidence</code> and <code>max_speech_s</code> to "
    "<code>Engine.stream</code>."
)


def _table(table: summary.Table) -> str:
    head = "".join(f"<th>{escape(cell)}</th>" for cell in table.header)
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>\n" for row in table.rows)
    caption = f"<caption>{escape(table.title)}</caption>"
    return f"<section><table>{caption}<thead><tr>{head}</tr></thead>\n<tbody>{body}</tbody></table></section>"


def to_html(evaluation: Evaluation) -> str:
    """It needs the `plot` extra."""
    drawing = io.BytesIO()
    overview(evaluation.reports).savefig(drawing, format="svg", metadata={"Date": None})
    title = f"rtmeta on {escape(evaluation.manifest)}"
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        *(f"<p>{escape(text)}</p>" for text in (summary.LEGEND, *evaluation.notes)),
        _table(summary.comparison(evaluation)) if len(evaluation.reports) > 1 else "",
        '<img alt="Plots of the tables below: settings, waiting time, calibration and sampling rate" '
        f'src="data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}">',
    ]
    for report in evaluation.reports:
        parts += [f"<h2>{escape(summary.name_of(report))}</h2>", *map(_table, summary.group_tables(report))]
        parts += [f"<p>{_ADVICE}</p>", _table(summary.settings_table(report))]
        parts += ['<div class="row">', *map(_table, summary.curve_tables(report)), "</div>"]
        parts += [_table(summary.confusion_table(report))]
    return "\n".join([*parts, "</html>\n"])
