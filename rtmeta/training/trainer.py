"""Make a model of any label from a manifest, out of the same parts as the bundled models."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from rtmeta.bundled import DEFAULT_MODEL, model_path
from rtmeta.core.errors import OptionError
from rtmeta.core.model import Model
from rtmeta.core.spec import Head, ModelSpec
from rtmeta.data.lines import Surroundings
from rtmeta.data.manifest import FOLDER_LABEL, Entry, Manifest, Where, read_manifest
from rtmeta.data.recordings import Paths, load_noises, load_voice
from rtmeta.data.simulator import NOBODY
from rtmeta.data.splits import HELD_OUT_SHARE, split_manifest
from rtmeta.data.tables import COMMON_VOICE_SPEAKER, ManifestError
from rtmeta.engine import Engine
from rtmeta.extras import needs_extra
from rtmeta.output import atomic_write
from rtmeta.overwriting import Kind
from rtmeta.training.augmentation import Augmenter
from rtmeta.training.calibrate import calibrate
from rtmeta.training.evaluation import Evaluation, OnProgress, evaluate
from rtmeta.training.examples import Examples, front_end, hear_calls

with needs_extra("train"):
    import torch

    from rtmeta.training.export import export, with_spec
    from rtmeta.training.extension import Adapter, Extension
    from rtmeta.training.fit import Schedule, fit, sample_calls, sample_rows
    from rtmeta.training.losses import TRAINED_CALIBRATION, Target
    from rtmeta.training.network import TRUNK_FEATURES, TRUNK_SAMPLING, Trunk

MAX_LABELS = 1000
_CALLS_PER_BATCH = 48
_CALLS_PER_STEP, _MAX_CALLS = 12, 40_000
_NOBODY_PER_VOICE = 0.3
_MIN_SPEAKERS_TO_CALIBRATE = 30
_MAX_CALIBRATION_CALLS = 1000
_MAX_HELD_OUT = 5000
_SCRATCH_WIDTHS, _SCRATCH_TAPS = (192, 128), (5, 13)
_LABEL_SMOOTHING = 0.05  # Sure targets would make an adapted model surer than the calibration that it keeps.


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
    if unheard := sorted(set(labels) - {labels[source] for source in set(examples.sources[:, 0].tolist()) - {NOBODY}}):
        raise ManifestError(
            f"{rows.name}: heard no speech labelled {unheard[0]!r}; are its files silent, or --steps few?"
        )


def _fit(
    base: Engine | None, head: Head, augmenter: Augmenter, rows: Manifest, schedule: Schedule, on_progress: OnProgress
) -> Model:
    """A new head on the base's trunk, or with no base a small trunk of its own."""
    labels, extension = head.labels, base and Extension(base.model, base.head, head.labels)
    count = min(max(schedule.steps * _CALLS_PER_STEP, 20 * len(labels)), _MAX_CALLS)
    calls = augmenter.training_calls(rows, count, _NOBODY_PER_VOICE, partial(on_progress, "Augmenting"))
    examples = hear_calls(calls, extension.describe if extension else front_end(TRUNK_FEATURES, TRUNK_SAMPLING))
    _check_heard(examples, rows, labels)
    torch.manual_seed(schedule.seed)
    inputs, heads = examples.features.shape[1], (head, Head("speech", "probability", head.size, 1))
    network = Adapter(inputs, head.size) if extension else Trunk(inputs, head.size + 1, _SCRATCH_WIDTHS, _SCRATCH_TAPS)
    network.standardise(sample_rows(examples))
    smoothing = _LABEL_SMOOTHING * (base is not None and labels == base.labels)
    wanted = np.eye(len(labels), dtype=np.float32) * (1 - smoothing) + smoothing / len(labels)
    targets = {head: Target(values=wanted), heads[1]: Target()}
    fit(network, examples, targets, schedule, lambda step, _: on_progress("Fitting", step, schedule.steps))
    if extension and isinstance(network, Adapter):
        return extension.attach(network, head)
    return export(network, ModelSpec(TRUNK_FEATURES, TRUNK_SAMPLING, heads), sample_calls(examples))


def _calibrated(model: Model, augmenter: Augmenter, dev: Manifest, on_progress: OnProgress) -> Model:
    count = min(10 * len(dev.entries), _MAX_CALIBRATION_CALLS)
    calls = augmenter.held_out_calls(dev, count, partial(on_progress, "Calibrating"))
    head = calibrate(Engine(model), calls, np.array([call.source for call in calls]))
    return with_spec(model, replace(model.spec, heads=(head, *model.spec.heads[1:])))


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

    `start_from` is the model that gains the new head, or None to start from random weights. `noise` names
    files and folders in which nobody speaks. `where` keeps the rows with given values, as in `evaluate`.
    """
    if Path(out).suffix.lower() != ".onnx":
        raise OptionError(f"the model's file name must end in .onnx, unlike {out}")
    if (steps is not None and steps < 1) or seed < 0:
        raise OptionError("steps must be 1 or more, and seed 0 or more")
    base = None if start_from is None else Engine(start_from)
    known = base.labels if base else ()
    rows = _read(read_manifest(manifest, label).where(where or {}), label or FOLDER_LABEL, known)
    splits = _split(rows, known, seed)
    is_adapting = set(splits["train"].labels) == set(known)
    labels = known if is_adapting else tuple(splits["train"].labels)
    head, notes = Head(Path(out).stem, "labels", 0, len(labels) + 1, labels, calibration=TRAINED_CALIBRATION), []
    if base and is_adapting:
        head = replace(base.head, name=head.name, column=0, size=head.size)

    with atomic_write(out, Kind.MODEL, inputs=[start_from and model_path(start_from)]) as file:
        noises = load_noises(noise)
        _check_readable([*splits["dev"].entries, *splits["test"].entries], channel, on_progress)
        augmenter = Augmenter(labels, Surroundings(noises, noises, noises), channel, np.random.default_rng(seed))
        schedule = _schedule(len(splits["train"].entries), is_adapting, steps, seed)
        model = _fit(base, head, augmenter, splits["train"], schedule, on_progress)
        has_few = splits["dev"].unit_count < _MIN_SPEAKERS_TO_CALIBRATE
        if is_adapting and has_few:
            notes.append(f"With so few speakers, the calibration and stopping rule of {start_from} were kept.")
        else:
            model = _calibrated(model, augmenter, splits["dev"], on_progress)
            if has_few:
                notes.append(f"Confidence is rough: it was calibrated on only {splits['dev'].unit_count} voices.")
        engines = {os.fspath(out): Engine(model)}
        if base and is_adapting:
            engines[f"{start_from}, before"] = base
        evaluation = evaluate(
            splits["test"], engines, label=rows.label_column, channel=channel, on_progress=on_progress
        )
        file.write(model.onnx_bytes)
    if silent := augmenter.silent:
        notes.append(f"Recordings left out for holding no speech: {len(silent)}, such as {min(silent)}.")
    return Training(labels, splits, replace(evaluation, notes=[*evaluation.notes, *notes]))
