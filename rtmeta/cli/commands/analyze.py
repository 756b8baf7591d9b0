"""`rtmeta analyze`: a decision on each file, or an early one on a pipe."""

from pathlib import Path
from typing import Annotated

import typer

from rtmeta import OptionError
from rtmeta.cli import options
from rtmeta.cli.console import complain, quiet_libraries
from rtmeta.overwriting import Kind, check_output


def command(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Audio files, folders, or - for a pipe.")],
    model: Annotated[list[str] | None, typer.Option(help=f"{options.MODEL_HELP} Repeat it for several.")] = None,
    json: options.Json = False,
    csv: options.Csv = False,
    channel: options.Channel = None,
    rate: options.Rate = None,
    encoding: options.Encoding = None,
    min_confidence: options.MinConfidence = None,
    sampling_rate: Annotated[float | None, typer.Option(help="The largest share of frames to classify.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw how one file was decided, to a PNG, SVG or PDF.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Processes to use; by default one per core.")] = None,
) -> None:
    """Say how the voice in each file sounds, with a result per channel. A pipe is answered as soon as possible."""
    from rtmeta.audio.files import find_audio
    from rtmeta.bundled import DEFAULT_MODEL
    from rtmeta.cli.analysis import Analyzer
    from rtmeta.cli.report import Report
    from rtmeta.cli.rows import RowFormat
    from rtmeta.core.pcm import bytes_per_sample
    from rtmeta.workers import usable_cores

    kind, models = options.chosen_format(json=json, csv=csv), list(dict.fromkeys(model or [DEFAULT_MODEL]))
    if options.STDIN in paths and (len(paths) > 1 or plot):
        raise OptionError("a pipe goes alone, with no other path and no --plot")
    if plot:
        from rtmeta.reports.decision import plot_decisions  # A missing extra is reported before the work.

        check_output(plot, Kind.PLOT, [*paths, *models])
    analyzer = Analyzer(models, rate, encoding, channel, min_confidence, sampling_rate)
    analyzer.engines[0].min_confidence(min_confidence)  # A bad option gets one line, not one per file.
    bytes_per_sample(encoding or "s16le")

    found = {path: [path] if path == options.STDIN else list(find_audio([path])) for path in paths}
    files = [file for path in paths for file in found[path]]
    for path in found:
        if not found[path]:
            complain(f"{path}: no audio files in this folder")
    if plot and len(files) != 1:
        raise OptionError(f"--plot draws one file, not {len(files)}")
    labels = [label for engine in analyzer.engines for label in engine.labels]
    report = Report(analyzer, RowFormat(kind, files, models, labels))

    with quiet_libraries():
        if files == [options.STDIN]:
            report.print_pipe()
        elif not (report.print_files(files, jobs or usable_cores()) and all(found.values())):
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
                min_confidence=min_confidence,
            )
