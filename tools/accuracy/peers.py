"""Other ways to tell a woman's voice from a man's, on the second of each call that our forced choice hears."""

from collections.abc import Sequence

import numpy as np
import parselmouth
import soxr
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import in_condition
from rtmeta.data.manifest import Manifest
from rtmeta.data.recordings import load_voice, voice_onset
from rtmeta.training.evaluation.intervals import rate
from rtmeta.training.evaluation.scoring import Report
from tools.accuracy.labels import adults
from tools.benchmark.tables import table
from tools.recipes import teachers
from tools.recipes.corpus import WIDE_HZ, Corpus

_FEMALE_FROM_HZ = 165


def _first_seconds(calls: Manifest) -> list[Floats]:
    voices, random = (load_voice(entry) for entry in calls.entries), np.random.default_rng(0)
    return [in_condition(voice, "phone", random)[voice_onset(voice) or 0 :][:RATE_HZ] for voice in voices]


def _is_female(calls: Manifest) -> np.ndarray:
    return np.array([entry.label == "female" for entry in calls.entries])


def _by_pitch(voice: Floats) -> float:
    """A guess where there is no pitch."""
    pitch_hz = parselmouth.Sound(voice.astype(float), RATE_HZ).to_pitch().selected_array["frequency"]
    return float(np.median(pitch_hz[pitch_hz > 0]) >= _FEMALE_FROM_HZ) if pitch_hz.any() else 0.5


def _by_resemblyzer(corpus: Corpus, voices: Sequence[Floats]) -> Doubles:
    def embedded(narrow: Sequence[Floats]) -> Floats:
        wide = [soxr.resample(each, RATE_HZ, WIDE_HZ) for each in narrow]
        return teachers.describe(teachers.resemblyzer(), wide, seconds=1)

    train = adults(corpus, "train", clips_per_speaker=3)
    embeddings = corpus.cached("resemblyzer-first-seconds", lambda: embedded(_first_seconds(train)))
    head = LinearDiscriminantAnalysis("lsqr", shrinkage="auto", priors=(0.5, 0.5)).fit(embeddings, _is_female(train))
    return head.predict(embedded(voices)).astype(float)


def errors(corpus: Corpus, calls: Manifest, reports: Sequence[Report]) -> str:
    voices, is_female, speakers = _first_seconds(calls), _is_female(calls), list(map(calls.unit, calls.entries))
    answers = {
        "Resemblyzer, with a linear head fitted on `train`": _by_resemblyzer(corpus, voices),
        f"Praat's median pitch, against {_FEMALE_FROM_HZ} Hz": np.array(list(map(_by_pitch, voices))),
    }
    rows = [[f"rtmeta `{r.model}`", str(r.overall.error_1s)] for r in reports if r.condition == "phone"]
    rows += [[name, str(rate(abs(found - is_female), speakers, is_female))] for name, found in answers.items()]
    return table(["By phone, after 1 s", "Error, %"], rows)
