"""`rtmeta frames`: what the network hears, row by row."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from rtmeta.bundled import DEFAULT_MODEL
from rtmeta.cli import options
from rtmeta.cli.console import quiet_libraries
from rtmeta.output import atomic_write
from rtmeta.overwriting import Kind, check_output


def command(
    path: Annotated[str, typer.Argument(metavar="FILE", help="An audio file, or - for a pipe.")],
    model: options.Model = DEFAULT_MODEL,
    json: options.Json = False,
    csv: options.Csv = False,
    embedding: Annotated[bool, typer.Option("--embedding", help="Add the speaker embedding's columns.")] = False,
    out: Annotated[Path | None, typer.Option(help="Write to this file, as JSON lines if its name says so.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw the rows, to a PNG, SVG or PDF.")] = None,
    channel: options.Channel = None,
    downmix: options.Downmix = False,
    rate: options.Rate = None,
    encoding: options.Encoding = None,
) -> None:
    """Give speech, music, pitch, level and each label's probability every 30 ms, as CSV or JSON lines."""
    from rtmeta import Engine
    from rtmeta.reports.frame_formats import csv_header, frame_lines

    is_json_name = out is not None and out.suffix.lower() in (".json", ".jsonl")
    kind = options.chosen_format("json" if is_json_name else "csv", json=json, csv=csv)
    drawn = None
    if plot:
        from rtmeta.reports.canvas import plot_format
        from rtmeta.reports.frames import FramePlot

        plot_format(plot)
        check_output(plot, Kind.PLOT, [path, model, out])
        drawn = FramePlot()
    source = options.source_arguments(path, rate, encoding)
    batches = Engine(model).frame_batches(**source, channel=channel, downmix=downmix)
    with atomic_write(out, inputs=[path, model]) if out else nullcontext(sys.stdout) as file, quiet_libraries():
        for count, (number, frames) in enumerate(batches):
            if count == 0 and kind == "csv":
                file.write(csv_header(frames, embedding))
            file.write(frame_lines(number, frames, kind, embedding))
            file.flush()
            if drawn:
                drawn.add(number, frames)
    if plot and drawn:
        drawn.save(path, plot)
