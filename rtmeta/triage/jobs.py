"""What a worker does to one recording. Each job gives rows of numbers, and has a key under which they are cached."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from rtmeta.audio.recording import Recording
from rtmeta.bundled import BUNDLED_MODELS, DEFAULT_MODEL
from rtmeta.core.compiled import Doubles, Floats
from rtmeta.speakers.background import voice_models
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.networks import fingerprint
from rtmeta.speakers.parties import parties
from rtmeta.speakers.recognizers import CALIBRATION_FILE, DEFAULT_RECOGNIZER, Recognizer, find_recognizer
from rtmeta.speakers.scoring import SURE_LOG_RATIO, PartyScorer, log_odds
from rtmeta.tasks.voices import TIMBRE_PATH, VOICE_SPACE_PATH
from rtmeta.triage.cache import KINDS
from rtmeta.triage.measures import measure_windows
from rtmeta.workers import LoadsLazily

TURN_MODELS = (BUNDLED_MODELS[DEFAULT_MODEL], VOICE_SPACE_PATH.name, TIMBRE_PATH.name)
_MATCH_RANGE = 2.0  # Another party within this log ratio of the best is the same voice, split or in another piece.


class Job(Protocol):
    @property
    def key(self) -> str: ...

    def __call__(self, recording: Recording) -> Floats: ...


class Measuring:
    """A row of measures per window. It knows no speakers, so one pass serves every later search."""

    @property
    def key(self) -> str:
        return f"{KINDS['measure']}{fingerprint('quality.onnx', 'speaker.onnx')}"

    def __call__(self, recording: Recording) -> Floats:
        return measure_windows(recording, with_voice=True)


def file_scores(by_party: Doubles, richness: float | None) -> Doubles:
    """For each speaker, from parties by speakers. Given a `richness`, those are log ratios and these are log odds.

    Each party is a try at a chance match. The mean of their ratios allows for that.
    """
    if richness is None:
        return np.asarray(by_party.max(axis=0))
    return log_odds(np.logaddexp.reduce(by_party) - np.log(len(by_party)), richness)


@dataclass
class Recognising(LoadsLazily):
    """A row for each stretch that matches: the best speaker's number, the score, the channel, the start of the window
    that matched best, and the stretch's start and end. Digital silence and `excluded` speakers get no row."""

    recognizer: str | Recognizer
    speakers: Speakers
    richness: float
    revision: str = ""
    excluded: Speakers | None = None

    @cached_property
    def name(self) -> str:
        return find_recognizer(self.recognizer).name

    @cached_property
    def is_calibrated(self) -> bool:
        return bool(getattr(find_recognizer(self.recognizer), "calibrated", False))

    @cached_property
    def key(self) -> str:
        models = f"{voice_models()} {fingerprint('quality.onnx', CALIBRATION_FILE, *TURN_MODELS)}"
        people = self.speakers.digest(self.name), self.excluded and self.excluded.digest(DEFAULT_RECOGNIZER)
        return f"{KINDS['recognise']}{self.name} {self.revision} {people} {self.richness} {models}"

    @cached_property
    def _scorers(self) -> tuple[PartyScorer, PartyScorer | None]:
        return PartyScorer(self.speakers, self.recognizer), PartyScorer(self.excluded) if self.excluded else None

    def __call__(self, recording: Recording) -> Floats:
        (scorer, excluded), scores, places = self._scorers, [], []
        for party in parties(recording):
            by_window = scorer.by_window(party)
            means = by_window.mean(axis=0)
            rival = max(0, means.max()) if self.is_calibrated else SURE_LOG_RATIO
            if not excluded or excluded.log_ratio(party) < rival:
                scores.append(means)
                starts_s = np.array([window.start_s for window in party.windows])[by_window.argmax(axis=0)]
                places.append((party.channel, starts_s, party.spans))
        if not scores:
            return np.empty((0, 6), np.float32)
        by_party = np.array(scores)
        overall = file_scores(by_party, self.richness if self.is_calibrated else None)
        speaker = overall.argmax()
        best = by_party[:, speaker].argmax()
        channel, starts_s, _ = places[best]
        least = max(0, by_party[best, speaker] - _MATCH_RANGE) if self.is_calibrated else np.inf
        matched = (place for n, place in enumerate(places) if n == best or by_party[n, speaker] > least)
        spans = sorted(span for on, _, own in matched if on == channel for span in own)
        return np.array([(speaker, overall[speaker], channel, starts_s[speaker], *span) for span in spans], np.float32)
