"""Reproduce the table and figures of Jairam, Singer and Reynolds, add what triage costs, and measure our default.

    python -m tools.triage.paper FOLDER... [--figure figure.png]

Each FOLDER is from tools.triage.archive. Tables give the mean over them, and the figure shows the first.
"""

import argparse
import math
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import python_speech_features

from rtmeta.reports.canvas import saved_figure
from rtmeta.speakers.recognizers import FAST_GMM, GMM_UBM
from rtmeta.speakers.snr import speech_snr_db
from rtmeta.speakers.windows import Window
from rtmeta.triage import Box, Hit, effectiveness, precision_curve
from rtmeta.triage.measures import measure_window
from rtmeta.triage.metrics import random_curve
from tools.triage.bench import Bench

Table = dict[str, dict[str, float]]
_OFF = dict.fromkeys(("snr_db", "quality", "fast_score"), -math.inf)
# Thresholds, and the published share discarded and MOE, in per cent.
PUBLISHED = {
    "SNR": ({"snr_db": 25}, 61, 53),
    "Quality": ({"quality": 3}, 60, 26),
    "Fast score": ({"fast_score": 0}, 59, 19),
    "SNR, quality": ({"snr_db": 25, "quality": 3}, 82, 89),
    "Quality, fast score": ({"quality": 3, "fast_score": 0}, 83, 57),
    "SNR, fast score": ({"snr_db": 25, "fast_score": 0}, 82, 74),
    "SNR ≤ 32 dB": ({"snr_db": 32}, 82, 64),
    "All three": ({"snr_db": 25, "quality": 3, "fast_score": 0}, 90, 117),
    "SNR ≤ 35 dB": ({"snr_db": 35}, 90, 47),
}
_MATCHED = "Fast score, lowest 59%"
_OURS = {_MATCHED: PUBLISHED["Fast score"], "Learned": (["learned"], math.nan, math.nan)}


class Experiment:
    """The paper's recogniser on every file, from which each triage's queue is a selection."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.everything = bench.search(triage="none", recognizer=GMM_UBM.name).having("scored")
        self.fast = {hit.path: hit.score for hit in bench.search(triage="none", recognizer=FAST_GMM.name)}
        self.queues = {name: self._boxed(Box(**_OFF | row[0])) for name, row in PUBLISHED.items()}
        matched = Box(**_OFF | {"fast_score": np.quantile(list(self.fast.values()), 0.59)})
        self.queues[_MATCHED] = self._boxed(matched)
        self.queues["Learned"] = bench.search(recognizer=GMM_UBM.name).having("scored")

    def _boxed(self, box: Box) -> list[Hit]:
        return [hit for hit in self.everything if not box.objection(hit.measures, self.fast[hit.path])]

    def table(self) -> Table:
        bench, untriaged = self.bench, self.bench.right(self.everything)
        scorers = {kind: kind.scorer(bench.speakers.models_of(kind.name)) for kind in (GMM_UBM, FAST_GMM)}
        reading = bench.microseconds()
        recognising = reading + bench.microseconds(scorers[GMM_UBM])
        costs = {
            "snr_db": bench.microseconds(speech_snr_db),
            "quality": bench.microseconds(lambda samples: measure_window(Window(0, 0, samples), with_voice=False)),
            "fast_score": bench.microseconds(scorers[FAST_GMM]),
            "learned": bench.microseconds(lambda samples: measure_window(Window(0, 0, samples), with_voice=True)),
        }
        rows = {"Nothing": {"Top 1% right, %": 100 * bench.top_precision(untriaged), "Total µs": recognising}}
        for name, hits in self.queues.items():
            measures, *published = (PUBLISHED | _OURS)[name]
            right, kept = bench.right(hits), len(hits) / len(self.everything)
            cost = reading + sum(costs[measure] for measure in measures)
            rows[name] = {
                "Paper: discarded %": published[0],
                "Paper: MOE %": published[1],
                "Discarded %": 100 * (1 - kept),
                "MOE %": 100 * effectiveness(right, untriaged) if hits else math.nan,
                "Top 1% right, %": 100 * bench.top_precision(right),
                "Costs µs": cost,
                "Saves µs": (1 - kept) * recognising,
                "Total µs": cost + kept * recognising,
            }
        return rows | {"Nothing": rows.pop("Nothing")}

    def draw(self, path: Path) -> None:
        bench = self.bench
        with saved_figure(path, "The paper's figures, on a simulated radio archive", 3.8) as figure:
            depth, spread, scores = figure.subplots(1, 3)
            for colour, name in enumerate(("Learned", "All three", "SNR")):
                right = bench.right(self.queues[name])
                places = 100 * np.arange(1, len(right) + 1) / len(right)
                depth.plot(places, precision_curve(right), f"C{colour}", label=name)
                depth.plot(places, random_curve(bench.right(self.everything), len(right), draws=50), f"C{colour}:")
            depth.set(xscale="log", xlim=(0.5, 100), ylim=(0, 1), xlabel="Depth in the queue, %", ylabel="Precision")
            depth.set_xticks([1, 10, 100], ["1", "10", "100"])
            depth.set_title("Smart, and random (dotted)")
            by_damage = defaultdict(list)
            for hit in sorted(self.everything, key=lambda hit: hit.path)[:2500]:
                by_damage[bench.known(hit, "channel")].append((hit.measures.snr_db, hit.measures.quality))
            for damage, points in sorted(by_damage.items()):
                spread.scatter(*zip(*points, strict=True), s=4, label=damage)
            spread.set(title="Quality against SNR", xlabel="SNR, dB", ylabel="Quality", xlim=(-2, 95))
            for label, wanted in (("enrolled", True), ("strangers", False)):
                values = [self.fast[h.path] for h in self.everything if bool(bench.known(h, "speaker")) == wanted]
                scores.hist(
                    values,
                    np.linspace(*np.quantile(list(self.fast.values()), [0.001, 0.99]), 40),
                    density=True,
                    histtype="step",
                    label=label,
                )
            scores.set(title="The fast recogniser's scores", xlabel="Log-likelihood ratio")
            for axes in (depth, spread, scores):
                axes.legend(frameon=False, fontsize="small", markerscale=2)


def default_search(bench: Bench) -> Table:
    yardstick = bench.microseconds(lambda samples: python_speech_features.mfcc(samples, 8000, 0.0256, nfft=256))
    cold, warm = (bench.command_microseconds() for _ in range(2))
    rows = {
        "python_speech_features' MFCCs alone": {"µs per file": yardstick},
        "Default, from the cache": {"µs per file": warm},
        "Default": {"µs per file": cold},
    }
    for name, options in {"Default": {}, "Random triage": {"triage": "random"}, "Box": {"triage": "box"}}.items():
        right = bench.right(bench.search(**options).having("scored"))
        found = right.sum() / sum(bool(row["speaker"]) for row in bench.truth.values())
        rows[name] = {"Top 1% right, %": 100 * bench.top_precision(right), "Found, %": 100 * found} | rows.get(name, {})
    return rows


def by_group(bench: Bench) -> Table:
    """Of the enrolled speakers' files, the share that the default search scores and names rightly."""
    hits, groups = bench.search().entries, defaultdict(list)
    for hit in hits:
        if speaker := bench.known(hit, "speaker"):
            for group in bench.known(hit, "channel"), bench.known(hit, "gender"):
                groups[group].append(hit.speaker == speaker)
    return {group: {"Found, %": 100 * np.mean(groups[group])} for group in sorted(groups)}


