import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtmeta
from tests.cli.test_manual import commands

pytestmark = pytest.mark.usefixtures("recordings")


def test_csv_and_json_hold_the_api_s_rows(run_here):
    frames = rtmeta.Engine().frames("talk.wav")
    table = list(csv.DictReader(io.StringIO(run_here("frames", "talk.wav")[1])))
    lines = list(map(json.loads, run_here("frames", "talk.wav", "--json")[1].splitlines()))
    assert lines == [{name: float(cell) if cell else None for name, cell in row.items()} for row in table]
    expected = {"speech": frames.speech, "pitch_hz": frames.pitch_hz, "age.child": frames.all_scores["age"]["child"]}
    for name, values in expected.items():
        np.testing.assert_allclose(np.array([line[name] for line in lines], float), values, atol=0.051)


def test_each_party_has_its_own_rows(run_here, voices):
    rows = [
        row for row in map(json.loads, run_here("frames", "call.wav", "--json")[1].splitlines()) if row["speech"] > 0.5
    ]
    male = [np.mean([row["gender.male"] for row in rows if row["channel"] == channel]) for channel in (0, 1)]
    assert male[0] < 0.3 < 0.7 < male[1]
    with pytest.raises(rtmeta.AudioError, match="different voices"):
        rtmeta.Engine().frames("call.wav")
    on_the_right = np.stack([0 * voices["male"], voices["male"]])
    assert rtmeta.Engine().frames(on_the_right, sample_rate=8000).speech.mean() > 0.5


def test_a_downmix_is_one_channel(run_here):
    assert {row["channel"] for row in csv.DictReader(io.StringIO(run_here("frames", "call.wav", "--downmix")[1]))} == {
        "0"
    }


def test_a_plot_of_long_audio_keeps_an_even_few_of_its_rows(run_here, monkeypatch, voices):
    pytest.importorskip("matplotlib")
    drawn = {}
    monkeypatch.setattr("rtmeta.reports.frames._POINTS", 100)
    monkeypatch.setattr("rtmeta.reports.frames._draw", lambda channels, *_: drawn.update(channels))
    soundfile.write("long.wav", np.resize(voices["male"], 20 * 8000), 8000)
    assert run_here("frames", "long.wav", "--plot", "long.png")[0] == 0 and len(drawn[0].logits) <= 100
    np.testing.assert_allclose(drawn[0].pitch_hz, rtmeta.Engine().frames("long.wav").pitch_hz[::8], rtol=1e-5)


def test_no_audio_gives_the_header(run_here):
    soundfile.write("short.wav", np.zeros(10), 8000)
    assert run_here("frames", "short.wav")[1].startswith(
        "channel,time_s,speech,music,near,overlap,pitch_hz,level_db,gender.female"
    )


def test_a_recording_is_not_replaced(run_here):
    before = Path("male.wav").read_bytes()
    assert run_here("frames", "female.wav", "--out", "male.wav")[0] == 1 and Path("male.wav").read_bytes() == before


def test_a_model_with_no_embedding_says_so(run_here):
    status, _, complaints = run_here("frames", "male.wav", "--model", "lin2003", "--embedding")
    assert status == 1 and "no speaker embedding" in complaints[0]


def test_the_manual_s_commands_run(run_here):
    for arguments in commands("docs/frames.md"):
        assert run_here(*arguments)[::2] == (0, [])
    assert Path("talk.png").read_bytes().startswith(b"\x89PNG")
    size = rtmeta.Engine().frames("talk.wav").embedding.shape[1]
    assert len(json.loads(Path("talk.jsonl").read_text().splitlines()[0])) == 12 + size
