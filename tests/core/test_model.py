import contextlib
import json
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import rtmeta
from rtmeta.bundled import model_path
from tests import released


def altered(tmp_path, change):
    model = onnx.load(released.FOLDER / "lin2003.onnx")
    fields = json.loads(next(entry.value for entry in model.metadata_props if entry.key == "rtmeta"))
    change(fields)
    onnx.helper.set_model_props(model, {"rtmeta": json.dumps(fields)})
    onnx.save(model, tmp_path / "altered.onnx")
    return tmp_path / "altered.onnx"


def test_lin2003_is_the_papers_network():
    graph, head = onnx.load(model_path("lin2003")).graph, rtmeta.Engine("lin2003").head
    first, _, last, _ = map(onnx.numpy_helper.to_array, graph.initializer)
    assert (first.shape[1], np.count_nonzero(last[head.columns].any(axis=0)), head.size) == (12, 20, 2)
    assert len(set(head.power_diff_weights)) > 1


@pytest.mark.parametrize("name", ["gender", "lin2003"])
def test_format_1_files_answer_as_they_did(voices, name):
    expected = json.loads((released.FOLDER / "answers.json").read_text())[name]
    found = released.answers(rtmeta.Engine(released.FOLDER / f"{name}.onnx"), voices)
    assert found[::2] == [pytest.approx(answer, abs=1e-4) for answer in expected[::2]]
    for live, then in zip(found[1::2], expected[1::2], strict=True):  # A stream checks at other moments than it did.
        assert (live["label"], live["scores"]) == (then["label"], pytest.approx(then["scores"], abs=0.05))


def test_a_head_is_chosen_by_name():
    assert rtmeta.Engine(model_path("gender"), head="age").labels == rtmeta.Engine("age").labels == ("child", "adult")
    with pytest.raises(rtmeta.OptionError, match="only gender, age"):
        rtmeta.Engine(head="pitch")


def test_an_engine_survives_pickling(voices):
    engine = rtmeta.Engine("age", sampling_rate=0.2)
    twin = pickle.loads(pickle.dumps(engine))
    assert twin.analyze(voices["male"], sample_rate=8000) == engine.analyze(voices["male"], sample_rate=8000)


def test_a_new_label_is_a_new_file(tmp_path, voices):
    engine = rtmeta.Engine(altered(tmp_path, lambda fields: fields.update(labels=["high", "low"])))
    assert engine.analyze(voices["male"], sample_rate=8000).label == "low"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda fields: fields.update(format_version=3), "format version 3"),
        (lambda fields: fields.pop("labels"), "damaged"),
        (lambda fields: fields.update(labels=["a", "a"]), "different labels"),
        (lambda fields: fields.update(labels=["a", "b", "c"]), "do not match"),
        (lambda fields: fields.update(features="spectrum"), "do not match"),
        (lambda fields: fields.update(power_diff_weights=[]), "out of range"),
        (lambda fields: fields.update(power_diff_weights=[1e308]), "out of range"),
        (lambda fields: fields["sampling"].update(hold_s=10**400), "damaged"),
        (lambda fields: fields["sampling"].update(rate=1e-320), "damaged"),
        (lambda fields: fields["stopping"].update(stretch_frames=0), "out of range"),
        (lambda fields: fields["sampling"].update(rate="all"), "damaged"),
        (lambda fields: fields.update(memory_frames=10**30), "out of range"),
    ],
)
def test_bad_metadata_names_its_cause(tmp_path, change, cause):
    with pytest.raises(rtmeta.ModelError, match=cause):
        rtmeta.Engine(altered(tmp_path, change))


def rewired(tmp_path, operator, *constants):
    """lin2003 with one more node after its logits."""
    model = onnx.load(altered(tmp_path, lambda fields: None))
    model.graph.node[-1].output[0], names = "plain", [f"constant{number}" for number in range(len(constants))]
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, constants, names, strict=True))
    model.graph.node.append(onnx.helper.make_node(operator, ["plain", *names], ["logits"]))
    onnx.save(model, tmp_path / "rewired.onnx")
    return rtmeta.Engine(tmp_path / "rewired.onnx")


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (("Gather", np.array([0, 0])), "no row for each"),
        (("Mul", np.float32(3.4e38)), "NaN or inf"),
        (("Mul", np.ones((2, 1), np.float32)), "graph fails on"),
    ],
)
def test_a_graph_that_fails_only_on_real_audio_is_refused_then(tmp_path, voices, node, cause):
    engine = rewired(tmp_path, *node)
    with pytest.raises(rtmeta.ModelError, match=cause):
        engine.analyze(voices["male"], sample_rate=8000)


