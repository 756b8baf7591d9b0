"""The labels' errors, as `rtmeta evaluate` finds them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rtmeta import Engine
from rtmeta.core.decision import UNKNOWN
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import CONDITIONS, by_phone
from rtmeta.data.lines import Surroundings, excerpt
from rtmeta.data.manifest import Manifest, read_manifest
from rtmeta.data.signals import line_signal
from rtmeta.training.evaluation import evaluate
from rtmeta.training.evaluation.scoring import Report
from tools.benchmark.tables import table
from tools.recipes.corpus import Corpus

_WAITS_S = (0.25, 0.5, 1.0, 2.0)
_SCENES = {
    "phone": "The caller alone",
    "word": "One word",
    "speakerphone": "A speakerphone",
    "tones": "Loud tones or hum, then the caller",
    "faint-echo": "A faint echo, and no prompt given",
    "loud-echo": "A loud echo, with `push_prompt`",
    "echo-only": "Either echo, and the caller never speaks",
    "television": "A distant voice, from the start",
}
_EXCERPTS, _EXCERPT_S = 200, 5


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def _seconds(wait_s: float | None) -> str | None:
    return None if wait_s is None else f"{wait_s:.2f}"


def adults(corpus: Corpus, split: str, clips_per_speaker: int) -> Manifest:
    """Clips that are spread over each speaker's, so that those with many do not decide the figures."""
    manifest = read_manifest(corpus.data / "speech").where({"split": split, "age_group": "adult"}).labelled("gender")
    by_speaker = defaultdict(list)
    for entry in manifest.entries:
        by_speaker[manifest.unit(entry)].append(entry)
    spread = (own[:: max(1, len(own) // clips_per_speaker)][:clips_per_speaker] for own in by_speaker.values())
    return replace(manifest, entries=[entry for own in spread for entry in own])


def on_lines(corpus: Corpus, split: str, calls: Manifest, models: Mapping[str, str]) -> list[Report]:
    noises = [corpus.data / "nonspeech" / r["path"] for r in corpus.rows("nonspeech", split) if r["kind"] == "noise"]
    return evaluate(calls, models, label="gender", conditions=CONDITIONS, noise=noises, sweep=False).reports


def forced(reports: Sequence[Report]) -> str:
    rows = [
        [f"`{r.model}`, {r.condition}", *(percent(at.error.value) for at in r.by_wait if at.wait_s in _WAITS_S)]
        for r in reports
    ]
    return table(["Error, %", *(f"{wait_s:g} s" for wait_s in _WAITS_S)], rows)


def _miscalibration(report: Report) -> float:
    gaps = [abs(band.claimed - band.right.value) for band in report.calibration]
    return float(np.average(gaps, weights=[band.answers for band in report.calibration]))


def live(reports: Sequence[Report]) -> str:
    def row(report: Report) -> list[str | None]:
        found, groups = report.overall.live, (report.by_label[label].live for label in ("female", "male"))
        rates = [str(found.wrong), *(percent(group.wrong.value) for group in groups), percent(found.unknown.value)]
        waits = _seconds(found.median_wait_s), _seconds(found.p90_wait_s)
        return [f"`{report.model}`, {report.condition}", *rates, *waits, percent(_miscalibration(report))]

    header = ["Live", "Wrong, %", "Women", "Men", "Unknown, %", "Median latency, s", "p90, s", "Miscalibration"]
    return table(header, map(row, reports))


def in_scenes(calls: Manifest, model: str) -> str:
    rows = []
    for report in evaluate(calls, model, label="gender", conditions=list(_SCENES), sweep=False).reports:
        found, name = report.overall.live, f"{_SCENES[report.condition]} (`{report.condition}`)"
        rows.append([name, percent(found.wrong.value), percent(found.unknown.value), _seconds(found.median_wait_s)])
    return table(["The line holds", "Wrong, %", "Unknown, %", "Median latency, s"], rows)


def nobody(around: Surroundings, models: Mapping[str, str]) -> str:
    random, size, engines = np.random.default_rng(0), _EXCERPT_S * RATE_HZ, list(map(Engine, models.values()))
    sounds = {
        "Tones, keys, hum and other synthetic signals": lambda: line_signal(random, size),
        "Noise": lambda: excerpt(random, around.noises, size),
        "Music": lambda: excerpt(random, around.music, size),
        "Animals, babies, sneezes and other events": lambda: excerpt(random, around.events, size),
    }

    def is_labelled(engine: Engine, call: np.ndarray) -> bool:
        stream = engine.stream()
        return (stream.push(call) or stream.finish()).label != UNKNOWN

    rows = []
    for name, sound in sounds.items():
        calls = [by_phone(sound()) for _ in range(_EXCERPTS)]
        rows.append([name, *(percent(np.mean([is_labelled(engine, call) for call in calls])) for engine in engines)])
    return table(["Labelled, %", *(f"`{name}`" for name in models)], rows)
