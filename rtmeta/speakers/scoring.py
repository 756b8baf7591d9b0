"""From a recogniser's scores for windows to scores for a party, and the odds that it is an enrolled speaker."""

from functools import cached_property

import numpy as np

from rtmeta.core.compiled import Doubles
from rtmeta.core.errors import AudioError, ModelError
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.parties import Party
from rtmeta.speakers.recognizers import DEFAULT_RECOGNIZER, Recognizer, Scorer, blaming, find_recognizer

SURE_LOG_RATIO = 2.5
"""Few strangers reach it, even with some of an enrolled speaker's words among their turns."""
_LARGEST_LOG_RATIO = 30
_ENROLLED_SHARE = 0.5  # of the parties to calls whose agents are enrolled


def log_odds(log_ratios: Doubles, richness: float) -> Doubles:
    """For each speaker against strangers and the other speakers, if they share `richness` of all voices equally."""
    masses = np.exp(np.clip(log_ratios, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)) * (richness / len(log_ratios))
    return np.log(masses / (masses.sum() - masses + 1 - richness))


class PartyScorer:
    def __init__(self, speakers: Speakers, recognizer: str | Recognizer = DEFAULT_RECOGNIZER) -> None:
        self.speakers, self._recognizer = speakers, find_recognizer(recognizer)
        self._models = speakers.models_of(self._recognizer.name)

    @cached_property
    def _scorer(self) -> Scorer:
        return self._recognizer.scorer(self._models)

    def by_window(self, party: Party) -> Doubles:
        """Windows by speakers. Their mean is the party's score, since windows of one call share their errors."""
        name = self._recognizer.name
        with blaming(name):
            rows = [np.asarray(self._scorer(window.samples), float) for window in party.windows]
        if any(row.shape != (len(self.speakers.names),) for row in rows):
            raise ModelError(f"the recogniser {name} must give one score for each speaker")
        if not np.isfinite(scores := np.array(rows)).all():
            raise AudioError(f"the recogniser {name} gave a score that is not finite")
        return scores

    def log_odds(self, party: Party) -> Doubles:
        """That it is each speaker, on a call that one of them is expected on. The recogniser must be calibrated."""
        return log_odds(self.by_window(party).mean(axis=0), _ENROLLED_SHARE)

    def log_ratio(self, party: Party) -> float:
        """For its being any one of the speakers, against a stranger. The recogniser must be calibrated."""
        ratios = self.by_window(party).mean(axis=0)
        return float(np.logaddexp.reduce(ratios) - np.log(len(ratios)))