def test_nan_is_refused_in_a_head_that_gives_no_labels(voices):
    engine = rtmeta.Engine()
    run = engine.model.run

    def with_nan(features, state):
        logits, state = run(features, state)
        logits[:, engine.model.spec.near_column] = np.nan
        return logits, state

    engine.model.run = with_nan
    for read in engine.analyze, engine.frames, engine.segment:
        with pytest.raises(rtmeta.ModelError, match="NaN"):
            read(voices["male"], sample_rate=8000)


def test_a_file_that_only_claims_to_extend_another_is_not_run_in_its_place(tmp_path):
    age, model = rtmeta.Engine("age"), onnx.load(model_path("lin2003"))
    spec = replace(rtmeta.Engine("lin2003").model.spec, sampling=age.sampling, extends=(age.model.digest,))
    onnx.helper.set_model_props(model, {"rtmeta": spec.to_json()})
    onnx.save(model, tmp_path / "edited.onnx")
    assert rtmeta.Engine().serves(age) and not rtmeta.Engine(tmp_path / "edited.onnx").serves(age)


def test_a_cached_kernel_follows_a_change_in_another_module_of_the_core(tmp_path):
    core = tmp_path / "core"
    core.mkdir()
    shutil.copy(Path(rtmeta.__file__).parent / "core/compiled.py", core)
    (core / "outer.py").write_text("import compiled, inner\n@compiled.kernel\ndef f(): return inner.VALUE\nprint(f())")
    for value in (1, 22):
        (core / "inner.py").write_text(f"VALUE = {value}")
        assert int(subprocess.check_output([sys.executable, core / "outer.py"])) == value


@pytest.mark.parametrize("size", [0, 10, 1000])
def test_a_cut_file_is_refused(tmp_path, size):
    (tmp_path / "cut.onnx").write_bytes(model_path("gender").read_bytes()[:size])
    with pytest.raises(rtmeta.ModelError, match="damaged"):
        rtmeta.Engine(tmp_path / "cut.onnx")


def test_a_changed_byte_is_refused_quietly_or_changes_nothing(tmp_path, voices, capfd):
    whole = model_path("lin2003").read_bytes()
    expected = rtmeta.Engine("lin2003").analyze(voices["male"], sample_rate=8000)
    for at in range(0, len(whole), 7):
        (tmp_path / "hit.onnx").write_bytes(whole[:at] + bytes([whole[at] ^ 0xC0]) + whole[at + 1 :])
        with contextlib.suppress(rtmeta.ModelError):
            assert rtmeta.Engine(tmp_path / "hit.onnx").analyze(voices["male"], sample_rate=8000) == expected
    assert capfd.readouterr() == ("", "")


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", "import rtmeta; rtmeta.Engine()"], env=environment, check=True)
    assert not list(tmp_path.rglob("*onnxruntime*"))


def test_an_unknown_name_lists_the_bundled_ones():
    with pytest.raises(rtmeta.ModelError, match="gender, lin2003, age"):
        rtmeta.Engine("lin2004")


def test_a_lower_sampling_rate_classifies_fewer_frames(voices):
    engines = [rtmeta.Engine(sampling_rate=rate) for rate in (0.1, 0.2, 1)]
    decisions = [engine.analyze(voices["female"], sample_rate=8000) for engine in engines]
    assert all(decision.scores["female"] > 0.5 for decision in decisions)
    assert decisions[0].kept_share <= 0.1 < decisions[1].kept_share <= 0.2 < decisions[2].kept_share


def test_threads_share_a_model_and_long_runs_equal_short_ones():
    model = rtmeta.Engine().model
    calls = np.random.default_rng(0).integers(256, size=(8, 1300, 228), dtype=np.uint8)

    def in_pieces(features):
        state, parts = model.fresh_state, []
        for start in range(0, len(features), 7):
            logits, state = model.run(features[start : start + 7], state)
            parts.append(logits)
        return np.concatenate(parts)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(in_pieces, calls))
    np.testing.assert_array_equal(found, [model.run(features, model.fresh_state)[0] for features in calls])
