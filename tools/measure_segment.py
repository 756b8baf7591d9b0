"""Measure timelines and the live tracker on assembled conversations, and what an hour of audio costs.

    python tools/measure_segment.py DATA           # the tables of docs/segment.md, on the test speakers
    python tools/measure_segment.py DATA --tune    # search the segmenter's settings, on the dev speakers

DATA holds the folders speech/ and nonspeech/, each with its manifest.csv.
"""

import argparse
import csv
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.signal
import soundfile
import soxr

import rtmeta
from rtmeta.data.lines import through_soundfile
from rtmeta.tasks.segments import NON_SPEECH
from rtmeta.tasks.timeline import DEFAULTS, Settings

RATE_HZ = 8000
STEP = 80  # The truth has a value every 10 ms.
STEPS_PER_S = RATE_HZ // STEP
GENDERS = ("female", "male")
TURNS_PER_CONVERSATION = 10
SPEECH_RANGE_DB = 25
LONGEST_PAUSE_IN_SPEECH_S = 0.5
CONDITIONS = ("as recorded", "phone", "phone, noise at 15 dB", "phone, no pauses")
CANDIDATES = {
    "min_speech_share": (0.0, 0.3, 0.4, 0.5, 0.6, 0.7),
    "window_s": (0.5, 0.75, 1.0, 1.5, 2.0),
    "pause_s": (0.2, 0.3, 0.45, 0.6),
    "change_cost": (0.5, 1.0, 1.5, 2.0, 3.0, 4.0),
    "max_gap_s": (0.7, 1.0, 1.3),
    "margin_s": (0.1, 0.2, 0.3),
}
# What a second of each fault costs in tuning. `unknown` beats a guess, and a label over a short pause is harmless.
COSTS = {"wrong": 2.0, "unknown": 1.0, "missed": 2.0, "music as a voice": 1.0, "pause as a voice": 0.1}


@dataclass(frozen=True)
class Conversation:
    samples: np.ndarray
    truth: np.ndarray
    """For each step: a gender, "music", "pause", or "" for a long pause inside a turn, which is not scored."""
    turns: list[tuple[float, float, str]]


