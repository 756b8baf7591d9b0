"""`rtmeta analyze`: a decision on each file, or an early one on a pipe."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rtmeta import OptionError
from rtmeta.cli import options
from rtmeta.cli.console import quiet_libraries
from rtmeta.overwriting import STDIN, Kind, check_output


def command(
    paths: options.Paths,
    model: Annotated[list[str] | None, typer.Option(help=f"{options.MODEL_HELP} Repeat it for several.")] = None,
    json: options.Json = False,
    csv: options.Csv = False,
    channel: options.Channel = None,
    downmix: options.Downmix = False,
    rate: options.Rate = None,
    encoding: options.Encoding = None,
    min_confidence: options.MinConfidence = None,
    sampling_rate: Annotated[float | None, typer.Option(help="The largest share of frames to classify.")] = None,
    exclude: options.Exclude = None,
    plot: Annotated[Path | None, typer.Option(help="Draw how one file was decided, to a PNG, SVG or PDF.")] = None,
    jobs: options.Jobs = None,
) -> None:
    """Say how the voice in each file sounds, with a result per channel. A pipe is answered as soon as possible."""
    from rtmeta.bundled import DEFAULT_MODEL
    from rtmeta.cli.analysis import Analyzer
    from rtmeta.cli.batch import Batch
    from rtmeta.cli.rows import RowFormat
    from rtmeta.core.pcm import bytes_per_sample

    kind, models = options.chosen_format(json=json, csv=csv), list(dict.fromkeys(model or [DEFAULT_MODEL]))
    if STDIN in paths and plot:
        raise OptionError("--plot needs a file, not a pipe")
    if exclude and plot:
        raise OptionError("--plot draws the whole file, so it does not go with --exclude")
    if plot:
        from rtmeta.reports.decision import plot_decisions  # A missing extra is reported before the work.

        check_output(plot, Kind.PLOT, [*paths, *models])
    analyzer = Analyzer(models, rate, encoding, channel, downmix, min_confidence, sampling_rate, exclude)
    _ = analyzer.leave_out
    analyzer.engines[0].min_confidence(min_confidence)  # A bad option gets one line, not one per file.
    bytes_per_sample(encoding or "s16le")

    batch = Batch(paths, jobs)
    files = batch.files
    if plot and len(files) != 1:
        raise OptionError(f"--plot draws one file, not {len(files)}")
    labels = [label for engine in analyzer.engines for label in engine.labels]
    row_format = RowFormat(kind, files, models, labels)

    with quiet_libraries():
        if files == [STDIN] and not exclude:
            texts = (row_format.lines([row]) for row in analyzer.pipe())
        else:
            work = partial(analyzer.lines, row_format)
            texts = ("".join(lines) for lines in batch.results(work, analyzer.engines, "Analysing"))
        with closing(texts):
            for count, text in enumerate(texts):
                print(("" if count else row_format.header()) + text, end="", flush=True)
        if not batch.is_complete:
            raise typer.Exit(1)
        if plot:
            channels = list(dict.fromkeys(row.channel for row in analyzer.whole_file(files[0])))
            plot_decisions(
                analyzer.engines,
                files[0],
                channels,
                plot,
                sample_rate=rate,
                encoding=encoding,
                downmix=downmix,
                min_confidence=min_confidence,
            )
