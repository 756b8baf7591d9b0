"""Fit all that the search keeps on top of its networks, in models/. Run it after any of those changes.

    python -m tools.triage.fit DATA

The projection and the cohort are fitted on `train`. The calibration and the learned triage need voices that no
embedding has heard, and are fitted on `dev`.
"""

import numpy as np
from scipy.linalg import eigh

from rtmeta.bundled import MODELS_FOLDER
from rtmeta.core.compiled import Floats
from rtmeta.speakers.back_end import BACK_END_FILE, BackEnd
from rtmeta.speakers.mixtures import Adapted, bundled_mixture
from rtmeta.speakers.networks import DEFAULT_MODEL_FILE, fingerprint
from rtmeta.speakers.recognizers import DEFAULT_RECOGNIZER, GMM_UBM, HEAD_EVIDENCE, Embedding
from rtmeta.speakers.voiceprints import head_embedding
from tools.recipes.corpus import Corpus, recipe_parser
from tools.triage import voices
from tools.triage.trials import Trials

_COHORT, _EVERY_NTH_STRANGER = 768, 3
_RIDGE, _EMPHASIS = 0.05, 0.25


def _mean_head(pcm: voices.Pcm) -> Floats:
    total, speech_s = map(sum, zip(*map(head_embedding, voices.in_windows(pcm)), strict=True))
    return total / np.float32(speech_s + 1e-6)


def fit_projection(corpus: Corpus) -> BackEnd:
    """Linear discriminant analysis, of how far damaged stretches lie from their voice's enrolment. Not calibrated."""
    strangers = voices.strangers(corpus)[::_EVERY_NTH_STRANGER]
    enrolled = np.array([_mean_head(pcm) for pcm, _ in strangers])
    damaged = np.array([list(map(_mean_head, stretches)) for _, stretches in strangers])
    is_heard = damaged.any(axis=2)
    within = np.cov((damaged - enrolled[:, None])[is_heard].T)
    ratios, axes = eigh(np.cov(enrolled.T), within + _RIDGE * within.diagonal().mean() * np.eye(len(within)))
    projection = (axes * (np.abs(ratios) / (1 + ratios)) ** _EMPHASIS).astype(np.float32)
    back_end = BackEnd(fingerprint(DEFAULT_MODEL_FILE), damaged[is_heard].mean(axis=0), projection, None, np.zeros(2))
    cohort = np.random.default_rng(0).permutation(np.concatenate([enrolled, damaged[is_heard]]))[:_COHORT]
    return back_end._replace(cohort=back_end.project(cohort))


def main() -> None:
    args = recipe_parser(__doc__).parse_args()
    corpus = Corpus(args.data, args.cache)
    back_end, (enrolments, archive) = fit_projection(corpus), voices.readers(corpus, "dev")
    models, trials = Embedding().enroll(each.windows for each in enrolments), Trials.of(enrolments, archive)
    evidence = trials.evidence(models, back_end)
    without_head = np.pad(trials.fit_calibration(evidence[..., HEAD_EVIDENCE:]), (HEAD_EVIDENCE, 0))
    # Half way to the fit with the head: given its full weight, it lifts a few like strangers to the top of a queue.
    calibration = np.float32([without_head, (without_head + trials.fit_calibration(evidence)) / 2])
    np.savez(MODELS_FOLDER / BACK_END_FILE, **back_end._replace(calibration=calibration)._asdict())
    adapted = Adapted(bundled_mixture(GMM_UBM.name), models["shifts"])
    mixture_scores = np.array([adapted.linear_ratios(voice.counts, voice.deviations) for voice in trials.prints])
    for name, scores in (DEFAULT_RECOGNIZER, evidence @ calibration[1]), (GMM_UBM.name, mixture_scores):
        trials.fit_fusion(models["centres"], scores).save(MODELS_FOLDER / f"triage-{name}.json")


if __name__ == "__main__":
    main()
