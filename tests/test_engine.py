import doctest
import importlib
import io
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtmeta

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def engine():
    return rtmeta.Engine()


@pytest.fixture(scope="module")
def call(voices):
    return np.stack([np.resize(voices["female"], 40000), np.resize(voices["male"], 40000)], axis=1)


def as_file(samples, subtype="FLOAT", format="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, 8000, subtype, format=format)
    return file


@pytest.mark.parametrize("model", ["gender", "lin2003"])
@pytest.mark.parametrize("label", ["female", "male"])
def test_a_path_a_file_object_and_an_array_agree(model, label):
    engine, path = rtmeta.Engine(model), ROOT / "examples" / "clips" / f"{label}.wav"
    samples, rate = soundfile.read(path, dtype="int16")
    decision = engine.analyze(path)
    assert max(decision.scores, key=decision.scores.get) == label
    assert decision.time_s == len(samples) / rate
    assert decision == engine.analyze(io.BytesIO(path.read_bytes())) == engine.analyze(samples, sample_rate=rate)


def test_two_parties_are_never_blended(engine, call):
    alone = [engine.analyze(call[:, channel], sample_rate=8000) for channel in (0, 1)]
    assert [decision.label for decision in alone] == ["female", "male"]
    for source in (call, call.T, np.ascontiguousarray(call.T), as_file(call)):
        assert engine.analyze_channels(source, sample_rate=8000) == alone
        assert engine.analyze(source, sample_rate=8000, channel=1) == alone[1]
        with pytest.raises(rtmeta.AudioError, match=r"0 female, 1 male.*channel="):
            engine.analyze(source, sample_rate=8000)


@pytest.mark.parametrize("gains", [(1, 1), (0, 1), (1, -1), (1,)])
def test_one_voice_needs_no_channel(engine, voices, gains):
    assert engine.analyze(np.outer(voices["male"], gains), sample_rate=8000).label == "male"


def test_min_confidence_withholds_the_label_but_not_the_lean(engine, voices):
    decision = engine.analyze(as_file(voices["male"]), min_confidence=1)
    assert decision.label == "unknown"
    assert decision.scores["male"] > 0.8


def test_a_trace_ends_at_the_decision(engine, call):
    trace = engine.trace(as_file(call), channel=1)
    assert trace.scores()[-1].tolist() == pytest.approx(list(engine.analyze(as_file(call), channel=1).scores.values()))
    assert (np.diff(trace.time_s) > 0).all()


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda x: x * 32768, id="floats scaled as int16"),
        pytest.param(lambda x: x + 0.4, id="DC offset"),
        pytest.param(lambda x: (x * 2**31).astype(np.int32), id="int32"),
        pytest.param(lambda x: (x * 32767).astype(">i2"), id="big-endian"),
        pytest.param(lambda x: x.astype(np.float16), id="float16"),
    ],
)
@pytest.mark.parametrize("label", ["female", "male"])
def test_scale_and_offset_do_not_matter(engine, voices, label, damage):
    assert engine.analyze(damage(voices[label]), sample_rate=8000).label == label


@pytest.mark.parametrize("label", ["female", "male"])
def test_clipping_gives_no_wrong_label(engine, voices, label):
    assert engine.analyze(np.clip(voices[label] * 30, -1, 1), sample_rate=8000).label in (label, "unknown")


@pytest.mark.parametrize("subtype", ["ULAW", "ALAW"])
@pytest.mark.parametrize("label", ["female", "male"])
def test_g711_declared_as_pcm_is_refused(engine, voices, label, subtype):
    with pytest.raises(rtmeta.AudioError, match="mulaw or alaw"):
        engine.analyze(as_file(voices[label], subtype, "RAW"), sample_rate=8000, encoding="s16le")


@pytest.mark.parametrize("gain", [0, 1e-3, 1, 30, 1e4])
def test_pcm_is_not_taken_for_g711_at_any_level(engine, voices, gain):
    file = as_file(np.clip(voices["male"] * gain, -1, 1), "PCM_16", "RAW")
    assert engine.analyze(file, sample_rate=8000, encoding="s16le").time_s == len(voices["male"]) / 8000


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_samples_that_are_not_finite_are_refused(engine, call, value):
    damaged = call.copy()
    damaged[20000] = value
    for method in (engine.analyze, engine.analyze_channels, engine.segment, engine.trace):
        for source in (damaged[:, 0], damaged, as_file(damaged)):
            with pytest.raises(rtmeta.AudioError, match="NaN"):
                method(source, sample_rate=8000)


@pytest.mark.parametrize("shape", [(0,), (1,), (0, 2), (2, 0), (1, 1), (100, 2), (8000,)])
def test_next_to_nothing_is_unknown(engine, shape):
    decision = engine.analyze(np.zeros(shape), sample_rate=8000)
    assert (decision.label, decision.reason, decision.confidence) == ("unknown", "no_speech", 0.5)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (np.zeros(9), {}, "needs its sample_rate"),
        (np.zeros(9), {"sample_rate": 0}, "0 Hz"),
        (np.zeros(9), {"sample_rate": "8k"}, "whole number"),
        (np.zeros(9), {"sample_rate": 8000, "channel": 1}, "no channel 1"),
        (np.zeros((9, 2)), {"sample_rate": 8000, "channel": -1}, "no channel -1"),
        (np.zeros(9), {"sample_rate": 8000, "min_confidence": 90}, "probability"),
        (np.zeros(9, np.uint8), {"sample_rate": 8000}, "ambiguous"),
        (np.zeros((2, 2, 2)), {"sample_rate": 8000}, "one axis or two"),
        (np.zeros((300, 400)), {"sample_rate": 8000}, "300 channels"),
        ([0.0, 0.1], {"sample_rate": 8000}, "not list"),
        (b"RIFF", {}, "not bytes"),
        (io.StringIO("RIFF"), {}, "binary file"),
        ("no such\nfile.wav", {}, r"^no such\\nfile.wav: No such file"),
        ("nul\0.wav", {}, "not a valid path"),
        (ROOT, {}, "directory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_get_one_line_with_the_cause(engine, source, options, cause):
    with pytest.raises(rtmeta.Error, match=cause) as raised:
        engine.analyze(source, **options)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("method", ["analyze", "segment"])
def test_memory_does_not_grow_with_the_file(engine, voices, tmp_path, method):
    def peak_bytes(minutes):
        soundfile.write(tmp_path / "a.wav", np.resize(voices["male"], minutes * 60 * 8000), 8000)
        tracemalloc.start()
        getattr(engine, method)(tmp_path / "a.wav")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_bytes(1)
    assert peak_bytes(20) < 1.2 * peak_bytes(2)


def modules_loaded_by(*lines):
    command = [sys.executable, "-c", "\n".join([*lines, "import sys; print(*sys.modules)"])]
    return set(subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split())


def test_the_main_job_loads_no_heavy_library():
    loaded = modules_loaded_by("import rtmeta; rtmeta.analyze('examples/clips/male.wav')")
    assert not {"av", "aiohttp", "matplotlib", "sounddevice", "torch", "typer"} & loaded


@pytest.mark.parametrize("module", ["engine", "output", "audio.files", "tasks.segments", "tasks.tones"])
def test_docstring_examples_run(module, monkeypatch):
    monkeypatch.chdir(ROOT)
    failed, attempted = doctest.testmod(importlib.import_module(f"rtmeta.{module}"))
    assert attempted and not failed


@pytest.mark.parametrize("page", ["api.md", "events.md", "frames.md", "segment.md", "../README.md"])
def test_the_manual_s_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").replace("```", "")
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, page, page, 0))
    assert attempted and not failed
