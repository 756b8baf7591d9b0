"""Choose the files worth more work, with no speakers: those with the most usable speech."""

import hashlib
import math
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rtmeta.audio.recording import Recording
from rtmeta.bundled import DEFAULT_MODEL, model_path
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import UNKNOWN
from rtmeta.core.errors import OptionError
from rtmeta.core.frames import Frames
from rtmeta.engine import Engine
from rtmeta.overwriting import Place
from rtmeta.speakers.networks import fingerprint
from rtmeta.tasks.blocks import Blocks
from rtmeta.tasks.recordings import decide_channels
from rtmeta.tasks.turns import count_speakers
from rtmeta.tasks.voices import bundled_voice_space
from rtmeta.triage.archive import Archive, list_files
from rtmeta.triage.bandwidth import BandwidthMeter
from rtmeta.triage.cache import KINDS
from rtmeta.triage.fusion import Box
from rtmeta.triage.jobs import TURN_MODELS
from rtmeta.triage.measures import Measures, measured_channel, summarise
from rtmeta.triage.results import Choice, Ranking
from rtmeta.triage.running import Run, Runner, start
from rtmeta.triage.survey import (
    DEFAULT_KEEP,
    NO_SPEECH,
    OTHER_LABEL,
    OVER_BUDGET,
    budget,
    checked_share,
    described,
    measuring,
)
from rtmeta.workers import LoadsLazily

_STATUS_ORDER = {"kept": 0, "discarded": 1, "unreadable": 2}
_LEAST_SPEECH_S = 0.1
_OVERLAP_ROWS, _OVERLAP_THRESHOLD = 17, 0.05  # Chosen on `dev`. Overlap is rare, so its probability is seldom high.


def _overlap_share(probabilities: Floats) -> float:
    """Of rows of speech, each judged by the half second around it."""
    if not len(probabilities):
        return 0.0
    return float(
        np.mean(np.convolve(probabilities, np.ones(_OVERLAP_ROWS), "same") > _OVERLAP_ROWS * _OVERLAP_THRESHOLD)
    )


@dataclass
class _Labelling(LoadsLazily):
    """A row per channel: the number of its label, the confidence, seconds of speech, the share of it that is
    overlap, speakers, and bandwidth in Hz."""

    model: Place
    min_confidence: float | None

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.model)

    @cached_property
    def labels(self) -> list[str]:
        return [*self.engine.labels, UNKNOWN]

    @cached_property
    def confidence_needed(self) -> float:
        return self.engine.min_confidence(self.min_confidence)

    @cached_property
    def key(self) -> str:
        model = hashlib.sha256(model_path(self.model).read_bytes()).hexdigest()[:16]
        return f"{KINDS['label']}{model} {fingerprint(*TURN_MODELS)} {self.confidence_needed}"

    def __call__(self, recording: Recording) -> Floats:
        channels, judges = range(recording.channels), [(self.engine, self.confidence_needed)]
        meter, blocks = BandwidthMeter(recording.sample_rate, len(channels)), [list[Blocks]() for _ in channels]
        overlap = [[np.empty(0, np.float32)] for _ in channels]

        def keep(channel: int, frames: Frames) -> None:
            overlap[channel].append(frames.overlap[frames.speech >= 0.5])
            if bundled_voice_space().suits(frames.spec):
                blocks[channel].append(Blocks.of(frames))

        decisions = decide_channels(recording, channels, judges, meter.add, keep)
        rows = [(self.labels.index(d.label), d.confidence, d.speech_s) for (d,) in decisions]
        counts = [count_speakers(parts) if parts else np.nan for parts in blocks]
        has_head = self.engine.model.spec.find("overlap", "probability") is not None
        overlaps = [_overlap_share(np.concatenate(parts)) if has_head else np.nan for parts in overlap]
        return np.column_stack([rows, overlaps, counts, meter.bandwidths_hz]).astype(np.float32)


def _checked_labels(job: _Labelling, labels: Collection[str]) -> set[str]:
    spellings = {label.casefold(): label for label in job.labels}
    if strange := [label for label in labels if label.casefold() not in spellings]:
        raise OptionError(f"the model has no label {strange[0]}, only {', '.join(job.labels)}")
    return {spellings[label.casefold()] for label in labels}


