"""`rtmeta refit`: fit the learned triage to labelled files."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rtmeta.cli import archives, options
from rtmeta.cli.console import quiet_libraries
from rtmeta.output import printable
from rtmeta.overwriting import Kind, Place, check_output


def command(
    archive: archives.Archive,
    speakers: archives.Speakers,
    labels: Annotated[Path, typer.Option(help="A table with the columns path and speaker, empty for strangers.")],
    out: Annotated[Path, typer.Option(help="The file to write, for rtmeta search --fusion.")] = Path("fusion.json"),
    recognizer: archives.Recognizer = "embedding",
    cache: archives.Cache = None,
    no_cache: archives.NoCache = False,
    jobs: archives.Jobs = None,
    scheduler: archives.Scheduler = None,
    rate: options.Rate = None,
    encoding: options.Encoding = None,
) -> None:
    """Learn from your own labelled files which ones are worth sending to the speaker recogniser."""
    from rtmeta.triage import refit

    run = archives.plan_run(out, cache, no_cache, jobs, scheduler, rate, encoding)
    inputs: list[Place] = [*archive, speakers, labels, archives.recognizer_file(recognizer)]
    check_output(out, Kind.FUSION, inputs)
    with quiet_libraries(), archives.resumable(run, [*inputs, out]) as run:
        fusion = refit(archive, speakers, labels, recognizer=recognizer, run=run)
        fusion.save(out)
    for note in fusion.notes:
        print(printable(note), file=sys.stderr)
    print(f"Search with --fusion {printable(str(out))}", file=sys.stderr)
