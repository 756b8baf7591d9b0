"""Speaker recognisers: the default, the paper's two, and the shape of one that a user plugs in."""

import hashlib
import inspect
import pkgutil
import runpy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats
from rtmeta.core.errors import Error, ModelError, OptionError
from rtmeta.speakers.back_end import BackEnd, bundled_back_end
from rtmeta.speakers.background import background, cohort_cosine
from rtmeta.speakers.mixtures import Adapted, Mixture, adapted_shifts, bundled_mixture, speech_frames
from rtmeta.speakers.voiceprints import MIXTURE, Voiceprint
from rtmeta.tasks.clustering import unit_rows

Arrays = Mapping[str, NDArray[Any]]
Scorer = Callable[[Floats], NDArray[Any]]
DEFAULT_RECOGNIZER = "embedding"
SHARED_ARRAY = "background"
HEAD_EVIDENCE = 2
_STANDING_RANGE = -4, 5  # The mixture's rare wild scores must not reach the top of the queue.
_SPEECH_RANGE_S = 0.1, 12  # More of one call only repeats its errors.


@runtime_checkable
class Recognizer(Protocol):
    """Audio reaches it in *windows*: float32 arrays at 8 kHz, of 0.2 to 6 s.

    If its scores are natural-log likelihood ratios, give it `calibrated = True` and the queue will hold probabilities.
    If each of its arrays has a row per speaker that owes nothing to the other speakers, give it `additive = True` and
    speakers can be added later. An array called "background" is common to all.
    """

    @property
    def name(self) -> str:
        """Its key among the enrolled models and the cached scores. Change it when its weights change."""

    def enroll(self, voices: Iterable[list[Floats]]) -> Arrays:
        """Given each speaker's windows in turn, the numeric arrays to store."""

    def scorer(self, models: Arrays) -> Scorer:
        """Given those arrays, a function from a window to a score per speaker, higher for likelier."""


@dataclass(frozen=True)
class GmmUbm:
    """The paper's: MAP adaptation and a plain log-likelihood ratio, but against the bundled background model.

    The paper fits that model to the enrolled speakers, who speak in all of its files. It then knows them too well for
    their own models to gain on it, and knows strangers so badly that theirs are the highest ratios.
    """

    name: str = MIXTURE
    components: int = 64
    frame_step: int = 1
    additive = True

    def enroll(self, voices: Iterable[list[Floats]], earlier: Arrays | None = None) -> Arrays:
        """Speakers who will join `earlier` ones get their background, which an old file may have of its own."""
        mixture = Mixture(earlier[SHARED_ARRAY]) if earlier else bundled_mixture(self.name)
        speakers = (np.concatenate([speech_frames(window, self.frame_step) for window in voice]) for voice in voices)
        return {SHARED_ARRAY: mixture.table, "shifts": np.array([mixture.adapt(frames) for frames in speakers])}

    def scorer(self, models: Arrays) -> Scorer:
        adapted = Adapted(Mixture(models[SHARED_ARRAY]), models["shifts"])
        return lambda window: adapted.log_likelihood_ratios(speech_frames(window, self.frame_step))


