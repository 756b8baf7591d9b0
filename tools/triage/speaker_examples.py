"""Examples for the speaker embedding: damaged stretches of each voice, and the teacher's view of it undamaged."""

import numpy as np

from rtmeta.core.features import SPECTRUM_BINS
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.impairments import impair
from rtmeta.speakers.features import window_features
from rtmeta.tasks.clustering import unit_rows
from tools.recipes.corpus import Corpus, Person
from tools.recipes.teachers import describe, resemblyzer
from tools.triage.layers import BYTE_SCALE

SPEEDS = (0.86, 0.93, 1.0, 1.075, 1.16)
_SPARE_READERS, _SPARE_LEARNERS = 20, 12
_TAUGHT_CLIPS = 4
_STRETCH_S, _MOST_STRETCHES, _LOUD_SLOTS = 3.0, 8, 96
_LEAST_EXAMPLES = {"librispeech": 28, "common_voice": 6}  # of each voice; 16 elsewhere


def split_people(corpus: Corpus) -> tuple[list[Person], list[Person]]:
    """Training speakers for the embedding, and those whom it never hears, so that calibration meets honest scores."""
    people = corpus.people("train")
    readers = [person for person in people if person.corpus == "librispeech"]
    returning = [person for person in readers if len(person.sessions) > 1]
    others = [person for person in readers if person not in returning][::11][:_SPARE_READERS]
    learners = [person for person in people if person.corpus == "speechocean762"][::15][:_SPARE_LEARNERS]
    spare = returning + others + learners
    return [person for person in people if person not in spare], spare


def _teach(people: list[Person]) -> np.ndarray:
    """Resemblyzer's embedding of each person at each speed."""
    encode, chosen = resemblyzer(), [person.clips[:_TAUGHT_CLIPS] for person in people]
    voices, firsts = [clip.samples for clips in chosen for clip in clips], np.cumsum([0, *map(len, chosen[:-1])])
    sums = np.stack([np.add.reduceat(describe(encode, voices, speed), firsts) for speed in SPEEDS], axis=1)
    return unit_rows(np.concatenate(sums))


def _stretches(person: Person, speed: float) -> list[np.ndarray]:
    """At least two that share no words, so that only the voice can pair them."""
    clips = [clip.narrow(speed) for clip in person.clips[:_MOST_STRETCHES]]
    least = 2 if len(clips) == 1 else 1
    parts = [np.array_split(clip, max(least, round(len(clip) / RATE_HZ / _STRETCH_S))) for clip in clips]
    return [stretch for clip in parts for stretch in clip][:_MOST_STRETCHES]


def make_examples(corpus: Corpus, seed: int) -> None:
    random, (people, _) = np.random.default_rng(seed), split_people(corpus)
    around = corpus.surroundings("train")
    rows, floors, louds, frames = [], [], [], 0
    with (corpus.cache / "spectra.int8").open("wb") as file:
        for number, person in enumerate(people):
            for speed_number, speed in enumerate(SPEEDS):
                stretches = _stretches(person, speed)
                rounds = max(2, round(_LEAST_EXAMPLES.get(person.corpus, 16) / len(stretches)))
                for stretch_number, stretch in enumerate(stretches):
                    for round_ in range(rounds):
                        gentle = round_ % 3 == 0  # as enrolment recordings tend to be
                        features = window_features(impair(random, stretch, around, 0.15 if gentle else 1.15).samples)
                        file.write(np.round(features.spectra * BYTE_SCALE).astype(np.int8).tobytes())
                        louds.append(frames + features.loud[np.arange(_LOUD_SLOTS) * len(features.loud) // _LOUD_SLOTS])
                        floors.append(features.floor.astype(np.float16))
                        rows.append((number * len(SPEEDS) + speed_number, stretch_number, gentle))
                        frames += len(features.spectra)
    corpora = np.repeat([person.corpus for person in people], len(SPEEDS))
    arrays = {"rows": rows, "floors": floors, "loud": np.array(louds, np.int32), "corpora": corpora}
    np.savez(corpus.cache / "examples.npz", teacher=_teach(people), **arrays)


def load_examples(corpus: Corpus) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    spectra = np.memmap(corpus.cache / "spectra.int8", np.int8, "r").reshape(-1, SPECTRUM_BINS)
    return np.asarray(spectra), dict(np.load(corpus.cache / "examples.npz"))
