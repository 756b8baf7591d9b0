"""The first pass of every search and triage: measure each file, and keep a few numbers about it."""

from collections.abc import Iterator, Sequence

import numpy as np

from rtmeta.core.compiled import Floats
from rtmeta.core.errors import ModelError, OptionError
from rtmeta.speakers.background import background, cohort_cosine
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.recognizers import DEFAULT_RECOGNIZER
from rtmeta.triage.archive import Archive, places_of
from rtmeta.triage.fusion import Fusion, clues
from rtmeta.triage.jobs import Measuring
from rtmeta.triage.measures import EMBEDDING, SPEECH_SHARE, Measures, summarise
from rtmeta.triage.remote import without_password
from rtmeta.triage.running import Batch, Runner

DEFAULT_KEEP = 0.1
NO_SPEECH, OVER_BUDGET, OTHER_LABEL = "no speech", "outside the budget", "another label"
ONLY_EXCLUDED = "no speech but that of excluded speakers"
_RULED_OUT = 100  # log odds
_WINDOWS_AT_ONCE = 256
_MOST_PLACES = 10


def checked_share(keep: float) -> float:
    if not 0 < keep <= 1:
        raise OptionError(f"keep is a share of the files, above 0 and at most 1 (0.1 is a tenth), not {keep}")
    return keep


def budget(keep: float, files: int) -> int:
    return max(1, int(keep * files + 1e-6))


def described(archive: Archive, share: float, runner: Runner) -> dict[str, str | Sequence[str]]:
    """The settings that every search and triage has, in words."""
    places, files = [without_password(place) for place in places_of(archive)], len(runner.files)
    bare = {"Sample rate with no header": runner.run.sample_rate, "Encoding with no header": runner.run.encoding}
    return {
        "Archive": places
        if len(places) <= _MOST_PLACES
        else [*places[:_MOST_PLACES], f"{len(places) - _MOST_PLACES:,} more"],
        "Budget": "No limit"
        if share == 1
        else f"{share:g} of the files: at most {budget(share, files):,} of {files:,}",
        **{name: str(value) for name, value in bare.items() if value},
    }


def measuring(runner: Runner) -> Iterator[Batch]:
    return runner.stage("Measuring", Measuring(), range(len(runner.files)))


def survey(runner: Runner) -> dict[int, Measures]:
    """By the number of each file that could be read."""
    return {number: summarise(rows) for batch in measuring(runner) for number, rows in batch}


def _centres(speakers: Speakers) -> Floats:
    centres = speakers.models_of(DEFAULT_RECOGNIZER).get("centres", np.empty(0))
    if centres.shape != (len(speakers.names), background("embeddings").shape[1]):
        raise ModelError("the speakers' models are damaged: run rtmeta enroll again")
    return centres


def survey_for(
    runner: Runner, speakers: Speakers, fusion: Fusion, excluded: Speakers | None = None
) -> tuple[dict[int, Measures], Floats]:
    """The same, and for each file the clues of its most promising window, if it can be one more like the `speakers`
    than like anyone `excluded`."""
    centres, rivals = _centres(speakers), _centres(excluded) if excluded else None
    measures, best = {}, np.zeros((len(runner.files), len(fusion.weights)), np.float32)
    centres_cohort = cohort_cosine(centres)
    for batch in measuring(runner):
        windows = np.concatenate([rows for _, rows in batch])
        parts = np.array_split(windows, len(windows) // _WINDOWS_AT_ONCE + 1)
        found = np.concatenate([clues(part, centres, centres_cohort) for part in parts])
        priorities, first = found @ fusion.weights - 2 * _RULED_OUT * (windows[:, SPEECH_SHARE] == 0), 0
        if rivals is not None:
            priorities -= _RULED_OUT * ((windows[:, EMBEDDING:] @ rivals.T).max(axis=1) > found[:, 0])
        for number, rows in batch:
            measures[number] = summarise(rows)
            best[number] = found[first + priorities[first : first + len(rows)].argmax()]
            first += len(rows)
    return measures, best
