"""The word error of examples/asr_hint.py, with and without our cuts and our hint. It needs pocketsphinx.

    python -m tools.word_error DATA

Each speaker's clips make one 16 kHz call, with pauses between them and noise throughout.
"""

import argparse
import csv
import re
import runpy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr
from pocketsphinx import Decoder

from rtmeta.audio.files import read_audio
from rtmeta.core.compiled import Floats
from tools.benchmark.tables import table
from tools.telephony.harness import ROOT

RATE_HZ, LEVEL, SNR_DB, PAUSE_S = 16000, 0.05, 30, (1.0, 3.0)
WAYS = ("The whole call at once", "Cut at our events", "Cut, with the hint")
# Its first pass alone, which is three times as fast.
DECODER_OPTIONS = {"samprate": RATE_HZ, "loglevel": "ERROR", "fwdflat": False, "bestpath": False, "maxhmmpf": 2500}


def count_errors(truth: Sequence[str], heard: Sequence[str]) -> int:
    """Substitutions, deletions and insertions."""
    costs = list(range(len(heard) + 1))
    for word in truth:
        before, costs = costs, [costs[0] + 1]
        for place, other in enumerate(heard):
            costs.append(min(before[place] + (word != other), before[place + 1] + 1, costs[-1] + 1))
    return costs[-1]


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z']+", text.lower())


def _rows(folder: Path) -> list[dict[str, str]]:
    with (folder / "manifest.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def _read(path: Path) -> Floats:
    """At an RMS of 1."""
    samples, rate_hz = read_audio(path)
    mono = soxr.resample(samples[:, 0], rate_hz, RATE_HZ)
    return mono / mono.std()


def calls(data: Path, corpus: str, split: str, words: int) -> Iterator[tuple[Floats, list[str]]]:
    """One for each speaker, with an equal share of the words, or a clip more."""
    random, by_speaker = np.random.default_rng(0), defaultdict(list)
    noises = [row["path"] for row in _rows(data / "nonspeech") if row["kind"] == "noise"]
    for row in _rows(data / "speech"):
        if (row["corpus"], row["split"]) == (corpus, split) and row["text"]:
            by_speaker[row["speaker"]].append(row)
    for rows in by_speaker.values():
        parts, truth = [np.zeros(RATE_HZ)], list[str]()
        for row in rows:
            if len(truth) < words / len(by_speaker):
                parts += _read(data / "speech" / row["path"]), np.zeros(round(RATE_HZ * random.uniform(*PAUSE_S)))
                truth += words_of(row["text"])
        speech = np.concatenate(parts)
        noise = np.resize(_read(data / "nonspeech" / random.choice(noises)), len(speech))
        yield (LEVEL * (speech + noise * 10 ** (-SNR_DB / 20))).astype(np.float32), truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with speech/ and nonspeech/")
    parser.add_argument("--corpus", default="librispeech", help="in English, with transcripts")
    parser.add_argument("--split", default="test")
    parser.add_argument("--words", type=int, default=1800, help="at least; whole clips add about 200")
    options = parser.parse_args()
    example, recogniser, counts = runpy.run_path(str(ROOT / "examples/asr_hint.py")), Decoder(**DECODER_OPTIONS), []
    for samples, truth in calls(options.data, options.corpus, options.split, options.words):
        hinted = [(audio, hint) for _, audio, hint in example["utterances"](samples, RATE_HZ)]
        ways = [(samples, "unknown")], [(audio, "unknown") for audio, _ in hinted], hinted
        texts = (
            " ".join(example["recognise"](recogniser, audio, RATE_HZ, hint) for audio, hint in way) for way in ways
        )
        counts.append([len(truth), *(count_errors(truth, words_of(text)) for text in texts)])
    totals = np.sum(counts, axis=0)
    resampled = np.random.default_rng(0).choice(counts, (2000, len(counts))).sum(axis=1)
    changes = np.percentile(100 * np.diff(resampled[:, 1:]) / resampled[:, :1], (2.5, 97.5), axis=0).T
    intervals = [None, *(f"{low:+.1f} to {high:+.1f}" for low, high in changes)]
    header = [
        f"{totals[0]:,} words, {len(counts)} speakers",
        "Word error, %",
        "Change from the row above, 95% interval",
    ]
    print(table(header, zip(WAYS, (100 * totals[1:] / totals[0]).tolist(), intervals, strict=True)))


if __name__ == "__main__":
    main()
