"""`rtmeta segment`: a timeline of each recording."""

import sys
from contextlib import closing, nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from rtmeta import OptionError
from rtmeta.bundled import DEFAULT_MODEL
from rtmeta.cli import options
from rtmeta.cli.console import quiet_libraries
from rtmeta.output import atomic_write
from rtmeta.overwriting import Kind, check_output

_FORMAT_BY_SUFFIX = {".json": "json", ".jsonl": "json", ".csv": "csv", ".rttm": "rttm", ".textgrid": "textgrid"}


def command(
    paths: options.Paths,
    model: options.Model = DEFAULT_MODEL,
    json: options.Json = False,
    csv: options.Csv = False,
    rttm: Annotated[bool, typer.Option("--rttm", help="Print RTTM.")] = False,
    textgrid: Annotated[bool, typer.Option("--textgrid", help="Print a Praat TextGrid.")] = False,
    shares: Annotated[
        bool, typer.Option("--shares", help="Give only each label's share of the speaking time.")
    ] = False,
    diarize: Annotated[bool, typer.Option("--diarize", help="Tell the speakers apart: who spoke when.")] = False,
    max_speakers: Annotated[
        int | None, typer.Option(help="The most speakers on a channel, by default 8. It implies --diarize.")
    ] = None,
    speakers: Annotated[
        Path | None, typer.Option(help="Name these speakers: a file from rtmeta enroll. It implies --diarize.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write to this file, in the format that its name implies.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw one file's timeline, to a PNG, SVG or PDF.")] = None,
    channel: options.Channel = None,
    downmix: options.Downmix = False,
    rate: options.Rate = None,
    encoding: options.Encoding = None,
    min_confidence: options.MinConfidence = None,
    jobs: options.Jobs = None,
) -> None:
    """Lay out each channel of each recording as stretches of female, male, unknown and non-speech."""
    from rtmeta.cli.batch import Batch
    from rtmeta.cli.timelines import TimelineMaker
    from rtmeta.core.pcm import bytes_per_sample
    from rtmeta.core.resample import RATE_HZ
    from rtmeta.reports.timeline_formats import TimelineFormat
    from rtmeta.tasks.turns import Diarizer

    # What can be refused is refused before the work, which uses a pipe up.
    implied = _FORMAT_BY_SUFFIX.get(out.suffix.lower() if out else "", "table")
    kind = options.chosen_format(implied, json=json, csv=csv, rttm=rttm, textgrid=textgrid)
    if plot:
        from rtmeta.reports.canvas import plot_format
        from rtmeta.reports.timeline import plot_timeline

        plot_format(plot)
        check_output(plot, Kind.PLOT, [*paths, model, speakers, out])
    diarize = diarize or max_speakers is not None or speakers is not None
    maker = TimelineMaker(model, rate, encoding, channel, downmix, min_confidence, diarize, max_speakers, speakers)
    if diarize:
        _ = Diarizer(maker.engine.runner(RATE_HZ), max_speakers), maker.segment
    maker.engine.min_confidence(min_confidence)
    bytes_per_sample(encoding or "s16le")
    batch = Batch(paths, jobs)
    if plot and len(batch.files) != 1:
        raise OptionError(f"--plot draws one file, not {len(batch.files)}")
    with_paths = len(paths) > 1 or batch.files != paths
    timelines = TimelineFormat(
        kind, batch.files, maker.engine.labels, only_shares=shares, with_paths=with_paths, with_speakers=diarize
    )

    segments = None
    with atomic_write(out, inputs=[*batch.files, model, speakers]) if out else nullcontext(sys.stdout) as file:
        with quiet_libraries(), closing(batch.results(maker.timeline, [maker.engine], "Segmenting")) as results:
            for path, segments in chain.from_iterable(results):
                file.write(timelines.lines(path, segments))
        if segments is None:
            raise typer.Exit(1)  # An earlier result stays.
        file.write(timelines.ending())
    if plot:
        plot_timeline(segments, maker.engine.labels, path, plot)
    if not batch.is_complete:
        raise typer.Exit(1)
