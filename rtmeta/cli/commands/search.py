"""`rtmeta search`: rank an archive's files by how surely an enrolled speaker speaks in them."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, cast

import typer

from rtmeta import OptionError
from rtmeta.cli import archives, options


class Kind(StrEnum):
    learned = "learned"
    box = "box"
    random = "random"
    none = "none"


def command(
    archive: archives.Archive,
    speakers: archives.Speakers,
    keep: Annotated[
        float | None, typer.Option(help="The largest share of files to recognise: 0.1, or no limit for box and none.")
    ] = None,
    out: archives.Out = None,
    json: options.Json = False,
    exclude: options.Exclude = None,
    recognizer: archives.Recognizer = "embedding",
    triage: Annotated[Kind, typer.Option(help="How files are chosen for the recogniser.")] = Kind.learned,
    fusion: Annotated[Path | None, typer.Option(help="Learned triage from rtmeta refit.")] = None,
    min_snr: archives.MinSnr = None,
    min_quality: archives.MinQuality = None,
    min_fast_score: Annotated[float | None, typer.Option(help="Discard files with at most this fast score.")] = None,
    richness: Annotated[
        float | None, typer.Option(help="The share of files expected from enrolled speakers: 0.03 each, up to 0.1.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For random triage.")] = 0,
    report: archives.Report = None,
    cache: archives.Cache = None,
    no_cache: archives.NoCache = False,
    jobs: archives.Jobs = None,
    scheduler: archives.Scheduler = None,
    rate: options.Rate = None,
    encoding: options.Encoding = None,
) -> None:
    """Find enrolled speakers in an archive, scoring only its most promising files.

    The three --min options are the thresholds of --triage box: 25, 3 and 0 by default.
    """
    from rtmeta.triage import Box, Fusion, search
    from rtmeta.triage.searching import Triage

    given = {"snr_db": min_snr, "quality": min_quality, "fast_score": min_fast_score}
    thresholds = {name: value for name, value in given.items() if value is not None}
    if thresholds and triage != Kind.box:
        raise OptionError("--min-snr, --min-quality and --min-fast-score go with --triage box")
    if fusion and triage != Kind.learned:
        raise OptionError("--fusion goes with --triage learned")
    rule = Box(**thresholds) if thresholds else Fusion.load(fusion) if fusion else cast(Triage, triage.value)
    run = archives.plan_run(out, cache, no_cache, jobs, scheduler, rate, encoding)
    work = partial(
        search,
        archive,
        speakers,
        keep=keep,
        triage=rule,
        recognizer=recognizer,
        richness=richness,
        seed=seed,
        exclude=exclude,
    )
    archives.deliver(
        work, run, out, report, [*archive, speakers, exclude, fusion, archives.recognizer_file(recognizer)], json
    )
