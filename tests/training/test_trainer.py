import doctest
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtmeta
from rtmeta.core.frontend import FrontEnd
from rtmeta.core.model import Model
from rtmeta.core.spec import Head, ModelSpec
from rtmeta.tasks.classifier import share_passes
from tests import released
from tests.training.support import write_table

torch = pytest.importorskip("torch")

import onnx  # noqa: E402

from rtmeta.training.export import export  # noqa: E402
from rtmeta.training.extension import Adapter, Extension  # noqa: E402
from rtmeta.training.losses import TRAINED_CALIBRATION, running_log_scores  # noqa: E402
from rtmeta.training.network import TRUNK_FEATURES, TRUNK_SAMPLING, TimeConvolution, Trunk  # noqa: E402
from rtmeta.training.trainer import train  # noqa: E402

FORMAT_1 = [released.FOLDER / "gender.onnx", released.FOLDER / "lin2003.onnx"]


def test_the_time_convolution_and_its_gradients_equal_pytorchs():
    torch.manual_seed(0)
    layer, rows = TimeConvolution(8, 5), torch.randn(3, 11, 8, requires_grad=True)
    theirs = torch.nn.functional.conv1d(rows.mT, layer.weight[:, None], padding=4, groups=8)[..., :11].mT
    found = [(out, *torch.autograd.grad(out.sin().sum(), (rows, layer.weight))) for out in (layer(rows), theirs)]
    torch.testing.assert_close(*found)


def test_training_scores_as_the_engine_does(voices):
    torch.manual_seed(0)
    features = FrontEnd(TRUNK_FEATURES, TRUNK_SAMPLING).process(voices["male"])[0]
    rows, network = torch.from_numpy(features).float(), Trunk(features.shape[1], 3, (32, 32), (3, 4))
    network.standardise(rows)
    head = Head("m", "labels", 0, 3, ("a", "b"), calibration=TRAINED_CALIBRATION)
    model = export(network, ModelSpec(TRUNK_FEATURES, TRUNK_SAMPLING, (head,)), rows[None])
    scores = running_log_scores(network(rows[None]), 1)[0].exp().detach().numpy()
    assert rtmeta.Engine(model).trace(voices["male"], sample_rate=8000).scores() == pytest.approx(scores, abs=0.01)


@pytest.mark.parametrize("name", ["gender", "age", "lin2003", *FORMAT_1])
def test_a_new_head_starts_with_the_old_ones_answers(voices, name):
    base = rtmeta.Engine(name)
    extension = Extension(base.model, base.head, base.labels)
    after = rtmeta.Engine(extension.attach(Adapter(extension.inputs, 3), replace(base.head, name="new", size=3)))
    scores = [engine.analyze(voices["female"], sample_rate=8000).scores for engine in (base, after)]
    assert after.name == "new" and scores[1] == pytest.approx(scores[0], abs=0.005)


def test_a_graph_of_another_make_is_refused(tmp_path, rows):
    model = onnx.load(FORMAT_1[1])
    model.graph.node[-1].output[0] = "plain"
    model.graph.node.append(onnx.helper.make_node("Tanh", ["plain"], ["logits"]))
    model.metadata_props.pop()  # The checksum, which would refuse it sooner.
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(rtmeta.ModelError, match="only a model that rtmeta trained"):
        train(tmp_path / "calls.csv", "pitch", tmp_path / "m.onnx", start_from=tmp_path / "other.onnx")


def test_heads_are_added_one_by_one_and_leave_the_others_as_they_were(tmp_path, rows, voices):
    train(tmp_path / "calls.csv", "pitch", tmp_path / "pitch.onnx", steps=5)
    train(tmp_path / "calls.csv", "gender", tmp_path / "own.onnx", start_from=tmp_path / "pitch.onnx", steps=5)
    engines = [rtmeta.Engine(name) for name in ("gender", "age", tmp_path / "pitch.onnx", tmp_path / "own.onnx")]
    *earlier, last = (engine.frames(voices["male"], sample_rate=8000) for engine in engines)
    for frames in earlier:
        np.testing.assert_equal(last.all_scores[frames.head.name], frames.scores)
        np.testing.assert_equal((last.speech, last.pitch_hz), (frames.speech, frames.pitch_hz))
    assert share_passes(engines) == {engines[3]: [3, 2, 0, 1]}


@pytest.mark.parametrize("start_from", ["gender", "lin2003", FORMAT_1[0], None])
def test_a_new_label_works_in_streams(tmp_path, rows, voices, start_from):
    training = train(tmp_path / "calls.csv", "pitch", tmp_path / "pitch.onnx", start_from=start_from, steps=60)
    engine = rtmeta.Engine(tmp_path / "pitch.onnx")
    assert (engine.name, engine.labels) == ("pitch", ("high", "low"))
    for gender, label in (("female", "high"), ("male", "low")):
        stream = engine.stream(8000)
        assert (stream.push(voices[gender]) or stream.finish()).label == label
    assert training.evaluation.reports[0].overall.error_whole.value == 0


def test_fine_tuning_learns_the_users_line(tmp_path, rows, voices):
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
    assert after.head.calibration == before.head.calibration


def test_the_same_seed_gives_the_same_file(tmp_path, rows):
    files = []
    for seed in (1, 1, 2):
        train(tmp_path / "audio", None, tmp_path / "m.onnx", steps=3, seed=seed)
        files.append((tmp_path / "m.onnx").read_bytes())
    assert files[0] == files[1] != files[2]
    assert Model(files[0]).spec.heads[0].labels == ("female", "male")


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
