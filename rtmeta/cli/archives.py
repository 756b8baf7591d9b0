"""What the commands that go through an archive share: their options, their cache and their outputs."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtmeta import Error, OptionError
from rtmeta.cli.console import complain, progress_bar, quiet_libraries
from rtmeta.output import atomic_write, printable
from rtmeta.overwriting import Kind, check_output

if TYPE_CHECKING:
    from rtmeta.triage import Queue, Ranking, Run

CACHE_NAME = "rtmeta-cache.sqlite"
RECOGNIZER_HELP = "embedding (the default), gmm-ubm, fast-gmm, or your own as module:Class or file.py:Class."
_FAULTS_SHOWN = 5

Archive = Annotated[list[str], typer.Argument(metavar="ARCHIVE...", help="Folders, audio files or fsspec URLs.")]
Speakers = Annotated[Path, typer.Option(help="The file that rtmeta enroll wrote.")]
Recognizer = Annotated[str, typer.Option(help=RECOGNIZER_HELP, show_default=False)]
Out = Annotated[Path | None, typer.Option(help="The CSV file to write; by default it is printed.")]
Report = Annotated[Path | None, typer.Option(help="Also write an HTML page with plots, costs and players.")]
Cache = Annotated[Path | None, typer.Option(help=f"Where work is kept for later runs; {CACHE_NAME} beside --out.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Keep nothing, and reuse nothing.")]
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
) -> "Run":
    from rtmeta.triage import Run

    if cache and no_cache:
        raise OptionError("choose one of --cache and --no-cache")
    if scheduler:
        logging.disable()  # Dask logs tracebacks of the faults that we report in a line.
    if out and not (cache or no_cache) and (out.is_file() or not out.exists()) and out.parent != Path("/dev"):
        cache = out.with_name(CACHE_NAME)
    return Run(cache=cache, jobs=jobs, scheduler=scheduler, sample_rate=rate, encoding=encoding, progress=progress_bar)


def deliver(
    work: Callable[[], "Queue | Ranking"],
    run: "Run",
    out: Path | None,
    report: Path | None,
    inputs: Sequence[str | Path | None],
) -> None:
    """The outputs are opened first, so that a bad path is reported before the long work."""
    from rtmeta.triage.report import write_page
    from rtmeta.triage.survey import OVER_BUDGET

    if run.cache:
        check_output(run.cache, None, [*inputs, out, report])
    cache_is_new = run.cache is not None and not Path(run.cache).exists()
    if report:
        import rtmeta.triage.plots  # noqa: F401  A missing extra is reported now too.
    with quiet_libraries(), ExitStack() as later:
        page = (
            later.enter_context(atomic_write(report, Kind.PAGE, inputs=[*inputs, out], private=True))
            if report
            else None
        )
        with ExitStack() as sooner:
            table = sooner.enter_context(atomic_write(out, inputs=inputs)) if out else sys.stdout
            listing = work()
            unreadable = listing.having("unreadable")
            if len(unreadable) == len(listing):
                raise Error(f"no file could be read: {unreadable[0].path}: {unreadable[0].reason}")
            listing.write(table)
        if page:
            write_page(listing, page, run)
    for entry in unreadable[:_FAULTS_SHOWN]:
        complain(f"{entry.path}: {entry.reason}")
    counts = [(len(listing.having(status)), status) for status in ("scored", "kept", "discarded", "unreadable")]
    fates, reused = ", ".join(f"{n:,} {status}" for n, status in counts if n), listing.costs[0].reused
    print(f"Files: {fates}." + f" Measures of {reused:,} came from the cache." * bool(reused), file=sys.stderr)
    if passed_over := sum(entry.reason == OVER_BUDGET for entry in listing):
        print(f"Outside the budget: {passed_over:,}. A larger --keep includes them.", file=sys.stderr)
    if cache_is_new:
        print(f"{printable(str(run.cache))} holds every file's voiceprint: delete it when done.", file=sys.stderr)
