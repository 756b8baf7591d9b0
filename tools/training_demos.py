"""What `rtmeta train` makes of a closed set of readers, and of a few dozen calls on a poor line."""

import argparse
import csv
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import butter, sosfilt

from rtmeta import Engine
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import in_condition
from rtmeta.data.manifest import Entry, Manifest, read_manifest
from rtmeta.data.recordings import load_voice
from rtmeta.data.signals import unit_level
from rtmeta.training.evaluation import evaluate
from rtmeta.training.evaluation.scoring import Report
from rtmeta.training.trainer import train

DEMOS = ("readers", "radio")
OWN_CALLS, DRAWS = 40, 4


def save(entries: list[Entry], path: Path) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, entries[0].cells)
        writer.writeheader()
        writer.writerows(entry.cells | {"path": Path(entry.path).resolve()} for entry in entries)
    return path


def in_split(entry: Entry, split: str) -> Entry:
    return replace(entry, cells=entry.cells | {"split": split})


def readers(speech: Manifest, folder: Path) -> Path:
    """The `dev` readers with several chapters. One is the test, so that a single sitting cannot give them away."""
    chapters: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in speech.where({"corpus": "librispeech", "split": "dev"}).entries:
        chapters[entry.speaker][Path(entry.path).name.split("-")[1]].append(entry)
    entries = []
    for own in chapters.values():
        *others, last = sorted(own.values(), key=len, reverse=True)
        if others:
            entries += [in_split(entry, "train") for chapter in others for entry in chapter]
            entries += [in_split(entry, "test") for entry in last]
    return save(entries, folder / "readers.csv")


def radio(samples: np.ndarray) -> np.ndarray:
    """A line unlike any that the bundled models met: 600 to 2200 Hz, overdriven."""
    narrow = sosfilt(butter(4, (600, 2200), "bandpass", fs=RATE_HZ, output="sos"), samples)
    return 0.1 * np.tanh(2 * unit_level(narrow))


def by_radio(speech: Manifest, folder: Path, split: str) -> list[Entry]:
    """One call from each adult of a split."""
    adults, entries = speech.where({"age_group": "adult", "split": split}), []
    for entry in {entry.speaker: entry for entry in adults.entries}.values():
        soundfile.write(path := folder / f"radio-{split}-{len(entries)}.wav", radio(load_voice(entry)), RATE_HZ)
        entries.append(replace(entry, path=str(path)))
    return entries


def show(name: str, reports: list[Report], clips: list[np.ndarray]) -> None:
    def labelled(engine: Engine) -> int:
        streams = ((engine.stream(RATE_HZ), clip) for clip in clips)
        return sum((stream.push(clip) or stream.finish()).label != "unknown" for stream, clip in streams)

    for report in reports:
        figures, live = report.overall, report.overall.live
        print(
            f"{name}, {Path(report.model).stem}: {len(report.by_label)} labels, {figures.recordings} files; "
            f"error at 1 s {figures.error_1s}, whole {figures.error_whole}; wrong {live.wrong}, "
            f"unknown {live.unknown}, wait {live.median_wait_s or 0:.2f} s; "
            f"non-speech labelled {labelled(Engine(report.model))} of {len(clips)}",
            flush=True,
        )


def new_label(manifest: Path, label: str, start_from: str | None) -> list[Report]:
    start_s = time.process_time()
    training = train(manifest, label, manifest.with_suffix(".onnx"), start_from=start_from)
    sizes = {split: len(rows.entries) for split, rows in training.splits.items()}
    print(f"{manifest.stem}: {sizes}, {time.process_time() - start_s:.0f} CPU s")
    return training.evaluation.reports


def own_calls(speech: Manifest, folder: Path) -> list[Report]:
    """Tune on several draws of `dev` speakers, half of them women, and put each result to all of `test`."""
    pool, test, models = by_radio(speech, folder, "dev"), by_radio(speech, folder, "test"), ["gender"]
    for draw in range(DRAWS):
        shuffled = [pool[number] for number in np.random.default_rng(draw).permutation(len(pool))]
        women, men = ([e for e in shuffled if e.cells["gender"] == gender] for gender in ("female", "male"))
        calls = [in_split(entry, "") for entry in women[: OWN_CALLS // 2] + men[: OWN_CALLS // 2]]
        models.append(str(folder / f"radio-{draw}.onnx"))
        train(save(calls, folder / f"radio-{draw}.csv"), "gender", models[-1], start_from="gender")
    return evaluate(save(test, folder / "radio-test.csv"), models, sweep=False).reports


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds speech/ and nonspeech/")
    parser.add_argument("--out", type=Path, default=Path("build/demos"), help="for manifests and models")
    parser.add_argument("--only", nargs="+", choices=DEMOS, default=DEMOS)
    parser.add_argument("--scratch", action="store_true", help="start readers from random weights")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    speech = read_manifest(args.data / "speech")
    sounds = read_manifest(args.data / "nonspeech").where(
        {"split": ("dev", "test"), "kind": ("noise", "event", "music")}
    )
    random = np.random.default_rng(0)
    clips = [in_condition(load_voice(entry)[: 5 * RATE_HZ], "phone", random) for entry in sounds.entries]
    start_from = None if args.scratch else "gender"
    demos = {
        "readers": lambda: new_label(readers(speech, args.out), "speaker", start_from),
        "radio": lambda: own_calls(speech, args.out),
    }
    for name in args.only:
        show(name, demos[name](), clips)


if __name__ == "__main__":
    main()
