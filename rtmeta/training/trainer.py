"""Make a model of any label from a manifest, out of the same parts as the bundled models."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rtmeta.bundled import DEFAULT_MODEL, model_path
from rtmeta.core.errors import OptionError
from rtmeta.core.model import Model
from rtmeta.core.spec import ModelSpec
from rtmeta.data.lines import Surroundings
from rtmeta.data.manifest import FOLDER_LABEL, Entry, Manifest, Where, read_manifest
from rtmeta.data.recordings import Paths, load_noises, load_voice
from rtmeta.data.splits import HELD_OUT_SHARE, split_manifest
from rtmeta.data.tables import COMMON_VOICE_SPEAKER, ManifestError
from rtmeta.engine import Engine
from rtmeta.extras import needs_extra
from rtmeta.output import atomic_write
from rtmeta.overwriting import Kind
from rtmeta.training.calibrate import calibrate, with_searched_weights
from rtmeta.training.evaluation import Evaluation, OnProgress, evaluate
from rtmeta.training.examples import NOBODY, Examples, hear_calls
from rtmeta.training.staging import Stage

with needs_extra("train"):
    import torch

    from rtmeta.training.export import export
    from rtmeta.training.fit import TRAINED_CALIBRATION, Schedule, Targets, fit, standardise
    from rtmeta.training.network import FRESH_SPEC, Network, Shape
    from rtmeta.training.restore import relabel, restore, unfold_scaling
    from rtmeta.training.tuning import going_part_way, holding_gate

MAX_LABELS = 1000
_CALLS_PER_BATCH = 48
_CALLS_PER_STEP, _MAX_CALLS = 12, 100_000
_NOBODY_PER_VOICE = 0.3
_MIN_SPEAKERS_TO_CALIBRATE = 30
_MAX_CALIBRATION_CALLS = 1000
_MAX_HELD_OUT = 5000
_KEPT_CHANGE = 0.7
_DOUBT = 0.05  # Sure targets would make an adapted model surer than the calibration that it keeps.


@dataclass(frozen=True)
class Training:
    """What `train` made, and how it does on the recordings that had no part in it."""

    labels: tuple[str, ...]
    splits: dict[str, Manifest]
    evaluation: Evaluation
    """On the `test` split: the new model, then the one that it started from if that has the same labels."""


def _schedule(recordings: int, is_adapting: bool, steps: int | None, seed: int) -> Schedule:
    """A model that has the labels already needs only a nudge, and a stronger one the more recordings there are."""
    if is_adapting:
        learning_rate = float(np.clip(3e-4 * (recordings / 40) ** 0.5, 3e-4, 1e-3))
        return Schedule(steps or min(max(100, recordings), 2000), _CALLS_PER_BATCH, learning_rate, 0, seed=seed)
    return Schedule(steps or min(max(400, 2 * recordings), 6000), _CALLS_PER_BATCH, 2e-3, seed=seed)


def _check_heard(examples: Examples, rows: Manifest, labels: Sequence[str]) -> None:
    if unheard := sorted(set(labels) - {labels[source] for source in set(examples.sources.tolist()) - {NOBODY}}):
        raise ManifestError(
            f"{rows.name}: heard no speech labelled {unheard[0]!r}; are its files silent, or --steps few?"
        )


def _fit(
    start: Network | None,
    old: ModelSpec,
    stage: Stage,
    rows: Manifest,
    schedule: Schedule,
    on_progress: OnProgress,
) -> Network:
    labels, shape = stage.labels, start.shape if start else Shape()
    count = min(max(schedule.steps * _CALLS_PER_STEP, 20 * len(labels)), _MAX_CALLS)
    calls = stage.training_calls(rows, count, _NOBODY_PER_VOICE * shape.gated, partial(on_progress, "Staging calls"))
    examples = hear_calls(calls, old.features, old.sampling)
    _check_heard(examples, rows, labels)
    torch.manual_seed(schedule.seed)
    network = relabel(start, old.labels, labels) if start else Network(shape, len(labels))
    is_adapting = start is not None and labels == old.labels
    doubt = _DOUBT * is_adapting
    targets = Targets(np.eye(len(labels), dtype=np.float32) * (1 - doubt) + doubt / len(labels))
    run = partial(
        fit, network, examples, targets, schedule, lambda step, _: on_progress("Fitting", step + 1, schedule.steps)
    )
    if start is None:
        standardise(network, examples)
        run()
    else:
        unfold_scaling(network, examples)
        with holding_gate(network), going_part_way(network, _KEPT_CHANGE if is_adapting else 1.0):
            run()
    return network


def _engine(onnx_bytes: bytes) -> Engine:
    """Loaded from a file, as users will."""
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.onnx")).write_bytes(onnx_bytes)
        return Engine(path)


def _calibrated(
    network: Network, spec: ModelSpec, stage: Stage, splits: Mapping[str, Manifest], on_progress: OnProgress
) -> ModelSpec:
    count = min(10 * len(splits["dev"].entries), _MAX_CALIBRATION_CALLS)
    if network.shape.gated:
        spec = replace(spec, calibration=TRAINED_CALIBRATION)
    else:
        calls = stage.held_out_calls(splits["train"], _MAX_CALIBRATION_CALLS, partial(on_progress, "Weighing frames"))
        truth = np.array([call.source for call in calls])
        spec = with_searched_weights(Model(export(network, spec)), calls, truth, stage.random)
    calls = stage.held_out_calls(splits["dev"], count, partial(on_progress, "Calibrating"))
    return calibrate(Model(export(network, spec)), calls, np.array([call.source for call in calls]))


def _read(manifest: Manifest, label: str, known: Sequence[str]) -> Manifest:
    # F and M stand for female and male only in a column that holds nothing else.
    rows = manifest.labelled(label, known if set(manifest.read_labels(label, known)) <= {"", *known} else ())
    if rows.label_column == COMMON_VOICE_SPEAKER:
        raise ManifestError("Common Voice asks that its speakers not be identified, so client_id cannot be the label")
    if (count := len(rows.labels)) > MAX_LABELS:
        raise ManifestError(f"{rows.name}: {rows.label_column} has {count} values, and the limit is {MAX_LABELS}")
    return rows


def _split(rows: Manifest, known: Sequence[str], seed: int) -> dict[str, Manifest]:
    """With few speakers and the known labels, none is spent on `dev`: the old calibration, from hundreds, is better."""
    spare = {rows.unit(entry) for entry in rows.entries if entry.split in ("", "train")}
    keeps_calibration = set(rows.labels) == set(known) and HELD_OUT_SHARE * len(spare) < _MIN_SPEAKERS_TO_CALIBRATE
    splits = dict(split_manifest(rows, seed, ("test",) if keeps_calibration else ("dev", "test")))
    for name in ("dev", "test"):
        if len(entries := splits[name].entries) > _MAX_HELD_OUT:
            chosen = np.sort(np.random.default_rng(seed).choice(len(entries), _MAX_HELD_OUT, replace=False))
            splits[name] = replace(splits[name], entries=[entries[number] for number in chosen])
    return splits


def _check_readable(entries: Sequence[Entry], channel: int | None, on_progress: OnProgress) -> None:
    """Held-out recordings are needed last, when a damaged one would cost all the fitting."""
    for number, entry in enumerate(entries):
        load_voice(entry, channel)
        on_progress("Checking", number + 1, len(entries))


def train(
    manifest: str | os.PathLike[str] | Manifest,
    label: str | None,
    out: str | os.PathLike[str],
    *,
    start_from: str | os.PathLike[str] | None = DEFAULT_MODEL,
    where: Where | None = None,
    noise: Paths = (),
    channel: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    on_progress: OnProgress = lambda stage, done, total: None,
) -> Training:
    """Train a model of the column `label`, test it on speakers that it has not met, and write it to `out`.

    `start_from` is the model to fine-tune, whatever its labels, or None to start from random weights. `noise` names
    files and folders in which nobody speaks. `where` keeps the rows with given values, as in `evaluate`.
    """
    if Path(out).suffix.lower() != ".onnx":
        raise OptionError(f"the model's file name must end in .onnx, unlike {out}")
    if (steps is not None and steps < 1) or seed < 0:
        raise OptionError("steps must be 1 or more, and seed 0 or more")
    base = None if start_from is None else Engine(start_from)
    start = None if start_from is None else restore(model_path(start_from).read_bytes())
    old, known = (base.model.spec, base.labels) if base else (FRESH_SPEC, ())
    rows = _read(read_manifest(manifest, label).where(where or {}), label or FOLDER_LABEL, known)
    splits = _split(rows, known, seed)
    is_adapting = set(splits["train"].labels) == set(known)
    labels = known if is_adapting else tuple(splits["train"].labels)
    spec, notes = replace(old, name=Path(out).stem, labels=labels), []

    with atomic_write(out, Kind.MODEL, inputs=[start_from and model_path(start_from)]) as file:
        noises = load_noises(noise)
        _check_readable([*splits["dev"].entries, *splits["test"].entries], channel, on_progress)
        stage = Stage(labels, Surroundings(noises, noises, noises), channel, np.random.default_rng(seed))
        schedule = _schedule(len(splits["train"].entries), is_adapting, steps, seed)
        network = _fit(start, old, stage, splits["train"], schedule, on_progress)
        has_few = splits["dev"].unit_count < _MIN_SPEAKERS_TO_CALIBRATE
        if is_adapting and has_few:
            notes.append(f"With so few speakers, the calibration and stopping rule of {start_from} were kept.")
        else:
            spec = _calibrated(network, spec, stage, splits, on_progress)
            if has_few:
                notes.append(f"Confidence is rough: it was calibrated on only {splits['dev'].unit_count} voices.")
        onnx_bytes = export(network, spec)
        engines = {os.fspath(out): _engine(onnx_bytes)}
        if base and is_adapting:
            engines[f"{start_from}, before"] = base
        evaluation = evaluate(
            splits["test"], engines, label=rows.label_column, channel=channel, on_progress=on_progress
        )
        file.write(onnx_bytes)
    if stage.silent:
        notes.append(f"Recordings left out for holding no speech: {len(stage.silent)}, such as {min(stage.silent)}.")
    return Training(labels, splits, replace(evaluation, notes=[*evaluation.notes, *notes]))