class EmbeddingScorer:
    """The default recogniser's models, laid out for scoring. Each kind of evidence is set against strangers.

    A speaker with no `heads` row of today's default model is scored on the rest, under a calibration of its own.
    """

    def __init__(self, models: Arrays, back_end: BackEnd) -> None:
        self._back_end, self._centres = back_end, models["centres"]
        self._centres_cohort = cohort_cosine(self._centres)
        has_head = models["heads"].any(axis=1) & back_end.suits_default_model
        self._weights, self._heads = back_end.calibration[has_head.astype(int)], None
        if has_head.any():
            self._heads = back_end.project(models["heads"])
            self._heads_cohort = cohort_cosine(self._heads, back_end.cohort)
        self._adapted = Adapted(bundled_mixture(MIXTURE), np.concatenate([models["shifts"], background("shifts")]))

    def evidence(self, voice: Voiceprint) -> Floats:
        """A row per speaker, for the calibration to weigh. The first `HEAD_EVIDENCE` columns are the head's."""
        embedding = unit_rows(voice.embedding)
        count, cosines, cohort = len(self._centres), self._centres @ embedding, cohort_cosine(embedding)
        by_head: tuple[Floats | int, ...] = (0,) * HEAD_EVIDENCE
        if self._heads is not None:
            head = self._back_end.project(voice.mean_head)
            by_head = self._heads @ head, self._heads_cohort + cohort_cosine(head, self._back_end.cohort)
        ratios = self._adapted.linear_ratios(voice.counts, voice.deviations)
        standing = np.clip((ratios[:count] - ratios[count:].mean()) / (ratios[count:].std() + 1e-9), *_STANDING_RANGE)
        duration = np.log(np.clip(voice.speech_s, *_SPEECH_RANGE_S))
        lead = cosines - (self._centres_cohort + cohort) / 2
        by_voice = cosines, self._centres_cohort, cohort, standing, lead * duration
        columns = *by_head, *by_voice, duration, min(0, duration), voice.mean_quality, 1
        rows = np.empty((count, len(columns)), np.float32)
        for index, column in enumerate(columns):
            rows[:, index] = column
        return rows

    def log_ratios(self, voice: Voiceprint) -> Floats:
        return np.asarray(np.vecdot(self.evidence(voice), self._weights))

    def __call__(self, window: Floats) -> Floats:
        return self.log_ratios(Voiceprint.of(window))


class Embedding:
    """The default. Two embeddings and a mixture err differently, so it weighs all three."""

    name = DEFAULT_RECOGNIZER
    calibrated = additive = True

    def enroll(self, voices: Iterable[list[Floats]]) -> Arrays:
        prints = [Voiceprint.total(map(Voiceprint.of, voice)) for voice in voices]
        return {
            "centres": unit_rows(np.array([voice.embedding for voice in prints])),
            "heads": np.array([voice.mean_head for voice in prints]),
            "shifts": np.array([adapted_shifts(voice.counts, voice.deviations) for voice in prints]),
        }

    def scorer(self, models: Arrays) -> Scorer:
        return EmbeddingScorer(models, bundled_back_end())


GMM_UBM, FAST_GMM = GmmUbm(), GmmUbm("fast-gmm", components=2, frame_step=10)
BUILT_IN: dict[str, Recognizer] = {recognizer.name: recognizer for recognizer in (Embedding(), GMM_UBM, FAST_GMM)}


def find_recognizer(wanted: str | Recognizer) -> Recognizer:
    """A built-in one's name, `module:Class`, `file.py:Class`, or an object."""
    found = BUILT_IN.get(wanted) or _plug_in(wanted) if isinstance(wanted, str) else wanted
    if isinstance(found, type) or not isinstance(found, Recognizer):
        raise OptionError(f"the recogniser {wanted} must be an object with name, enroll() and scorer()")
    if BUILT_IN.get(found.name, found) != found:
        raise OptionError(f"the name {found.name} belongs to a built-in recogniser")
    return found


def revision_of(wanted: str | Recognizer) -> str:
    """Identifies a plug-in's source file, so that scores cached before an edit are not reused."""
    if (found := find_recognizer(wanted)).name not in BUILT_IN:
        with suppress(OSError, TypeError):  # Code typed at a prompt, or compiled, has no such file.
            return hashlib.sha256(Path(inspect.getfile(inspect.unwrap(found.scorer))).read_bytes()).hexdigest()[:16]
    return ""


@contextmanager
def blaming(recognizer_name: str) -> Iterator[None]:
    """A plug-in may raise anything."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise ModelError(f"the recogniser {recognizer_name} failed: {error!r}") from error


@cache
def _plug_in(place: str) -> object:
    source, _, name = place.rpartition(":")
    if not source:
        raise OptionError(f"no recogniser {place}: choose {', '.join(BUILT_IN)}, module:Class or file.py:Class")
    try:
        return (runpy.run_path(source)[name] if source.endswith(".py") else pkgutil.resolve_name(place))()
    except Exception as error:  # The user's code may raise anything.
        raise OptionError(f"cannot load the recogniser {place}: {error!r}") from error
