"""Find enrolled speakers in an archive, sending only a share of its files to the recogniser."""

import math
from typing import Literal

import numpy as np

from rtmeta.core.errors import OptionError
from rtmeta.overwriting import Place
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.recognizers import DEFAULT_RECOGNIZER, FAST_GMM, Recognizer, revision_of
from rtmeta.triage.archive import Archive, list_files
from rtmeta.triage.fusion import Box, Fusion
from rtmeta.triage.jobs import Recognising
from rtmeta.triage.results import Hit, Queue
from rtmeta.triage.running import Run, Runner, start
from rtmeta.triage.survey import (
    DEFAULT_KEEP,
    NO_SPEECH,
    ONLY_EXCLUDED,
    OVER_BUDGET,
    budget,
    checked_share,
    described,
    survey,
    survey_for,
)

Triage = Literal["learned", "box", "random", "none"] | Box | Fusion
DEFAULT_RICHNESS, _RICHNESS_PER_SPEAKER = 0.1, 0.03
_STATUS_ORDER = {"scored": 0, "discarded": 1, "unreadable": 2}


def default_richness(speakers: int) -> float:
    """A voice in a tenth of an archive's files is more often its agent than someone searched for."""
    return min(DEFAULT_RICHNESS, _RICHNESS_PER_SPEAKER * speakers)


def recognising(
    speakers: Speakers | Place,
    recognizer: str | Recognizer,
    richness: float | None,
    exclude: Speakers | Place | None = None,
) -> Recognising:
    """The recogniser's job, checked before anything is measured."""
    enrolled = Speakers.of(speakers)
    richness = default_richness(len(enrolled.names)) if richness is None else richness
    if not 0 < richness < 1:
        raise OptionError(f"richness is the share of files that enrolled speakers speak in, not {richness}")
    excluded = None if exclude is None else Speakers.of(exclude)
    job = Recognising(recognizer, enrolled, richness, revision_of(recognizer), excluded)
    if excluded and (both := sorted({*excluded.names} & {*job.speakers.names})):
        raise OptionError(f"{both[0]} is both searched for and excluded: enrol the two groups into separate files")
    job.speakers.models_of(job.name)
    return job


def _choose_learned(runner: Runner, hits: list[Hit], job: Recognising, fusion: Fusion) -> list[int]:
    measures, clues = survey_for(runner, job.speakers, fusion, job.excluded)
    priorities = (clues @ fusion.weights).tolist()
    for number, found in measures.items():
        hits[number].measures, hits[number].priority = found, priorities[number]
        hits[number].reason = "" if found.speech_s else NO_SPEECH
    return sorted((n for n in measures if measures[n].speech_s), key=lambda n: (-priorities[n], n))


def _choose_in_box(runner: Runner, hits: list[Hit], speakers: Speakers, box: Box) -> list[int]:
    measures, scores = survey(runner), {}
    for number, found in measures.items():
        hits[number].measures, hits[number].reason = found, box.objection(found)
    passed = sorted(number for number in measures if not hits[number].reason)
    for batch in runner.stage("Fast scoring", Recognising(FAST_GMM.name, speakers, DEFAULT_RICHNESS), passed):
        for number, rows in batch:
            hits[number].priority = scores[number] = float(rows[:, 1].max(initial=-math.inf))
            hits[number].reason = box.objection(measures[number], scores[number])
    return sorted((n for n in scores if not hits[n].reason), key=lambda n: (-scores[n], n))


def _choose_at_random(runner: Runner, hits: list[Hit], seed: int) -> list[int]:
    measures = survey(runner)
    for number, found in measures.items():
        hits[number].measures = found
    return [number for number in np.random.default_rng(seed).permutation(len(hits)).tolist() if number in measures]


