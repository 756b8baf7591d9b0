"""Train `age`, child or adult, from the network that `gender` also starts from."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit
from sklearn.linear_model import Ridge

from rtmeta.core.model import Model
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.spec import Stopping
from rtmeta.training.calibrate import calibrate
from rtmeta.training.examples import (
    Call,
    Examples,
    code_calls,
    find_onset,
    hear_calls,
    stage_as_recorded,
    stage_call,
    stage_nobody,
)
from rtmeta.training.export import export
from rtmeta.training.fit import Schedule, Targets, fit
from tools.recipes import gender
from tools.recipes.cast import Cast, draw_chances, kind_of, natural_calls
from tools.recipes.corpus import Clip, Corpus, recipe_parser
from tools.recipes.teachers import NATURAL, SPEEDS, standardised
from tools.recipes.voices import change_speed

LABELS = ("child", "adult")
# A child is told from a woman more slowly than a woman from a man.
SPEC = replace(gender.SPEC, name="age", labels=LABELS, stopping=Stopping(min_confidence=0.8, min_speech_s=0.6))
SCHEDULE = Schedule(800, learning_rate=1e-3, imitation=0.5, muon=True, bfloat16=True)
CHILDRENS_CORPUS = "speechocean762"
_CALLS, _CALL_SAMPLES = 30_000, int(2.25 * RATE_HZ)
_NOBODY_SHARE, _AS_RECORDED_SHARE = 0.12, 0.3
_SPEED_SHARES = (0.04, 0.2, 0.52, 0.2, 0.04)


def _targets(corpus: Corpus, cast: Cast) -> Targets:
    """Childhood by degrees, by years and by a teacher's ear. Sped-up adults stand in for more children."""

    def logit(row: dict[str, str]) -> float:
        if row["age_group"] == "child":
            return 0.2 * (22 - int(row["age"]))
        return -6 if row["gender"] == "male" else -1 if row["age_group"] == "teen" else -3

    logits = np.array([logit(row) for row in corpus.rows("speech", "train")])
    weights = np.array([1 if c.corpus == CHILDRENS_CORPUS else 0.2 * (c.gender == "female") for c in cast.clips])
    voices = standardised(cast.voices)
    teacher = Ridge(1000).fit(voices[NATURAL], logits, weights)
    by_ear = 1.4 * (voices @ teacher.coef_ + teacher.intercept_ + 0.5)  # Undoes the ridge's pull towards the mean.
    child = expit(0.4 * np.add.outer(18 * np.log(SPEEDS), logits) + 0.6 * by_ear).ravel()
    return Targets(np.stack([child, 1 - child], 1, dtype=np.float32), cast.embeddings)


def _examples(corpus: Corpus, cast: Cast) -> Examples:
    """Long calls, with many adults of the children's own corpus, so that its microphones say nothing about age."""
    random, surroundings = np.random.default_rng(0), corpus.surroundings("train")

    def chance(clip: Clip) -> float:
        if clip.corpus == CHILDRENS_CORPUS:
            return 1 if kind_of(clip) == "male" else 3
        return 0 if clip.age_group == "teen" else 0.5 if clip.gender == "female" else 0.08

    def stage(number: int) -> Call:
        if random.random() < _NOBODY_SHARE:
            return stage_nobody(random, surroundings)
        speed = random.choice(len(SPEEDS), p=_SPEED_SHARES)
        voice = change_speed(cast.clips[number].samples, SPEEDS[speed] * random.uniform(0.97, 1.03))
        first = max(0, find_onset(voice) - RATE_HZ // 10)
        voice = voice[random.integers(first, max(first + 1, len(voice) - _CALL_SAMPLES)) :][:_CALL_SAMPLES]
        source = speed * len(cast.clips) + number
        if random.random() < _AS_RECORDED_SHARE:
            return stage_as_recorded(random, voice, source)
        return stage_call(random, voice, source, surroundings)

    chances = np.array(list(map(chance, cast.clips)))
    calls = map(stage, random.choice(len(chances), _CALLS, p=chances / chances.sum()))
    return hear_calls(code_calls(random, calls, surroundings, lossy_share=0.1), SPEC.features, SPEC.sampling)


def train(corpus: Corpus) -> bytes:
    cast, random = Cast.assemble(corpus), np.random.default_rng(0)
    network = gender.pretrained(corpus, cast)
    with torch.no_grad():
        network.head.weight[: len(LABELS)] = network.head.bias[: len(LABELS)] = 0
    fit(network, corpus.cached("age-calls", lambda: _examples(corpus, cast)), _targets(corpus, cast), SCHEDULE)
    clips = [clip for clip in corpus.clips("dev") if clip.age_group != "teen"]
    numbers = random.choice(len(clips), 2000, p=draw_chances(clips, {"child": 0.3, "female": 0.5, "male": 0.2}))
    calls = natural_calls(random, clips, numbers, corpus.surroundings("dev"))
    truth = np.array([LABELS.index(clips[call.source].age_group) for call in calls])
    return export(network, calibrate(Model(export(network, SPEC)), calls, truth))


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("models/age.onnx"))
    args = parser.parse_args()
    args.out.write_bytes(train(Corpus(args.data, args.cache, args.sounds)))
