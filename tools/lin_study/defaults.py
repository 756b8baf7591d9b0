"""Would any of the strategies serve the bundled models better than their own?"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rtmeta.bundled import load_model
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import in_condition
from rtmeta.data.manifest import read_manifest
from rtmeta.data.recordings import load_noises, load_voice, voice_onset
from rtmeta.strategies import (
    Classifier,
    ConfidenceSum,
    EvenSampling,
    IndicatorWeights,
    LiveSampling,
    MajorityVote,
    ModelWeights,
    SmartSampling,
    Utterance,
    live_power_diff,
)
from rtmeta.training.evaluation.intervals import difference, rate
from tools.lin_study.folds import FOLDS, deal_speakers
from tools.lin_study.study import run
from tools.lin_study.tables import markdown
from tools.recipes.corpus import Corpus

MODELS = ("gender", "lin2003")
_PER_SPEAKER, _LEAD_S, _SPEECH_S = 3, 0.3, 1.0


def _calls(corpus: Corpus) -> Iterator[tuple[Utterance, str, str]]:
    """The first second of `dev` adults' speech, by telephone both with noise and without."""
    sounds = read_manifest(corpus.data / "nonspeech").where({"split": "dev", "kind": "noise"})
    noises, random, taken = load_noises([entry.path for entry in sounds.entries]), np.random.default_rng(0), Counter()
    for entry in read_manifest(corpus.data / "speech").where({"split": "dev", "age_group": "adult"}).entries:
        taken[entry.speaker] += 1
        if taken[entry.speaker] <= _PER_SPEAKER:
            voice = load_voice(entry)
            onset = voice_onset(voice) or 0
            start = voice[max(0, onset - round(_LEAD_S * RATE_HZ)) : onset + round(_SPEECH_S * RATE_HZ)]
            for condition in ("phone", "noisy"):
                yield (
                    Utterance(in_condition(start, condition, random, noises), RATE_HZ),
                    entry.cells["gender"],
                    entry.speaker,
                )


def _errors(name: str, utterances: np.ndarray, genders: np.ndarray, speakers: np.ndarray) -> dict[str, np.ndarray]:
    model = load_model(name)
    rule, own = model.spec.sampling, ModelWeights()
    live = LiveSampling(rule)
    strategies = {
        "The model's own": (own, live),
        "Majority vote": (MajorityVote(), live),
        "Confidence sum": (ConfidenceSum(), live),
        "Even sampling 1:3": (own, EvenSampling(1 / 3)),
        "Smart sampling 1:3, not causal": (own, SmartSampling(1 / 3)),
        "Live, PowerDiff ≤ 1": (own, LiveSampling(replace(rule, max_power_diff=1))),
        "Live, PowerDiff ≤ 2": (own, LiveSampling(replace(rule, max_power_diff=2))),
        "Live, PowerDiff ≤ 5": (own, LiveSampling(replace(rule, max_power_diff=5))),
        "Live, with no thinning": (own, LiveSampling(replace(rule, rate=1))),
    }
    errors = {
        title: run(Classifier(model, combine=combine, sample=sample), utterances, genders)[:, 0]
        for title, (combine, sample) in strategies.items()
    }
    searched = errors["Weights by live PowerDiff, searched afresh"] = np.empty(len(utterances))
    outputs = np.array([Classifier(model, sample=live).outputs(utterance) for utterance in utterances])
    folds = deal_speakers(speakers, genders, np.random.default_rng(0))
    for held in (folds == number for number in range(FOLDS)):
        weights = IndicatorWeights.search(live_power_diff, outputs[~held], genders[~held].tolist())
        searched[held] = run(Classifier(model, combine=weights, sample=live), utterances[held], genders[held])[:, 0]
    return errors


def compare_defaults(corpus: Corpus) -> str:
    utterances, genders, speakers = map(np.array, zip(*_calls(corpus), strict=True))
    columns = []
    for name in MODELS:
        errors = _errors(name, utterances, genders, speakers)
        own, *others = errors.values()
        columns.append([rate(own, speakers, genders), *(difference(each, own, speakers, genders) for each in others)])
    title = f"Error at 1 s, %, then points added to it, on {len(utterances)} calls of {len(set(speakers))} speakers"
    return f"{title}\n\n{markdown(['Strategy', *MODELS], zip(errors, *columns, strict=True))}"