def _recognise(runner: Runner, hits: list[Hit], job: Recognising, numbers: list[int]) -> None:
    for batch in runner.stage("Recognising", job, sorted(numbers)):
        for number, rows in batch:
            if not len(rows):
                hits[number].reason = ONLY_EXCLUDED if job.excluded else NO_SPEECH
                continue
            hit, (speaker, score, channel, time_s) = hits[number], rows[0, :4].tolist()
            hit.status, hit.speaker, hit.score = "scored", job.speakers.names[int(speaker)], score
            hit.channel, hit.time_s = int(channel), round(time_s, 2)
            hit.stretches = [(round(start_s, 2), round(end_s, 2)) for start_s, end_s in rows[:, 4:].tolist()]
            hit.probability = 1 / (1 + math.exp(-score)) if job.is_calibrated else None


def _place(hit: Hit) -> tuple[int, float]:
    merit = hit.priority if hit.score is None else hit.score
    return _STATUS_ORDER[hit.status], math.inf if merit is None else -merit


def _described_triage(triage: Triage, seed: int) -> dict[str, str]:
    if isinstance(triage, Fusion):
        return {"Triage": "learned, as refitted to your labels"}
    if isinstance(triage, Box) or triage == "box":
        return {"Triage": "box", **(triage if isinstance(triage, Box) else Box()).thresholds()}
    return {"Triage": f"random, with seed {seed}" if triage == "random" else triage}


def search(
    archive: Archive,
    speakers: Speakers | Place,
    *,
    keep: float | None = None,
    triage: Triage = "learned",
    recognizer: str | Recognizer = DEFAULT_RECOGNIZER,
    richness: float | None = None,
    seed: int = 0,
    exclude: Speakers | Place | None = None,
    run: Run | None = None,
) -> Queue:
    """Rank the files of `archive` (a folder, a file, an fsspec URL or a list of them) by their best speaker's score.

    `keep` is the largest share of files to recognise: a tenth by default, but no limit for a box or for "none".
    `richness` is the share of files expected from enrolled speakers: 0.03 for each, up to 0.1. `seed` is for random
    triage. Each party to a call is scored apart, and those who sound like a speaker of `exclude` are left out.

    >>> from rtmeta.triage import enroll
    >>> speakers = enroll({"Speaker A": ["examples/clips/female.wav"]})
    >>> [(hit.path[-10:], hit.speaker) for hit in search("examples/clips", speakers).having("scored")]
    [('female.wav', 'Speaker A')]
    """
    job = recognising(speakers, recognizer, richness, exclude)
    rule = Fusion.bundled(job.name) if triage == "learned" else Box() if triage == "box" else triage
    if isinstance(rule, str) and rule not in ("random", "none"):
        raise OptionError(f"triage is learned, box, random or none, not {rule}")
    if seed < 0:
        raise OptionError(f"the seed must be 0 or more, not {seed}")
    share = checked_share((1 if isinstance(rule, Box) else DEFAULT_KEEP) if keep is None else keep)
    share = 1 if rule == "none" else share
    files, notes = list_files(archive)
    hits = [Hit(file.path, "discarded", address=file.address) for file in files]
    most = budget(share, len(files))
    with start(files, run or Run(), job) as runner:
        if isinstance(rule, Fusion):
            candidates = _choose_learned(runner, hits, job, rule)
        elif isinstance(rule, Box):
            candidates = _choose_in_box(runner, hits, job.speakers, rule)
        else:
            candidates = _choose_at_random(runner, hits, seed)
        for number in candidates[most:]:
            hits[number].reason = OVER_BUDGET
        _recognise(runner, hits, job, candidates[:most])
    for number, fault in runner.faults.items():
        hits[number].status, hits[number].reason = "unreadable", fault
    settings = {
        **described(archive, share, runner),
        f"Enrolled speakers ({len(job.speakers.names):,})": job.speakers.names,
        **({"Left out": job.excluded.names} if job.excluded else {}),
        "Recogniser": job.name,
        **_described_triage(triage, seed),
        "Richness": f"{job.richness:g} of the files are expected from enrolled speakers",
    }
    return Queue(sorted(hits, key=_place), runner.costs, settings, [*notes, *runner.notes])
