"""Measure models on a labelled manifest. It needs no PyTorch."""

import json
import math
import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise

from rtmeta.bundled import DEFAULT_MODEL
from rtmeta.core.decision import DEFAULT_MAX_SPEECH_S
from rtmeta.core.errors import OptionError
from rtmeta.data.conditions import CONDITIONS
from rtmeta.data.manifest import Entry, Manifest, Where, read_manifest
from rtmeta.data.recordings import Paths, load_noises, load_voice
from rtmeta.data.scenes import ECHO_ONLY, SCENES, WITH_OTHER_VOICE
from rtmeta.data.tables import ManifestError, column_key
from rtmeta.engine import Engine
from rtmeta.training.evaluation.ordering import BLANK
from rtmeta.training.evaluation.scene_maker import SceneMaker, load_other_voices
from rtmeta.training.evaluation.scoring import Report, summarise
from rtmeta.training.evaluation.trials import Trial, TrialRunner

FORMAT_VERSION = 1
ModelSource = str | os.PathLike[str] | Engine
OnProgress = Callable[[str, int, int], object]
"""Called with a stage's name, the steps done and the steps in all."""


@dataclass(frozen=True)
class Evaluation:
    manifest: str
    notes: list[str]
    """What was left out or assumed."""
    reports: list[Report]
    """One for each model and condition, in the order given."""
    settings: dict[str, str] = field(default_factory=dict)
    """Which rows were used and how they were played, in words."""

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1)


def _label_column(manifest: Manifest, engine: Engine) -> str:
    labels = engine.labels
    hits = {name: sum(v in labels for v in manifest.read_labels(name, labels)) for name in manifest.entries[0].cells}
    columns = [name for name in hits if hits[name] > max(hits.values()) / 2]  # A transcript may say "woman".
    if len(columns) > 1 and column_key(engine.name) in columns:
        return column_key(engine.name)
    if len(columns) != 1:
        found = f"the columns {' and '.join(columns)} all hold" if columns else "no column holds"
        raise ManifestError(f"{manifest.name}: {found} the model's labels ({', '.join(engine.labels)}); see --label")
    return columns[0]


def _groups(manifest: Manifest, by: str) -> list[str]:
    """Each row's value in a column or, given `age:18,40`, its band."""
    name, _, cuts = by.partition(":")
    values = manifest.values(name)
    if not cuts:
        return [value or BLANK for value in values]
    try:
        edges = sorted(map(float, cuts.split(",")))
        inner = (f"{low:g} to under {high:g}" for low, high in pairwise(edges))
        names = [f"under {edges[0]:g}", *inner, f"{edges[-1]:g} and over"]
        numbers = [float(value or "nan") for value in values]
        return [BLANK if math.isnan(number) else names[bisect_right(edges, number)] for number in numbers]
    except ValueError as error:
        raise ManifestError(f"{manifest.name}: bands such as {by} need numbers: {error}") from error


def _titled(breakdowns: Sequence[str]) -> dict[str, str]:
    """Each under its column's name or, if the column comes more than once, under all of its text."""
    columns = {by: by.partition(":")[0] for by in breakdowns}
    counts = Counter(columns.values())
    return {column if counts[column] == 1 else by: by for by, column in columns.items()}


def _chosen_rows(manifest: Manifest, split: str | None, where: Where) -> Manifest:
    manifest = manifest.where(where)
    if split is None and {"test"} < {entry.split for entry in manifest.entries} and "split" not in where:
        return manifest.where({"split": "test"}).noting("Only the test split was used; see --split.")
    return manifest if split in (None, "all") else manifest.where({"split": str(split)})


def _described(split: str | None, where: Where, channel: int | None, sounds: Mapping[str, Paths]) -> dict[str, str]:
    filters = (f"{name}={values if isinstance(values, str) else ','.join(values)}" for name, values in where.items())
    settings = {"Only rows with": " and ".join(filters), "Split": split, "Channel": channel}
    for name, paths in sounds.items():
        settings[name] = ", ".join(map(str, [paths] if isinstance(paths, (str, os.PathLike)) else paths))
    return {name: str(value) for name, value in settings.items() if value not in (None, "")}


def _engines(models: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource]) -> dict[str, Engine]:
    if not isinstance(models, Mapping):
        listed = [models] if isinstance(models, (str, os.PathLike, Engine)) else models
        models = {model.name if isinstance(model, Engine) else os.fspath(model): model for model in listed}
        if len(models) < len(listed):
            raise OptionError("two of the models have the same name")
    if not models:
        raise OptionError("there is no model to evaluate")
    return {name: model if isinstance(model, Engine) else Engine(model) for name, model in models.items()}


