"""Build a labelled archive of damaged files, as tools.triage.paper reads it.

    python -m tools.triage.archive DATA FOLDER [--seed 0]

Its people are the LibriSpeech readers of the `test` and `archive` splits, on whom nothing is fitted or tuned.
"""

import csv
from pathlib import Path

import numpy as np
import soundfile

from rtmeta.core.resample import RATE_HZ
from rtmeta.data.impairments import impair
from rtmeta.data.lines import excerpt
from rtmeta.speakers.windows import WINDOW_S
from tools.recipes.corpus import Corpus, recipe_parser

FILES, ENROLLED, RICHNESS = 8000, 35, 0.1
_ENROLMENT_FILES, _SEVERITY, _DEAD_AIR_SHARE = range(3, 7), 1.3, 0.07


def _main_damage(causes: dict[str, float]) -> str:
    """Noise is always there, so it is named only when it is alone."""
    worst = max(causes.keys() - {"noise"}, key=lambda cause: (causes[cause], cause))
    return worst if causes[worst] > 0.3 else "noise" if causes["noise"] > 0.4 else "clean"


def build(corpus: Corpus, folder: Path, files: int, seed: int) -> None:
    random, around = np.random.default_rng(seed), corpus.surroundings("test")
    readers = [each for split in ("test", "archive") for each in corpus.people(split) if each.corpus == "librispeech"]
    enrolled, strangers = [], []
    for reader in (readers[number] for number in random.permutation(len(readers))):
        name, first, later = reader.clips[0].speaker, reader.sessions[0], reader.clips[len(reader.sessions[0]) :]
        if len(enrolled) == ENROLLED or min(len(first), len(later)) < _ENROLMENT_FILES.start:
            strangers.append(("", "", [clip.narrow() for clip in reader.clips]))
            continue
        enrolled.append((name, reader.gender, [clip.narrow() for clip in later]))
        (folder / "enroll" / name).mkdir(parents=True)
        for number, clip in enumerate(first[: _ENROLMENT_FILES[-1]]):
            soundfile.write(folder / "enroll" / name / f"{number}.wav", clip.narrow() / 20, RATE_HZ)
    (folder / "archive").mkdir()
    with (folder / "truth.csv").open("w", newline="") as file:
        truth = csv.writer(file)
        truth.writerow(["name", "speaker", "gender", "channel"])
        for number in range(files):
            people = enrolled if random.random() < RICHNESS else strangers
            name, gender, clips = people[random.integers(len(people))]
            is_dead = random.random() < _DEAD_AIR_SHARE
            sound = excerpt(random, around.noises if is_dead else clips, WINDOW_S * RATE_HZ)
            impaired = impair(random, sound, around, _SEVERITY)
            soundfile.write(folder / "archive" / f"{number:06}.wav", impaired.samples, RATE_HZ)
            truth.writerow([f"{number:06}.wav", name, gender, "dead air" if is_dead else _main_damage(impaired.causes)])


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=FILES)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    build(Corpus(args.data, args.cache), args.folder, args.files, args.seed)
