"""What the network should make of each training voice, at each speed, by the corpus's labels and the teachers."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold

from rtmeta.core.compiled import Floats
from tools.recipes.annotations import NATURAL, SPEEDS
from tools.recipes.calls import LEFT_OUT
from tools.recipes.corpus import Clip

CHILDRENS_CORPUS = "speechocean762"


class Labels(NamedTuple):
    """Speeds by clips, but for the weights, which are by clip."""

    female: Floats
    child: Floats
    child_weights: Floats
    embeddings: Floats


def speaker_numbers(clips: list[Clip]) -> np.ndarray:
    return np.unique([f"{clip.corpus}/{clip.speaker}" for clip in clips], return_inverse=True)[1]


def voice_numbers(clips: list[Clip]) -> np.ndarray:
    """For each speed's each clip. A speaker has another number at each speed."""
    speakers = speaker_numbers(clips)
    return np.add.outer(np.arange(len(SPEEDS)) * (speakers.max() + 1), speakers).ravel()


def speaker_means(values: Floats, speakers: np.ndarray) -> np.ndarray:
    """For each clip, its speaker's."""
    return (np.bincount(speakers, values) / np.bincount(speakers))[speakers]


def age_weights(clips: list[Clip], least: float = 0.1) -> Floats:
    """The children's corpus counts most, adults too, so that its microphones say nothing about age."""
    return np.float32([1 if c.corpus == CHILDRENS_CORPUS else 0.2 if c.gender == "female" else least for c in clips])


def _teacher_logits(clips: list[Clip], views: list[Floats]) -> Floats:
    """A head never judges a speaker that it was fitted on, so it can disagree with a wrong label."""
    is_female = np.array([clip.gender == "female" for clip in clips])
    is_fit = np.array([clip.age_group == "adult" and clip.corpus not in LEFT_OUT for clip in clips])
    logits = np.zeros((len(SPEEDS), len(clips)), np.float32)
    for view in views:
        for fit, judged in GroupKFold(5).split(is_female, groups=speaker_numbers(clips)):
            fit = fit[is_fit[fit]]
            head = LogisticRegression(alpha=100, class_weight="balanced", max_iter=200)
            head.fit(view[NATURAL, fit], is_female[fit])
            logits[:, judged] += (view[:, judged] @ head.coef_[0] + head.intercept_) / 2
    return logits


def female(clips: list[Clip], views: list[Floats]) -> Floats:
    """Speeds by clips: the teachers' opinion, nudged towards the corpus's label. Children get little lean or none."""
    logits, speakers = _teacher_logits(clips, views), speaker_numbers(clips)
    # The teachers lose their nerve on odd voices, but a smaller speaker is never more male, nor a larger more female.
    logits[NATURAL:] = np.maximum.accumulate(logits[NATURAL:])
    logits[NATURAL::-1] = np.minimum.accumulate(logits[NATURAL::-1])
    usual = speaker_means(logits[NATURAL], speakers)
    logits += (usual - logits[NATURAL]) / 2
    sign = np.array([{"female": 1, "male": -1, "": 0}[clip.gender] for clip in clips])
    is_self_reported = np.array([clip.corpus == "common_voice" for clip in clips])
    nudge = np.where(is_self_reported, 1.5 * (sign * usual > -1.5), 2.5) * sign
    probability = expit(logits + nudge + 0.3 * usual * (sign == 0))
    is_child = np.array([clip.age_group == "child" for clip in clips])
    probability[:, is_child] = np.where(sign > 0, 0.75, 0.55)[is_child]
    return probability.astype(np.float32)


def child(clips: list[Clip], views: list[Floats]) -> Floats:
    """Speeds by clips: childhood by degrees, by years and by the teachers' ear. Sped-up adults add to the children."""

    def logit(clip: Clip) -> float:
        if clip.age_group == "child":
            return 0.2 * (22 - clip.age)
        return -6 if clip.gender == "male" else -1 if clip.age_group == "teen" else -3

    logits, both = np.array(list(map(logit, clips))), np.concatenate(views, axis=-1)
    is_known = np.array([clip.gender != "" and clip.corpus not in LEFT_OUT for clip in clips])
    teacher = Ridge(3000).fit(both[NATURAL, is_known], logits[is_known], age_weights(clips, 0.03)[is_known])
    by_ear = 1.4 * (both @ teacher.coef_ + teacher.intercept_ + 0.5)  # Undoes the ridge's pull towards the mean.
    by_years = np.add.outer(18 * np.log(SPEEDS), logits)
    probability = expit(np.where(is_known, 0.4 * by_years + 0.6 * by_ear, by_ear - 1))
    return probability.astype(np.float32)


def embeddings(clips: list[Clip], views: list[Floats], size: int) -> Floats:
    """Speeds by clips by `size`: the directions in which speakers differ most, for how much their own clips do."""
    both = np.concatenate([view / np.sqrt(view.shape[-1]) for view in views], axis=-1)
    reduced = PCA(320, random_state=0).fit_transform(both.reshape(-1, both.shape[-1]))
    voices = voice_numbers(clips)
    counts, means = np.bincount(voices), np.zeros((voices.max() + 1, reduced.shape[1]))
    np.add.at(means, voices, reduced / counts[voices, None])
    within = np.cov((reduced - means[voices])[counts[voices] > 1].T)
    spreads, directions = np.linalg.eigh(within)
    whitened = (reduced + means[voices]) @ directions / np.sqrt(spreads + 0.3 * spreads.mean())
    projected = PCA(size, random_state=0).fit_transform(whitened).reshape(len(SPEEDS), -1, size)
    return (projected / np.sqrt(np.square(projected).mean(-1, keepdims=True))).astype(np.float32)


def labels(clips: list[Clip], views: list[Floats], size: int) -> Labels:
    """`views` are the teachers' embeddings, and `size` is that of ours."""
    return Labels(female(clips, views), child(clips, views), age_weights(clips), embeddings(clips, views, size))