def by_budget(bench: Bench) -> Table:
    rows, wanted = {}, sum(bool(row["speaker"]) for row in bench.truth.values())
    for keep in (0.1, 0.3, 1):
        hits = bench.search(keep=keep).having("scored")
        right, is_likely = bench.right(hits), np.array([hit.probability >= 0.5 for hit in hits])
        rows[str(keep)] = {
            "Files scored": len(hits),
            "Right, %": 100 * right.mean(),
            "Found, %": 100 * right.sum() / wanted,
            "Found at 0.5 or more, %": 100 * right[is_likely].sum() / wanted,
        }
    return rows


def calibration(bench: Bench) -> Table:
    hits, rows = bench.search().having("scored"), {}
    claimed, right = np.array([hit.probability for hit in hits]), bench.right(hits)
    for low, high in ((0, 0.2), (0.2, 0.5), (0.5, 0.8), (0.8, 1)):
        if (inside := (claimed > low) & (claimed <= high)).any():
            figures = inside.sum(), 100 * claimed[inside].mean(), 100 * right[inside].mean()
            rows[f"{low} to {high}"] = dict(zip(("Files", "Claimed, %", "Right, %"), figures, strict=True))
    return rows


def print_mean(title: str, tables: list[Table]) -> None:
    columns = list(max(tables[0].values(), key=len))
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name in tables[0]:
        means = [np.mean([table.get(name, {}).get(column, math.nan) for table in tables]) for column in columns]
        print(f"| {name} | {' | '.join('' if math.isnan(mean) else f'{mean:.0f}' for mean in means)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--figure", type=Path)
    arguments, tables = parser.parse_args(), defaultdict(list)
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(folder, Path(scratch))
            tables["Search"].append(default_search(bench))
            tables["Group"].append(by_group(bench))
            tables["Keep"].append(by_budget(bench))
            tables["Probability"].append(calibration(bench))
            experiment = Experiment(bench)
            tables["Discard on"].append(experiment.table())
            if arguments.figure and folder == arguments.folders[0]:
                experiment.draw(arguments.figure)
        default, plain = tables["Search"][-1]["Default"], tables["Discard on"][-1]["Learned"]
        tops = f"{default['Top 1% right, %']:.1f}% by default, {plain['Top 1% right, %']:.1f}% for gmm-ubm after triage"
        print(f"{folder}: top 1% right: {tops}", flush=True)
    for title, each in tables.items():
        print_mean(title, each)


if __name__ == "__main__":
    main()