def evaluate(
    manifest: str | os.PathLike[str] | Manifest,
    models: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource] = DEFAULT_MODEL,
    *,
    label: str | None = None,
    by: Sequence[str] = (),
    split: str | None = None,
    where: Where | None = None,
    conditions: Sequence[str] = ("recorded",),
    noise: Paths = (),
    other_voices: Paths = (),
    channel: int | None = None,
    min_confidence: float | None = None,
    max_speech_s: float = DEFAULT_MAX_SPEECH_S,
    sweep: bool = True,
    on_progress: OnProgress = lambda stage, done, total: None,
) -> Evaluation:
    """Play each recording to each model in each condition. All models hear the same samples.

    `models` are names, paths or engines; a mapping gives them the names to report. `label` is the column of true
    labels, by default the one that holds the model's. `by` names columns to break the figures down by, with
    `"age:18,40"` for bands. `split` is `test` where the manifest has one, unless it is another or `"all"`. `where`
    keeps the rows with given values, as in `{"language": ["de", "fr"]}`. `conditions` are among `recorded`, `phone`
    and `noisy`, whose noise comes from the files and folders in `noise` or else is synthetic; or among the scenes
    `word`, `speakerphone`, `tones`, `faint-echo`, `loud-echo`, `echo-only` and `television`, whose prompts and
    television come from `other_voices` or else from the manifest's other speakers. Without `sweep`, no other
    settings or sampling rates are tried, which is several times as quick.
    """
    conditions = list(dict.fromkeys([conditions] if isinstance(conditions, str) else conditions))
    if not conditions or not set(conditions) <= {*CONDITIONS, *SCENES}:
        raise OptionError(f"the conditions are {', '.join(CONDITIONS + SCENES)}, not {', '.join(conditions) or 'none'}")
    engines = _engines(models)
    runners = {name: TrialRunner(engine, min_confidence, max_speech_s, sweep=sweep) for name, engine in engines.items()}
    whole = read_manifest(manifest, label)
    rows = _chosen_rows(whole, split, where or {})
    labelled = {
        name: rows.labelled(label or _label_column(rows, runner.engine), runner.engine.labels, known_only=True)
        for name, runner in runners.items()
    }
    breakdowns = _titled([by] if isinstance(by, str) else by)
    groups = {name: {title: _groups(own, c) for title, c in breakdowns.items()} for name, own in labelled.items()}
    needs_others = set(conditions) & set(WITH_OTHER_VOICE)
    others = load_other_voices(other_voices, next(iter(labelled.values())), channel) if needs_others else []
    maker = SceneMaker(load_noises(noise), others)
    trials = _run(runners, labelled, conditions, maker, channel, on_progress)
    reports, notes = [], list[str]()
    for name, own in labelled.items():
        labels, units = [entry.label for entry in own.entries], [own.unit(entry) for entry in own.entries]
        notes += own.notes
        if not own.is_of_speakers and not all(entry.speaker for entry in own.entries):
            notes.append("Where no speaker is named, the intervals take each recording for a different speaker's.")
        if absent := sorted(set(runners[name].engine.labels) - set(labels)):
            notes.append(f"No recording is labelled {', '.join(absent)}, so the figures say nothing of that.")
        for condition in conditions:
            title, setting = (name, condition, own.label_column), runners[name].setting
            reports.append(summarise(title, setting, trials[name, condition], labels, units, groups[name]))
    if maker.amplified:
        notes.append(
            f"Recordings amplified for being quiet all through: {maker.amplified}. "
            "A live call that is as quiet needs a lower min_level_db."
        )
    if needs_others:
        notes.append("Where another voice comes first, a label given before the caller speaks is wrong.")
    if ECHO_ONLY in conditions:
        notes.append(f"In {ECHO_ONLY} the caller never speaks, so unknown is the right answer.")
    used = max(len(own.entries) for own in labelled.values())
    settings = {"Rows used": f"{used:,} of {len(whole.entries):,}"}
    settings |= _described(split, where or {}, channel, {"Noise": noise, "Other voices": other_voices})
    return Evaluation(rows.name, list(dict.fromkeys(notes)), reports, settings)


def _run(
    runners: Mapping[str, TrialRunner],
    labelled: Mapping[str, Manifest],
    conditions: Sequence[str],
    maker: SceneMaker,
    channel: int | None,
    on_progress: OnProgress,
) -> dict[tuple[str, str], list[Trial]]:
    """Trials by model and condition, in the order of that model's rows. Each recording is decoded once."""
    takers: dict[tuple[str, str], list[tuple[str, int, Entry]]] = {}
    for name, own in labelled.items():
        for row, entry in enumerate(own.entries):
            takers.setdefault((entry.path, entry.cells.get("channel", "")), []).append((name, row, entry))
    done: dict[tuple[str, str], dict[int, Trial]] = {(name, c): {} for name in labelled for c in conditions}
    for number, rows in enumerate(takers.values()):
        name, _, entry = rows[0]
        scenes = maker.scenes(load_voice(entry, channel), labelled[name].unit(entry), conditions)
        for condition, scene in zip(conditions, scenes, strict=True):
            for name, row, entry in rows:
                done[name, condition][row] = runners[name].run(scene, entry.label)
        on_progress("Evaluating", number + 1, len(takers))
    return {key: [trials[row] for row in range(len(trials))] for key, trials in done.items()}