def _measure(runner: Runner, choices: list[Choice]) -> None:
    for batch in measuring(runner):
        for number, rows in batch:
            choices[number].measures, choices[number].channel = summarise(rows), measured_channel(rows)


def _corrected(measures: Measures, speech_s: float, overlap: float | None) -> Measures:
    """By the engine, which knows speech and overlap better than the small quality network does."""
    if speech_s < _LEAST_SPEECH_S:
        return measures._replace(speech_s=0.0, quality=1.0)
    return measures._replace(quality=1 + (measures.quality - 1) * (1 - (overlap or 0)))


def _label(runner: Runner, choices: list[Choice], job: _Labelling, wanted: set[str], box: Box) -> None:
    for batch in runner.stage("Labelling", job, range(len(choices))):
        for number, rows in batch:
            choice, channels = choices[number], rows.tolist()
            # A silent channel beside a spoken one is not a voice that could not be told.
            spoken = [(label, confidence) for label, confidence, speech_s, *_ in channels if speech_s]
            found = list(dict.fromkeys(job.labels[int(label)] for label, _ in spoken)) or [UNKNOWN]
            choice.label, choice.confidence = " and ".join(found), min((value for _, value in spoken), default=None)
            *_, overlap, _, bandwidth_hz = channels[choice.channel or 0]
            choice.bandwidth_hz = round(round(bandwidth_hz, -2))
            choice.overlap = None if math.isnan(overlap) else round(overlap, 2)
            choice.speakers = None if np.isnan(most := rows[:, -2].max()) else int(most)
            assert choice.measures is not None
            choice.measures = _corrected(choice.measures, float(rows[:, 2].max()), choice.overlap)
            choice.reason = box.objection(choice.measures) if choice.measures.speech_s else NO_SPEECH
            if wanted and wanted.isdisjoint(found) and not choice.reason:
                choice.reason = OTHER_LABEL


def _shortfall(choice: Choice) -> float:
    return -choice.measures.usable_s if choice.measures else 0.0


def rank(
    archive: Archive,
    *,
    keep: float | None = None,
    labels: str | Collection[str] = (),
    model: Place = DEFAULT_MODEL,
    min_confidence: float | None = None,
    box: Box | None = None,
    run: Run | None = None,
) -> Ranking:
    """Keep at most the share `keep` of all files, by usable speech. No recording is moved or deleted.

    With `labels`, a file needs a channel to which the engine's `model` gives one of them. With `box`, it needs to
    pass its thresholds on SNR and quality. Given either, the default is to keep all that pass, and else a tenth.

    >>> [choice.path[-8:] for choice in rank("examples/clips", labels="male").having("kept")]
    ['male.wav']
    """
    job = _Labelling(model, min_confidence)
    wanted = _checked_labels(job, [labels] if isinstance(labels, str) and labels else labels)
    box = replace(box or Box(snr_db=-math.inf, quality=-math.inf), fast_score=-math.inf)
    filters = ({"Label": " or ".join(sorted(wanted))} if wanted else {}) | box.thresholds()
    share = checked_share((1 if filters else DEFAULT_KEEP) if keep is None else keep)
    engine = {"Model": os.fspath(model), "Confidence needed": f"{job.confidence_needed:g}"}
    files, notes = list_files(archive)
    choices = [Choice(file.path, "discarded", address=file.address) for file in files]
    with start(files, run or Run(), job) as runner:
        _measure(runner, choices)
        _label(runner, choices, job, wanted, box)
    for number, fault in runner.faults.items():
        choices[number].status, choices[number].reason = "unreadable", fault
    most = budget(share, len(files))
    for place, choice in enumerate(sorted((choice for choice in choices if not choice.reason), key=_shortfall)):
        choice.status, choice.reason = ("kept", "") if place < most else ("discarded", OVER_BUDGET)
    settings = {**described(archive, share, runner), **filters, **engine}
    return Ranking(
        sorted(choices, key=lambda c: (_STATUS_ORDER[c.status], _shortfall(c))),
        runner.costs,
        settings,
        [*notes, *runner.notes],
    )