def load(path: Path) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32")
    samples = soxr.resample(samples, rate, RATE_HZ)
    return samples[: len(samples) // STEP * STEP]


def at_level(samples: np.ndarray, dbfs: float) -> np.ndarray:
    return samples * (10 ** (dbfs / 20) / (samples.std() + 1e-9))


def spoken_turn(samples: np.ndarray, gender: str) -> tuple[np.ndarray, np.ndarray]:
    """The clip from its first to its last loud step, and its truth. The engine has no part in this."""
    band = scipy.signal.sosfilt(scipy.signal.butter(2, 150, "high", fs=RATE_HZ, output="sos"), samples)
    level_db = 10 * np.log10(np.square(band).reshape(-1, STEP).mean(axis=1) + 1e-12)
    quiet_db, loud_db = np.percentile(level_db, (5, 97))
    is_loud = level_db > max(loud_db - SPEECH_RANGE_DB, min(quiet_db + 10, loud_db - 10))
    is_loud = scipy.ndimage.binary_opening(is_loud, np.ones(4))  # Clicks are not speech.
    first, last = np.flatnonzero(is_loud)[[0, -1]]
    long_pause = np.ones(round(LONGEST_PAUSE_IN_SPEECH_S * STEPS_PER_S))
    is_pause = scipy.ndimage.binary_opening(~is_loud[first : last + 1], long_pause)
    return samples[first * STEP : (last + 1) * STEP], np.where(is_pause, "", gender)


class Material:
    """One clip of each adult in a split, and that split's music and noise."""

    def __init__(self, data: Path, split: str) -> None:
        def rows(folder: str) -> list[dict[str, str]]:
            with (data / folder / "manifest.csv").open(encoding="utf-8") as file:
                return [row for row in csv.DictReader(file) if row["split"] == split]

        adults = [row for row in rows("speech") if row["age_group"] == "adult" and row["gender"] in GENDERS]
        np.random.default_rng(0).shuffle(adults)
        one_each = {(row["corpus"], row["speaker"]): row for row in adults}.values()
        self.voices = [(*spoken_turn(load(data / "speech" / r["path"]), r["gender"]), r["gender"]) for r in one_each]
        self.music, self.noises = (
            [load(data / "nonspeech" / row["path"]) for row in rows("nonspeech") if row["kind"] == kind]
            for kind in ("music", "noise")
        )

    def conversations(self, condition: str) -> Iterator[Conversation]:
        random = np.random.default_rng(1)
        order = random.permutation(len(self.voices))
        for group in np.array_split(order, len(order) // TURNS_PER_CONVERSATION):
            yield self._conversation(random, group, condition)

    def _conversation(self, random: np.random.Generator, speakers: np.ndarray, condition: str) -> Conversation:
        pieces, truth, turns, level_dbfs = [], [], [], random.uniform(-32, -22)

        def pause(shortest_s: float, longest_s: float) -> None:
            steps = round(random.uniform(shortest_s, longest_s) * STEPS_PER_S)
            pieces.append(np.zeros(steps * STEP))
            truth.extend(["pause"] * steps)

        for speaker in speakers:
            samples, labels, gender = self.voices[speaker]
            turns.append((len(truth) / STEPS_PER_S, (len(truth) + len(labels)) / STEPS_PER_S, gender))
            pieces.append(at_level(samples, level_dbfs + random.uniform(-5, 5)))
            truth.extend(labels)
            if "no pauses" in condition:
                continue
            pause(0.2, 2.0)
            if random.random() < 1 / 3:
                music = self.music[random.integers(len(self.music))][: random.integers(200, 600) * STEP]
                pieces.append(at_level(music, level_dbfs + random.uniform(-8, 2)))
                truth.extend(["music"] * (len(music) // STEP))
                pause(0.0, 1.0)
        samples = np.concatenate(pieces)
        samples += at_level(random.standard_normal(len(samples)), level_dbfs - 45)
        if "noise" in condition:
            samples += at_level(
                np.resize(self.noises[random.integers(len(self.noises))], len(samples)), level_dbfs - 15
            )
        if "phone" in condition:
            band = scipy.signal.butter(4, (300, 3400), "band", fs=RATE_HZ, output="sos")
            samples = through_soundfile("ULAW", scipy.signal.sosfilt(band, samples))
        return Conversation(samples.astype(np.float32), np.array(truth), turns)


def score_timelines(engine: rtmeta.Engine, conversations: list[Conversation], settings: Settings) -> dict[str, float]:
    """Shares in %. Those of speech time are the mean of the female and the male share."""
    pairs: Counter[tuple[str, str]] = Counter()
    for conversation in conversations:
        segments: list[rtmeta.Segment] = []
        segmenter = engine.segmenter(RATE_HZ, segments.append, settings=settings, is_recording=True)
        segmenter.hear(conversation.samples)
        segmenter.finish()
        for segment in segments:
            truth = conversation.truth[round(segment.start_s * STEPS_PER_S) : round(segment.end_s * STEPS_PER_S)]
            for true_label, steps in zip(*np.unique(truth, return_counts=True), strict=True):
                pairs[str(true_label), segment.label] += int(steps)

    def share(true_label: str, *labels: str) -> float:
        steps = sum(count for (truth, _), count in pairs.items() if truth == true_label)
        return 100 * sum(pairs[true_label, label] for label in labels) / steps if steps else np.nan

    return {
        "right": (share("female", "female") + share("male", "male")) / 2,
        "right, women": share("female", "female"),
        "right, men": share("male", "male"),
        "wrong": (share("female", "male") + share("male", "female")) / 2,
        "unknown": (share("female", "unknown") + share("male", "unknown")) / 2,
        "missed": (share("female", NON_SPEECH) + share("male", NON_SPEECH)) / 2,
        "music as a voice": share("music", *GENDERS),
        "pause as a voice": share("pause", *GENDERS),
    }


def score_tracker(engine: rtmeta.Engine, conversations: list[Conversation]) -> dict[str, float]:
    """A change is noticed if the new speaker's label is announced between the turn's start and 1 s past its end."""
    waits_s, changes, announced, wrong = [], 0, 0, 0
    for conversation in conversations:
        tracker = engine.tracker(RATE_HZ)
        told = [turn.decision for turn in tracker.push(conversation.samples) + tracker.finish()]
        told = [decision for decision in told if decision.label != "unknown"]
        for (_, _, before), (start_s, end_s, gender) in pairwise(conversation.turns):
            if gender != before:
                changes += 1
                waits_s += [d.time_s - start_s for d in told if d.label == gender and start_s < d.time_s < end_s + 1][
                    :1
                ]
        for decision in told:
            speaking = [
                gender for start_s, end_s, gender in conversation.turns if start_s < decision.time_s < end_s + 1
            ]
            announced, wrong = announced + 1, wrong + (decision.label not in speaking)
    return {
        "changes noticed, %": 100 * len(waits_s) / changes,
        "median wait, s": float(np.median(waits_s)),
        "90th percentile, s": float(np.percentile(waits_s, 90)),
        "labels given wrongly, %": 100 * wrong / announced,
    }


def cpu_s(job: Callable[[Path], object], path: Path) -> float:
    start_s = time.process_time()
    job(path)
    return time.process_time() - start_s


def cost_of_length(engine: rtmeta.Engine, conversations: list[Conversation], minutes: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "long.wav"
        soundfile.write(
            path, np.resize(np.concatenate([c.samples for c in conversations]), minutes * 60 * RATE_HZ), RATE_HZ
        )
        analyze_s, segment_s = np.min(
            [[cpu_s(engine.analyze, path), cpu_s(engine.segment, path)] for _ in range(3)], axis=0
        )
        tracemalloc.start()
        engine.segment(path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return {
        "CPU, s": segment_s,
        "times that of analyze": segment_s / analyze_s,
        "peak allocation, MB": peak_bytes / 1e6,
    }


def print_table(corner: str, rows: dict[str, dict[str, float]], digits: int) -> None:
    columns = list(next(iter(rows.values())))
    print(f"\n| {corner} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join('-' if np.isnan(x) else f'{x:.{digits}f}' for x in row.values())} |", flush=True)


def tune(engine: rtmeta.Engine, conversations: list[Conversation]) -> Settings:
    """One setting at a time. A change must gain a fiftieth of the cost, which is less likely to be chance."""

    def cost(settings: Settings) -> float:
        shares = score_timelines(engine, conversations, settings)
        # Music and pauses fill about a quarter as much time as speech, each.
        return sum(weight * shares[name] * (0.25 if "as a voice" in name else 1) for name, weight in COSTS.items())

    best, least = DEFAULTS, cost(DEFAULTS)
    for name, values in CANDIDATES.items():
        costs = {
            value: least if value == getattr(best, name) else cost(replace(best, **{name: value})) for value in values
        }
        print(name, *(f" {value}: {figure:.2f}" for value, figure in costs.items()), flush=True)
        if min(costs.values()) < 0.98 * least:
            best, least = replace(best, **{name: min(costs, key=costs.__getitem__)}), min(costs.values())
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="gender")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--tune", action="store_true", help="always on dev")
    args = parser.parse_args()
    engine, material = rtmeta.Engine(args.model), Material(args.data, "dev" if args.tune else args.split)
    sets = {condition: list(material.conversations(condition)) for condition in CONDITIONS}
    print(f"{len(material.voices)} speakers, {sum(len(c.samples) for c in sets['phone']) / RATE_HZ / 60:.0f} minutes")
    settings = DEFAULTS
    if args.tune:
        print(settings := tune(engine, [conversation for group in sets.values() for conversation in group]))
    print_table("% of time", {name: score_timelines(engine, group, settings) for name, group in sets.items()}, 1)
    if not args.tune:
        print_table("Live", {name: score_tracker(engine, group) for name, group in sets.items()}, 1)
        print_table("8 kHz WAV", {f"{n} minutes": cost_of_length(engine, sets["phone"], n) for n in (6, 60)}, 2)


if __name__ == "__main__":
    main()
