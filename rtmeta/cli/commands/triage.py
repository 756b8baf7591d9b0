"""`rtmeta triage`: list the files of an archive that are worth more work."""

import math
from functools import partial
from typing import Annotated

import typer

from rtmeta.bundled import DEFAULT_MODEL
from rtmeta.cli import archives, options


def command(
    archive: archives.Archive,
    keep: Annotated[
        float | None, typer.Option(help="The largest share of files to keep: 0.1, or with a filter all that pass.")
    ] = None,
    out: archives.Out = None,
    json: options.Json = False,
    label: Annotated[list[str] | None, typer.Option(help="Keep only voices with this label. May be repeated.")] = None,
    model: options.Model = DEFAULT_MODEL,
    min_confidence: options.MinConfidence = None,
    min_snr: archives.MinSnr = None,
    min_quality: archives.MinQuality = None,
    report: archives.Report = None,
    cache: archives.Cache = None,
    no_cache: archives.NoCache = False,
    jobs: archives.Jobs = None,
    scheduler: archives.Scheduler = None,
    rate: options.Rate = None,
    encoding: options.Encoding = None,
) -> None:
    """Rank an archive by usable speech and list what to keep. No recording is moved or deleted."""
    from rtmeta.triage import Box, rank

    snr_db, quality = (-math.inf if value is None else value for value in (min_snr, min_quality))
    run = archives.plan_run(out, cache, no_cache, jobs, scheduler, rate, encoding)
    work = partial(
        rank,
        archive,
        keep=keep,
        labels=label or (),
        model=model,
        min_confidence=min_confidence,
        box=Box(snr_db=snr_db, quality=quality),
    )
    archives.deliver(work, run, out, report, [*archive, model], json)
