"""Choose the files worth more work, with no speakers: those with the most usable speech."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rtmeta.audio.recording import Recording
from rtmeta.bundled import DEFAULT_MODEL, model_path
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import UNKNOWN
from rtmeta.core.errors import OptionError
from rtmeta.engine import Engine, decide_channels
from rtmeta.overwriting import Place
from rtmeta.triage.archive import Archive, list_files
from rtmeta.triage.fusion import Box
from rtmeta.triage.results import Choice, Ranking
from rtmeta.triage.running import Run, Runner, start
from rtmeta.triage.survey import DEFAULT_KEEP, NO_SPEECH, OVER_BUDGET, budget, checked_share, survey
from rtmeta.workers import LoadsLazily

_STATUS_ORDER = {"kept": 0, "discarded": 1, "unreadable": 2}


@dataclass
class _Labelling(LoadsLazily):
    """A row per channel: the number of its label."""

    model: Place

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.model)

    @property
    def labels(self) -> list[str]:
        return [*self.engine.labels, UNKNOWN]

    @cached_property
    def key(self) -> str:
        return f"label 1 {hashlib.sha256(model_path(self.model).read_bytes()).hexdigest()[:16]}"

    def __call__(self, recording: Recording) -> Floats:
        judges = [(self.engine, self.engine.min_confidence())]
        decisions = [decision for (decision,) in decide_channels(recording, range(recording.channels), judges)]
        # A silent channel beside a spoken one is not a voice that could not be told.
        spoken = [decision for decision in decisions if decision.speech_s] or decisions
        return np.array([[self.labels.index(decision.label)] for decision in spoken], np.float32)


def _checked_labels(job: _Labelling, labels: Collection[str]) -> set[str]:
    spellings = {label.casefold(): label for label in job.labels}
    if strange := [label for label in labels if label.casefold() not in spellings]:
        raise OptionError(f"the model has no label {strange[0]}, only {', '.join(job.labels)}")
    return {spellings[label.casefold()] for label in labels}


def _filter_labels(runner: Runner, choices: list[Choice], job: _Labelling, wanted: set[str]) -> None:
    for batch in runner.stage("Labelling", job, [n for n, choice in enumerate(choices) if not choice.reason]):
        for number, rows in batch:
            found = list(dict.fromkeys(job.labels[int(index)] for index in rows[:, 0]))
            choices[number].label = " and ".join(found)
            choices[number].reason = "another label" if wanted.isdisjoint(found) else ""


def _shortfall(choice: Choice) -> float:
    return -choice.measures.usable_s if choice.measures else 0.0


def rank(
    archive: Archive,
    *,
    keep: float = DEFAULT_KEEP,
    labels: str | Collection[str] = (),
    model: Place = DEFAULT_MODEL,
    box: Box | None = None,
    run: Run | None = None,
) -> Ranking:
    """Keep at most the share `keep` of all files, by usable speech. No recording is moved or deleted.

    With `labels`, a file needs a channel to which the engine's `model` gives one of them. With `box`, it needs to
    pass its thresholds on SNR and quality.

    >>> [choice.path[-8:] for choice in rank("examples/clips", keep=1, labels="male").having("kept")]
    ['male.wav']
    """
    job, share = _Labelling(model), checked_share(keep)
    wanted = _checked_labels(job, [labels] if isinstance(labels, str) else labels) if labels else set()
    files = list_files(archive)
    choices = [Choice(file.path, "discarded", address=file.address) for file in files]
    with start(files, run or Run()) as runner:
        for number, measures in survey(runner).items():
            choices[number].measures = measures
            choices[number].reason = (box.objection(measures) if box else "") if measures.speech_s else NO_SPEECH
        if wanted:
            _filter_labels(runner, choices, job, wanted)
    for number, fault in runner.faults.items():
        choices[number].status, choices[number].reason = "unreadable", fault
    most = budget(share, len(files))
    for place, choice in enumerate(sorted((choice for choice in choices if not choice.reason), key=_shortfall)):
        choice.status, choice.reason = ("kept", "") if place < most else ("discarded", OVER_BUDGET)
    return Ranking(sorted(choices, key=lambda c: (_STATUS_ORDER[c.status], _shortfall(c))), runner.costs)
