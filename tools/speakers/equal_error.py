"""Equal error rates of speaker embeddings on the phone line, between LibriSpeech readers' different chapters."""

from collections.abc import Callable, Sequence

import numpy as np
import soxr

from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import in_condition
from rtmeta.engine import default_engine
from rtmeta.speakers.back_end import bundled_back_end
from rtmeta.speakers.features import window_features
from rtmeta.speakers.networks import embed
from rtmeta.speakers.recognizers import HEAD_EVIDENCE
from tools.recipes.corpus import WIDE_HZ, Corpus, recipe_parser

Embedder = Callable[[Sequence[Floats]], Floats]
_EXCERPTS_PER_CHAPTER = {1: 8, 3: 6, 10: 3}  # by their seconds


def of_head(excerpts: Sequence[Floats]) -> Floats:
    heard = (default_engine().frames(samples, sample_rate=RATE_HZ) for samples in excerpts)
    return bundled_back_end().project(np.array([each.speech @ each.embedding / each.speech.sum() for each in heard]))


def of_speaker_network(excerpts: Sequence[Floats]) -> Floats:
    return np.array([embed(features, features.patches()) for features in map(window_features, excerpts)])


def of_both(excerpts: Sequence[Floats]) -> Floats:
    """Their cosines count as they do in the default recogniser."""
    head, network = np.sqrt(bundled_back_end().calibration[1, [0, HEAD_EVIDENCE]])
    return np.hstack([head * of_head(excerpts), network * of_speaker_network(excerpts)])


def of_resemblyzer(excerpts: Sequence[Floats]) -> Floats:
    from tools.recipes.teachers import describe, resemblyzer

    wide = [soxr.resample(samples, RATE_HZ, WIDE_HZ) for samples in excerpts]
    return describe(resemblyzer(), wide, seconds=len(wide[0]) / WIDE_HZ)


EMBEDDERS: dict[str, Embedder] = {
    "head": of_head,
    "speaker.onnx": of_speaker_network,
    "both": of_both,
    "resemblyzer": of_resemblyzer,
}


def equal_error_rate(scores: Floats, is_target: np.ndarray) -> float:
    ranked = is_target[np.argsort(scores)]
    misses, false_alarms = np.cumsum(ranked) / ranked.sum(), 1 - np.cumsum(~ranked) / (~ranked).sum()
    return float(np.maximum(misses, false_alarms).min())


def excerpts_of(corpus: Corpus, split: str, seconds: int) -> tuple[list[Floats], np.ndarray]:
    """With each one's reader, chapter and whether the reader is a woman."""
    random, size, excerpts, facts = np.random.default_rng(0), seconds * RATE_HZ, [], []
    for reader, person in enumerate(person for person in corpus.people(split) if person.corpus == "librispeech"):
        for chapter, clips in enumerate(person.sessions):
            samples = np.concatenate([clip.narrow() for clip in clips])
            for place in random.permutation(len(samples) // size)[: _EXCERPTS_PER_CHAPTER[seconds]]:
                excerpts.append(in_condition(samples[place * size :][:size], "phone", random))
                facts.append((reader, chapter, person.gender == "female"))
    return excerpts, np.array(facts)


def rates(embeddings: Floats, facts: np.ndarray) -> list[float]:
    """Over all pairs, those of two women and those of two men."""
    units = embeddings / (np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-9)
    first, second = np.triu_indices(len(units), 1)
    scores, (is_target, is_same_chapter, _) = (units @ units.T)[first, second], (facts[first] == facts[second]).T
    women, is_trial = facts[first, 2] + facts[second, 2], ~(is_target & is_same_chapter)
    groups = is_trial, is_trial & (women == 2), is_trial & (women == 0)
    return [equal_error_rate(scores[group], is_target[group]) for group in groups]


def main() -> None:
    parser = recipe_parser(__doc__)
    parser.add_argument("--split", default="dev")
    parser.add_argument("--embeddings", nargs="+", choices=EMBEDDERS, default=list(EMBEDDERS))
    args = parser.parse_args()
    print("| Speech, s | Embedding | All, % | Women, % | Men, % |\n|---|---|---|---|---|")
    for seconds in _EXCERPTS_PER_CHAPTER:
        excerpts, facts = excerpts_of(Corpus(args.data, args.cache), args.split, seconds)
        for name in args.embeddings:
            figures = " | ".join(f"{100 * rate:.1f}" for rate in rates(EMBEDDERS[name](excerpts), facts))
            print(f"| {seconds} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
