"""A recording's speech, summed over short blocks: all that diarization keeps of it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.tasks.clustering import totals_by
from rtmeta.tasks.levels import is_in_range
from rtmeta.tasks.voices import VoiceSpace, timbres
from rtmeta.tasks.votes import Trace

_BLOCK_FRAMES = 12
PAUSE_S = 0.3
_LEAST_PHRASE_S = 0.2  # Music and noise pass for speech in shorter bursts.
_WORD_S = 0.4


class Blocks(NamedTuple):
    """Speech, summed over each 120 ms that has any. Every array has a row per block."""

    start_s: Doubles
    end_s: Doubles
    speech_s: Floats
    overlap_s: Floats
    """Of two voices at once, as expected from `Frames.overlap`."""
    energy: Floats
    near_s: Floats
    embeddings: Floats
    timbres: Floats
    """Both times the seconds in which one person speaks."""
    votes: Floats
    """The weighted sum of each label."""

    @classmethod
    def of(cls, frames: Frames) -> Self:
        spoken, hop_s = frames[frames.speech >= 0.5], np.float32(frames.hop_s)
        marks, overlap, trace = spoken.marks, np.nan_to_num(spoken.overlap), Trace(spoken)
        votes = np.zeros((len(spoken), len(frames.head.labels)), np.float32)
        votes[spoken.is_kept] = trace.weights[:, None] * trace.probabilities
        power = np.where(spoken.is_kept, marks["band_power"], marks["power"])
        measures = np.ones_like(overlap), overlap, power, np.nan_to_num(spoken.near, nan=1)
        voice = spoken.embedding, timbres(frames.features[marks["kept_count"] - frames.first_count])
        start_s, alone = marks["frame"] * HOP_S, (1 - overlap)[:, None]
        sums = [*(hop_s * rows for rows in measures), *(hop_s * alone * rows for rows in voice), alone * votes]
        return cls(start_s, start_s + frames.hop_s, *sums)._summed()

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The last block of one may go on in the next."""
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))._summed()

    def _summed(self) -> Self:
        if not len(self.start_s):
            return self
        is_first = np.diff(np.rint(self.start_s / HOP_S) // _BLOCK_FRAMES, prepend=-1) > 0
        block, is_last = np.cumsum(is_first) - 1, np.append(is_first[1:], True)
        sums = (totals_by(rows.reshape(len(rows), -1), block).reshape(-1, *rows.shape[1:]) for rows in self[2:])
        return type(self)(self.start_s[is_first], self.end_s[is_last], *sums)

    def _where(self, is_kept: NDArray[np.bool_]) -> Self:
        return self if is_kept.all() else type(self)(*(column[is_kept] for column in self))  # type: ignore[arg-type]

    @property
    def pause_s(self) -> Doubles:
        """Before each."""
        return np.asarray(self.start_s - np.append(-np.inf, self.end_s[:-1]))

    def in_phrases(self) -> Self:
        """Without short bursts, and voices far under the channel's own."""
        if not len(self.start_s):
            return self
        is_audible = is_in_range(self.energy / self.speech_s, self.near_s / self.speech_s, self.speech_s)
        # Words begin and end softly.
        audible_s = np.concatenate([[-np.inf], self.start_s[is_audible], [np.inf]])
        after = np.searchsorted(audible_s, self.start_s)
        heard = self._where(np.minimum(audible_s[after] - self.start_s, self.start_s - audible_s[after - 1]) < _WORD_S)
        phrase = np.cumsum(heard.pause_s > PAUSE_S)
        return heard._where(np.bincount(phrase, heard.speech_s)[phrase] > _LEAST_PHRASE_S)

    def vectors(self, space: VoiceSpace) -> Floats:
        sums = self.embeddings @ space.projection
        # The embedding follows a new voice a little late, so the next block says more of this one than it does itself.
        goes_on = np.flatnonzero(self.pause_s[1:] < PAUSE_S / 2)
        sums[goes_on] = sums[goes_on + 1] * (self.speech_s[goes_on] / self.speech_s[goes_on + 1])[:, None]
        return np.hstack([self.timbres * np.float32(space.timbre_scale), sums])
