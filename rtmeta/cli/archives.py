"""What the commands that go through an archive share: their options, their cache and their outputs."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtmeta import Error, OptionError
from rtmeta.cli.console import complain, progress_bar, quiet_libraries
from rtmeta.output import atomic_write, printable
from rtmeta.overwriting import Kind, Place, check_output, is_standard_output

if TYPE_CHECKING:
    from rtmeta.triage import Queue, Ranking, Run

CACHE_NAME = "rtmeta-cache.sqlite"
RECOGNIZER_HELP = "embedding (the default), gmm-ubm, fast-gmm, or your own as module:Class or file.py:Class."
_FAULTS_SHOWN = 5

Archive = Annotated[
    list[str],
    typer.Argument(
        metavar="ARCHIVE...", help="Folders, audio files, fsspec URLs, or lists of them: .txt, .csv, or - for a pipe."
    ),
]
Speakers = Annotated[Path, typer.Option(help="The file that rtmeta enroll wrote.")]
Recognizer = Annotated[str, typer.Option(help=RECOGNIZER_HELP, show_default=False)]
Out = Annotated[
    Path | None, typer.Option(help="The file to write: CSV, or JSON if so named. By default it is printed.")
]
Report = Annotated[Path | None, typer.Option(help="Also write an HTML page with plots, costs and players.")]
Cache = Annotated[Path | None, typer.Option(help="Keep the work, with every file's voiceprint, here for later runs.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Store nothing, not even to resume from.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes to use; by default one per core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
MinSnr = Annotated[float | None, typer.Option(help="Discard files with at most this SNR in dB.")]
MinQuality = Annotated[float | None, typer.Option(help="Discard files with at most this quality, from 1 to 5.")]


def plan_run(
    out: Path | None,
    cache: Path | None,
    no_cache: bool,
    jobs: int | None,
    scheduler: str | None,
    rate: int | None,
    encoding: str | None,
) -> Run:
    from rtmeta.triage import Run

    if cache and no_cache:
        raise OptionError("choose one of --cache and --no-cache")
    if scheduler:
        logging.disable()  # Dask logs tracebacks of the faults that we report in a line.
    keep_cache = cache is not None
    if out and not (cache or no_cache or is_standard_output(out)) and (out.is_file() or not out.exists()):
        cache = out.with_name(CACHE_NAME)
    return Run(cache=cache, keep_cache=keep_cache, jobs=jobs, scheduler=scheduler, sample_rate=rate, encoding=encoding)


def recognizer_file(recognizer: str) -> str:
    """The source of a plug-in that is given as file.py:Class, since it is an input too."""
    return recognizer.rpartition(":")[0]


@contextmanager
def resumable(run: Run, other_files: Sequence[Place | None]) -> Iterator[Run]:
    """Say where voiceprints go before the first is stored. Unless asked for, they stay only to resume from."""
    from rtmeta.triage.cache import discard_cache

    if run.cache is None:
        yield replace(run, progress=progress_bar)
        return
    check_output(run.cache, None, other_files)
    name = printable(str(run.cache))
    lasting = f"{name} holds every file's voiceprint: delete it when done."
    passing = f"{name} holds every file's voiceprint until this run ends, so that it can be resumed."
    notices = [lasting if run.keep_cache else passing]

    def progress(stage: str, files: float) -> AbstractContextManager[Callable[[float], None]]:
        if notices:
            print(notices.pop(), file=sys.stderr, flush=True)
        return progress_bar(stage, files)

    is_resumable = False
    try:
        yield replace(run, progress=progress)
    except BaseException as error:
        # A mistake that is found before the work must not cost an earlier run its progress.
        is_resumable = bool(notices) or not isinstance(error, OptionError)
        raise
    finally:
        if not run.keep_cache:
            discard_cache(run.cache, only_if_empty=is_resumable)
    if Path(run.cache).exists() and (notices or not run.keep_cache):
        print(lasting, file=sys.stderr)


def deliver(
    work: Callable[..., Queue | Ranking],
    run: Run,
    out: Path | None,
    report: Path | None,
    inputs: Sequence[Place | None],
    as_json: bool,
) -> None:
    """`work` takes the keyword `run`. The outputs are opened first, so that a bad path is reported at once."""
    from rtmeta.triage.report import write_page
    from rtmeta.triage.results import implies_json
    from rtmeta.triage.survey import OVER_BUDGET

    if report:
        import rtmeta.triage.plots  # noqa: F401  A missing extra is reported now too.
    with quiet_libraries(), resumable(run, [*inputs, out, report]) as run, ExitStack() as later:
        if report:
            page = later.enter_context(atomic_write(report, Kind.PAGE, inputs=[*inputs, out], private=True))
        with atomic_write(out, inputs=inputs) if out else nullcontext(sys.stdout) as table:
            listing = work(run=run)
            unreadable = listing.having("unreadable")
            if len(unreadable) == len(listing):
                raise Error(f"no file could be read: {unreadable[0].path}: {unreadable[0].reason}")
            listing.write(table, as_json=as_json or bool(out and implies_json(out)))
        if report:
            write_page(listing, page, run)
    for note in listing.notes:
        complain(note)
    for entry in unreadable[:_FAULTS_SHOWN]:
        complain(f"{entry.path}: {entry.reason}")
    reused = listing.costs[0].reused
    print(
        f"Files: {listing.tally()}." + f" Measures of {reused:,} came from the cache." * bool(reused), file=sys.stderr
    )
    if passed_over := sum(entry.reason == OVER_BUDGET for entry in listing):
        print(f"Outside the budget: {passed_over:,}. A larger --keep includes them.", file=sys.stderr)
