"""`rtmeta segment`: a timeline of one recording."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from rtmeta.bundled import DEFAULT_MODEL
from rtmeta.cli import options
from rtmeta.cli.console import progress_bar, quiet_libraries
from rtmeta.output import atomic_write
from rtmeta.overwriting import Kind, check_output

_FORMAT_BY_SUFFIX = {".json": "json", ".jsonl": "json", ".csv": "csv", ".rttm": "rttm", ".textgrid": "textgrid"}


def command(
    path: Annotated[str, typer.Argument(help="An audio file, or - for a pipe.")],
    model: options.Model = DEFAULT_MODEL,
    json: options.Json = False,
    csv: options.Csv = False,
    rttm: Annotated[bool, typer.Option("--rttm", help="Print RTTM.")] = False,
    textgrid: Annotated[bool, typer.Option("--textgrid", help="Print a Praat TextGrid.")] = False,
    shares: Annotated[
        bool, typer.Option("--shares", help="Give only each label's share of the speaking time.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="Write to this file, in the format that its name implies.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw the timeline, to a PNG, SVG or PDF.")] = None,
    channel: options.Channel = None,
    rate: options.Rate = None,
    encoding: options.Encoding = None,
    min_confidence: options.MinConfidence = None,
) -> None:
    """Lay out each channel of a recording as stretches of female, male, unknown and non-speech."""
    from rtmeta import Engine
    from rtmeta.reports import timeline_formats as formats

    implied = _FORMAT_BY_SUFFIX.get(out.suffix.lower() if out else "", "table")
    kind = options.chosen_format(implied, json=json, csv=csv, rttm=rttm, textgrid=textgrid)
    if shares:
        formats.format_shares([], kind)  # What can be refused is refused before the work, which uses a pipe up.
    if plot:
        from rtmeta.reports.canvas import plot_format
        from rtmeta.reports.timeline import plot_timeline

        plot_format(plot)
        check_output(plot, Kind.PLOT, [path, model, out])
    engine, is_pipe = Engine(model), path == options.STDIN

    with atomic_write(out, inputs=[path, model]) if out else nullcontext(sys.stdout) as file:
        with quiet_libraries(), progress_bar("Segmenting", None):
            segments = engine.segment(
                sys.stdin.buffer if is_pipe else path,
                sample_rate=rate,
                encoding=options.pipe_encoding(rate, encoding) if is_pipe else encoding,
                channel=channel,
                min_confidence=min_confidence,
            )
        file.write(formats.format_shares(segments, kind) if shares else formats.format_timeline(segments, kind, path))
    if plot:
        plot_timeline(segments, engine.labels, path, plot)
