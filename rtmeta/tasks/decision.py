"""From evidence to a label, and when a live call has heard enough."""

import math
from dataclasses import dataclass

import numpy as np

from rtmeta.core.buffer import MAX_BLOCK_S
from rtmeta.core.decision import UNKNOWN, Decision, Reason
from rtmeta.core.errors import OptionError
from rtmeta.core.runner import Runner
from rtmeta.core.spec import Head
from rtmeta.tasks.levels import RecordingEvidence
from rtmeta.tasks.votes import Evidence

_CHECK_GAP_PER_SPEECH_S = 0.4
_WORD_SHARE = 0.5  # of `min_speech_s`: what is enough once the speech has ended
_END_OF_SPEECH_S, _PATIENCE_S = 0.24, 1.8


def is_a_word(head: Head, speech_s: float) -> bool:
    return speech_s >= head.stopping.min_speech_s * _WORD_SHARE - 1e-6


def choose_label(head: Head, scores: list[float], speech_s: float, min_confidence: float) -> str:
    """The labelling rule: enough speech, enough confidence, and no tie."""
    confidence = max(scores)
    is_sure = is_a_word(head, speech_s) and confidence >= min_confidence and scores.count(confidence) == 1
    return head.labels[scores.index(confidence)] if is_sure else UNKNOWN


def decide(
    evidence: Evidence | RecordingEvidence, runner: Runner, reason: Reason, min_confidence: float, faint_s: float = 0
) -> Decision:
    """As of all that `runner` has heard, in which `faint_s` of speech was too faint or distant to count."""
    head, speech_s, scores = evidence.head, evidence.speech_s, evidence.scores()
    clear_s = speech_s * evidence.is_clear
    label = UNKNOWN if reason == "deadline" else choose_label(head, scores, clear_s, min_confidence)
    if label == UNKNOWN and clear_s < head.stopping.min_speech_s:
        reason = "faint" if faint_s >= head.stopping.min_speech_s else "no_speech"
    by_label = dict(zip(head.labels, scores, strict=True))
    return Decision(label, by_label, max(scores), reason, runner.time_s, round(speech_s, 3), runner.kept_share)


def deadline_s(name: str, seconds: float | None) -> float:
    if seconds is None:
        return math.inf
    if not isinstance(seconds, (int, float, np.number)) or not seconds > 0:
        raise OptionError(f"{name} must be a number of seconds above 0, or None, not {seconds!r}")
    return seconds


@dataclass(slots=True)
class StoppingRule:
    """Stop at the plateau or the end of a word, after `max_speech_s` of speech, or after `timeout_s` with none."""

    min_confidence: float
    max_speech_s: float = math.inf
    timeout_s: float = math.inf

    def reason_to_stop(self, evidence: Evidence, time_s: float) -> Reason | None:
        if evidence.is_clear and is_a_word(evidence.head, evidence.speech_s):
            is_flat = evidence.is_flat and evidence.speech_s >= evidence.head.stopping.min_speech_s
            has_ended = time_s - evidence.last_speech_at_s >= _END_OF_SPEECH_S
            needed = self.min_confidence if has_ended else self._confidence_to_interrupt(evidence)
            if (is_flat or has_ended) and max(evidence.scores()) >= needed:
                return "plateau"
        is_late = evidence.speech_s >= self.max_speech_s or evidence.last_speech_at_s + self.timeout_s - time_s <= 1e-6
        return "deadline" if is_late else None

    def _confidence_to_interrupt(self, evidence: Evidence) -> float:
        """It falls to `min_confidence` as the speech goes on, and is there by the deadline."""
        least, to_come = self.min_confidence, 1 - evidence.speech_s / min(_PATIENCE_S, self.max_speech_s)
        factor: float = evidence.head.stopping.early_odds ** max(to_come, 0)
        return least * factor / (1 + least * (factor - 1))

    def next_check_in_s(self, evidence: Evidence, time_s: float, waiting_s: float = 0) -> float:
        """No plateau can come before enough speech has, and a voice that has long been in doubt changes slowly.

        `waiting_s` of sound is not yet in the evidence.
        """
        stopping, speech_s = evidence.head.stopping, evidence.speech_s + waiting_s
        gap_s = max(stopping.check_every_s, stopping.min_speech_s - speech_s, speech_s * _CHECK_GAP_PER_SPEECH_S)
        patience_s = evidence.last_speech_at_s + self.timeout_s - time_s
        return min(gap_s, MAX_BLOCK_S, self.max_speech_s - speech_s, patience_s)
