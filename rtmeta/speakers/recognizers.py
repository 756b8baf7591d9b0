"""Speaker recognisers: the default, the paper's two, and the shape of one that a user plugs in."""

import hashlib
import inspect
import json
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
from rtmeta.speakers.background import background, cohort_cosine
from rtmeta.speakers.features import TRIAGE_PATCHES, window_features
from rtmeta.speakers.mixtures import Adapted, Mixture, speech_frames
from rtmeta.speakers.networks import embed, judge, read_bundled

Arrays = Mapping[str, NDArray[Any]]
Scorer = Callable[[Floats], NDArray[Any]]
DEFAULT_RECOGNIZER = "embedding"
CALIBRATION_FILE = "speaker-calibration.json"
SHARED_ARRAY = "background"
# Tuned, not fitted: a fit gives the mixture more, and then its rare wild scores reach the top of the queue.
_MIXTURE_WEIGHT = 0.02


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

    name: str = "gmm-ubm"
    components: int = 64
    frame_step: int = 1
    additive = True

    def enroll(self, voices: Iterable[list[Floats]], earlier: Arrays | None = None) -> Arrays:
        """Speakers who will join `earlier` ones get their background, which an old file may have of its own."""
        mixture = Mixture(earlier[SHARED_ARRAY] if earlier else background(self.name))
        speakers = (np.concatenate([speech_frames(window, self.frame_step) for window in voice]) for voice in voices)
        return {SHARED_ARRAY: mixture.table, "shifts": np.array([mixture.adapt(frames) for frames in speakers])}

    def scorer(self, models: Arrays) -> Scorer:
        adapted = Adapted(Mixture(models[SHARED_ARRAY]), models["shifts"])
        return lambda window: adapted.log_likelihood_ratios(speech_frames(window, self.frame_step))


class Embedding:
    """The default. A neural embedding and a mixture err differently, so it weighs both, each against strangers."""

    name = DEFAULT_RECOGNIZER
    calibrated = additive = True

    def enroll(self, voices: Iterable[list[Floats]]) -> Arrays:
        mixture, centres, shifts = Mixture(background(GMM_UBM.name)), [], []
        for voice in voices:
            total = np.sum(
                [embed(features, features.patches()) * len(features.loud) for features in map(window_features, voice)],
                axis=0,
            )
            centres.append(total / np.linalg.norm(total))
            shifts.append(mixture.adapt(np.concatenate([speech_frames(window) for window in voice])))
        return {"centres": np.array(centres), "shifts": np.array(shifts)}

    def evidence_of(self, models: Arrays) -> Scorer:
        """A function from a window to a row of evidence per speaker, for the calibration to weigh."""
        centres, count = models["centres"], len(models["centres"])
        adapted = Adapted(Mixture(background(GMM_UBM.name)), np.concatenate([models["shifts"], background("shifts")]))
        centres_cohort = cohort_cosine(centres)

        def evidence(window: Floats) -> Floats:
            features, ratios = window_features(window), adapted.linear_ratios(speech_frames(window))
            embedding, (quality, share, *_) = (
                embed(features, features.patches()),
                judge(features, features.patches(TRIAGE_PATCHES)),
            )
            standing = (ratios[:count] - ratios[count:].mean()) / (ratios[count:].std() + 1e-9)
            little_speech = min(0.0, np.log(share * len(features.spectra) / 50 + 1e-3))  # under a second
            likeness = centres @ embedding + _MIXTURE_WEIGHT * standing
            columns = likeness, centres_cohort, cohort_cosine(embedding), quality, little_speech, 1
            rows = np.empty((count, len(columns)), np.float32)
            for index, column in enumerate(columns):
                rows[:, index] = column
            return rows

        return evidence

    def scorer(self, models: Arrays) -> Scorer:
        evidence, weights = self.evidence_of(models), np.array(json.loads(read_bundled(CALIBRATION_FILE))["weights"])
        return lambda window: evidence(window) @ weights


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
