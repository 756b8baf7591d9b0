"""What a worker does to one recording. Each job gives rows of numbers, and has a key under which they are cached."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Doubles, Floats
from rtmeta.speakers.back_end import BACK_END_FILE
from rtmeta.speakers.background import voice_models
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.networks import DEFAULT_MODEL_FILE, fingerprint
from rtmeta.speakers.parties import Party, Span, parties
from rtmeta.speakers.recognizers import DEFAULT_RECOGNIZER, Recognizer, find_recognizer
from rtmeta.speakers.scoring import SURE_LOG_RATIO, Match, PartyScorer, log_odds
from rtmeta.tasks.voices import TIMBRE_PATH, VOICE_SPACE_PATH
from rtmeta.triage.cache import KINDS
from rtmeta.triage.measures import measure_windows
from rtmeta.workers import LoadsLazily

TURN_MODELS = (DEFAULT_MODEL_FILE, VOICE_SPACE_PATH.name, TIMBRE_PATH.name)
_MATCH_RANGE = 2.0  # Another party within this log ratio of the best is the same voice, split or in another piece.


class Job(Protocol):
    @property
    def key(self) -> str: ...

    def __call__(self, recording: Recording) -> Floats: ...


class Measuring:
    """A row of measures per window. It knows no speakers, so one pass serves every later search."""

    @property
    def key(self) -> str:
        return f"{KINDS['measure']}{fingerprint('quality.onnx', 'speaker.onnx', DEFAULT_MODEL_FILE)}"

    def __call__(self, recording: Recording) -> Floats:
        return measure_windows(recording, with_voice=True)


def file_scores(by_party: Doubles, richness: float | None) -> Doubles:
    """For each speaker, from parties by speakers. Given a `richness`, those are log ratios and these are log odds.

    Each party is a try at a chance match. The mean of their ratios allows for that.
    """
    if richness is None:
        return np.asarray(by_party.max(axis=0))
    return log_odds(np.logaddexp.reduce(by_party) - np.log(len(by_party)), richness)


class _Places(NamedTuple):
    """Where in a party's speech each speaker would be. It keeps no audio."""

    channel: int
    starts_s: list[float]
    spans: list[list[Span]]

    @classmethod
    def of(cls, party: Party, match: Match, scores: Doubles) -> Self:
        """All of its turns, or one window's where the score is owed to that alone."""
        best = [party.windows[number] for number in match.by_window.argmax(axis=0)]
        is_part = scores > np.maximum(match.scores, -_MATCH_RANGE) + 1
        spans = [party.spans_of(window) if part else party.spans for window, part in zip(best, is_part, strict=True)]
        return cls(party.channel, [window.start_s for window in best], spans)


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
        models = f"{voice_models()} {fingerprint('quality.onnx', BACK_END_FILE, *TURN_MODELS)}"
        people = self.speakers.digest(self.name), self.excluded and self.excluded.digest(DEFAULT_RECOGNIZER)
        return f"{KINDS['recognise']}{self.name} {self.revision} {people} {self.richness} {models}"

    @cached_property
    def _scorers(self) -> tuple[PartyScorer, PartyScorer | None]:
        return PartyScorer(self.speakers, self.recognizer), PartyScorer(self.excluded) if self.excluded else None

    def __call__(self, recording: Recording) -> Floats:
        (scorer, excluded), scores, found = self._scorers, [], []
        for party in parties(recording):
            match = scorer.match(party)
            rival = max(0, match.scores.max()) if self.is_calibrated else SURE_LOG_RATIO
            if not excluded or excluded.log_ratio(party) < rival:
                scores.append(match.in_whole_or_part() if self.is_calibrated else match.scores)
                found.append(_Places.of(party, match, scores[-1]))
        if not scores:
            return np.empty((0, 6), np.float32)
        by_party = np.array(scores)
        overall = file_scores(by_party, self.richness if self.is_calibrated else None)
        speaker = overall.argmax()
        best = by_party[:, speaker].argmax()
        channel, start_s = found[best].channel, found[best].starts_s[speaker]
        least = max(0, by_party[best, speaker] - _MATCH_RANGE) if self.is_calibrated else np.inf
        matched = (places for n, places in enumerate(found) if n == best or by_party[n, speaker] > least)
        spans = sorted(span for places in matched if places.channel == channel for span in places.spans[speaker])
        return np.array([(speaker, overall[speaker], channel, start_s, *span) for span in spans], np.float32)
