import doctest
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtmeta
from rtmeta.bundled import load_model, model_path
from rtmeta.core.model import Model
from rtmeta.core.sampling import Sampling
from rtmeta.core.spec import ModelSpec
from rtmeta.data.signals import line_signal
from rtmeta.training.examples import Call, hear_calls
from tests.training.support import write_table

torch = pytest.importorskip("torch")

import onnx  # noqa: E402

from rtmeta.training.export import export  # noqa: E402
from rtmeta.training.fit import TRAINED_CALIBRATION, running_log_scores  # noqa: E402
from rtmeta.training.network import LIN_2003, Network, Shape  # noqa: E402
from rtmeta.training.restore import relabel, restore, unfold_scaling  # noqa: E402
from rtmeta.training.trainer import train  # noqa: E402

STEPS = {"gender": 40, "lin2003": 80, None: 60}


def heard(voice, spec):
    return hear_calls([Call(voice, 0, np.zeros(1, np.int8))], spec.features, spec.sampling)


def logits(network, examples):
    with torch.no_grad():
        return network(torch.from_numpy(examples.features).float()[:, None])[0][:, 0].numpy()


@pytest.mark.parametrize(
    "shape",
    [LIN_2003, Shape(hidden=(24, 16, 8), memory=12), Shape(hidden=(9,), memory=0), Shape(hidden=(9,), is_rooted=False)],
)
def test_a_network_survives_export_and_restore(voices, shape):
    torch.manual_seed(0)
    network, spec = Network(shape, 3), ModelSpec("m", ("a", "b", "c"), shape.features, Sampling())
    network.mean.normal_()
    network.spread.uniform_(1, 3)
    examples, restored = heard(voices["male"], spec), restore(export(network, spec))
    unfold_scaling(restored, examples)
    assert restored.shape == shape
    assert logits(restored, examples) == pytest.approx(logits(network, examples), abs=1e-4)


@pytest.mark.parametrize("name", ["gender", "lin2003"])
def test_bundled_models_restore_and_keep_their_outputs_under_new_labels(voices, name):
    model = load_model(name)
    examples = heard(voices["female"], model.spec)
    expected = model.run(examples.features.astype(np.float32), model.fresh_state)[0]
    network = relabel(restore(model_path(name).read_bytes()), model.spec.labels, ("male", "other", "female"))
    found = logits(network, examples)
    assert np.column_stack([found[:, [2, 0]], found[:, 3:]]) == pytest.approx(expected, abs=1e-3)


def test_a_graph_of_another_make_is_refused():
    model = onnx.load(model_path("lin2003"))
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Tanh"
    model.metadata_props.pop()  # The checksum, which would refuse it sooner.
    with pytest.raises(rtmeta.ModelError, match="only a model that rtmeta trained"):
        restore(model.SerializeToString())


def test_training_scores_as_the_engine_does(voices, tmp_path):
    torch.manual_seed(0)
    network = Network(Shape(hidden=(8,), memory=4), 2)
    spec = ModelSpec("m", ("a", "b"), "spectrum", Sampling(), memory_frames=1000, calibration=TRAINED_CALIBRATION)
    (tmp_path / "m.onnx").write_bytes(export(network, spec))
    scores = running_log_scores(torch.from_numpy(logits(network, heard(voices["male"], spec))), 2).exp().numpy()
    assert rtmeta.Engine(tmp_path / "m.onnx").trace(voices["male"], sample_rate=8000).scores() == pytest.approx(
        scores, abs=1e-3
    )


@pytest.mark.parametrize("start_from", ["gender", "lin2003", None])
def test_a_new_label_works_in_streams(tmp_path, rows, voices, start_from):
    training = train(
        tmp_path / "calls.csv", "pitch", tmp_path / "pitch.onnx", start_from=start_from, steps=STEPS[start_from]
    )
    engine = rtmeta.Engine(tmp_path / "pitch.onnx")
    assert (engine.name, engine.labels) == ("pitch", ("high", "low"))
    for gender, label in (("female", "high"), ("male", "low")):
        stream = engine.stream(8000)
        assert (stream.push(voices[gender]) or stream.finish()).label == label
    assert training.evaluation.reports[0].overall.error_whole.value == 0
    assert len(engine.model.spec.power_diff_weights) == (4 if start_from == "lin2003" else 1)


def test_fine_tuning_learns_the_users_line_and_keeps_the_gate(tmp_path, rows, voices):
    random = np.random.default_rng(0)

    def radio(samples):
        spectrum, hz = np.fft.rfft(samples), np.fft.rfftfreq(len(samples), 1 / 8000)
        narrow = np.fft.irfft(spectrum * ((hz > 900) & (hz < 2000)))
        return 0.1 * np.tanh(4 * narrow / narrow.std())

    for row in rows:
        soundfile.write(tmp_path / row["path"], radio(soundfile.read(tmp_path / row["path"])[0]), 8000)
    train(tmp_path / "calls.csv", "gender", tmp_path / "own.onnx")
    before, after = rtmeta.Engine(), rtmeta.Engine(tmp_path / "own.onnx")
    doubts = [
        sum(1 - engine.analyze(radio(voice), sample_rate=8000).scores[label] for label, voice in voices.items())
        for engine in (before, after)
    ]
    assert doubts[1] < doubts[0]
    sounds = [0.1 * line_signal(random, 24000) for _ in range(40)]
    speech_s = [sum(e.analyze(sound, sample_rate=8000).speech_s for sound in sounds) for e in (before, after)]
    assert speech_s[1] <= speech_s[0] + 0.5
    assert after.model.spec.calibration == before.model.spec.calibration


def test_the_same_seed_gives_the_same_file(tmp_path, rows):
    files = []
    for seed in (1, 1, 2):
        train(tmp_path / "audio", None, tmp_path / "m.onnx", steps=3, seed=seed)
        files.append((tmp_path / "m.onnx").read_bytes())
    assert files[0] == files[1] != files[2]
    assert Model(files[0]).spec.labels == ("female", "male")


@pytest.mark.parametrize(("silent", "cause"), [(12, "heard no speech labelled 'female'"), (24, "hold no speech")])
def test_silent_recordings_leave_the_old_model_in_place(tmp_path, rows, silent, cause):
    for number, row in enumerate(rows[:silent]):
        soundfile.write(tmp_path / row["path"], np.zeros(8000 + number), 8000)
    (tmp_path / "m.onnx").write_bytes(b"old")
    with pytest.raises(rtmeta.Error, match=cause):
        train(tmp_path / "calls.csv", "gender", tmp_path / "m.onnx", steps=3)
    assert (tmp_path / "m.onnx").read_bytes() == b"old"


def test_letters_are_genders_only_where_they_can_be_nothing_else(tmp_path, rows):
    rows = [row | {"size": "FML"[int(row["speaker"][1]) % 3], "voice": row["gender"][0]} for row in rows]
    table = write_table(tmp_path / "m.csv", rows)
    assert train(table, "size", tmp_path / "m.onnx", steps=2).labels == ("F", "L", "M")
    assert train(table, "voice", tmp_path / "m.onnx", steps=2).labels == ("female", "male")


def test_the_manuals_example(tmp_path, rows, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testfile(str(Path(__file__).parents[2] / "docs/training.md"), module_relative=False)
    assert results.attempted and not results.failed
