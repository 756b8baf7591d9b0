"""From a recogniser's scores for windows to scores for a party, and the odds that it is an enrolled speaker."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from rtmeta.core.compiled import Doubles
from rtmeta.core.errors import AudioError, ModelError
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.parties import Party
from rtmeta.speakers.recognizers import (
    DEFAULT_RECOGNIZER,
    EmbeddingScorer,
    Recognizer,
    Scorer,
    blaming,
    find_recognizer,
)
from rtmeta.speakers.voiceprints import Voiceprint

SURE_LOG_RATIO = 2.5
"""Few strangers reach it, even with some of an enrolled speaker's words among their turns."""
_LARGEST_LOG_RATIO = 30
_MERGED_SHARE = 0.25
_ENROLLED_SHARE = 0.5  # of the parties to calls whose agents are enrolled


def log_odds(log_ratios: Doubles, richness: float) -> Doubles:
    """For each speaker against strangers and the other speakers, if they share `richness` of all voices equally."""
    masses = np.exp(np.clip(log_ratios, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)) * (richness / len(log_ratios))
    return np.log(masses / (masses.sum() - masses + 1 - richness))


class Match(NamedTuple):
    """Of one party. Each array has a column per speaker."""

    scores: Doubles
    by_window: Doubles

    def in_whole_or_part(self) -> Doubles:
        """Log ratios that allow for a second voice in one of its windows, which diarization did not tell from it."""
        parts = np.logaddexp.reduce(self.by_window) + np.log(_MERGED_SHARE / len(self.by_window))
        return np.asarray(np.logaddexp(self.scores + np.log(1 - _MERGED_SHARE), parts))


class PartyScorer:
    def __init__(self, speakers: Speakers, recognizer: str | Recognizer = DEFAULT_RECOGNIZER) -> None:
        self.speakers, self._recognizer = speakers, find_recognizer(recognizer)
        self._models = speakers.models_of(self._recognizer.name)

    @cached_property
    def _scorer(self) -> Scorer:
        return self._recognizer.scorer(self._models)

    def match(self, party: Party) -> Match:
        """The default recogniser hears the windows as one voice. Another's scores are averaged, not summed, since the
        windows of one call share their errors."""
        name, windows, pooled = self._recognizer.name, [window.samples for window in party.windows], None
        with blaming(name):
            if isinstance(scorer := self._scorer, EmbeddingScorer) and len(windows) > 1:
                prints = list(map(Voiceprint.of, windows))
                rows, pooled = list(map(scorer.log_ratios, prints)), scorer.log_ratios(Voiceprint.total(prints))
            else:
                rows = [np.asarray(scorer(window)) for window in windows]
            if any(row.shape != (len(self.speakers.names),) for row in rows):
                raise ModelError(f"the recogniser {name} must give one score for each speaker")
            by_window = np.array(rows, float)
        if not np.isfinite(by_window).all():
            raise AudioError(f"the recogniser {name} gave a score that is not finite")
        return Match(by_window.mean(axis=0) if pooled is None else pooled.astype(float), by_window)

    def log_odds(self, party: Party) -> Doubles:
        """That it is each speaker, on a call that one of them is expected on. The recogniser must be calibrated."""
        return log_odds(self.match(party).scores, _ENROLLED_SHARE)

    def log_ratio(self, party: Party) -> float:
        """For its being any one of the speakers, against a stranger. The recogniser must be calibrated."""
        ratios = self.match(party).scores
        return float(np.logaddexp.reduce(ratios) - np.log(len(ratios)))
