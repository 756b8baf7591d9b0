import csv
import dataclasses
import io
import json
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtmeta

pytestmark = pytest.mark.usefixtures("recordings")


def test_json_and_csv_hold_the_api_s_timeline(run_here):
    segments = rtmeta.Engine().segment("talk.wav")
    assert [segment.label for segment in segments if segment.label != "non-speech"] == ["female", "male"]
    lines = run_here("segment", "talk.wav", "--json")[1].splitlines()
    assert list(map(json.loads, lines)) == list(map(dataclasses.asdict, segments))
    rows = csv.DictReader(io.StringIO(run_here("segment", "talk.wav", "--csv")[1]))
    assert [(float(row["end_s"]), row["label"]) for row in rows] == [(s.end_s, s.label) for s in segments]


def test_the_table_ends_with_each_channel_s_shares(run_here):
    lines = run_here("segment", "call.wav")[1].splitlines()
    assert [(words[0], words[1], words[3]) for words in map(str.split, lines[-2:])] == [
        ("0", "female", "100.0%"),
        ("1", "male", "100.0%"),
    ]
    shares = map(json.loads, run_here("segment", "talk.wav", "--shares", "--json")[1].splitlines())
    assert {s["label"]: s["share"] for s in shares} == pytest.approx({"female": 0.47, "male": 0.53}, abs=0.05)


def test_rttm_has_ten_fields_whatever_the_name(run_here):
    shutil.copy("call.wav", "a call.wav")
    rows = [line.split(" ") for line in run_here("segment", "a call.wav", "--rttm")[1].splitlines()]
    assert [(len(row), *row[:3], row[7]) for row in rows] == [
        (10, "SPEAKER", "a_call", "1", "female"),
        (10, "SPEAKER", "a_call", "2", "male"),
    ]
    assert all(float(row[3]) < 0.5 and 4 < float(row[4]) <= 5 for row in rows)


def test_praat_reads_the_textgrid(run_here):
    parselmouth = pytest.importorskip("parselmouth")
    assert run_here("segment", "call.wav", "--out", "call.TextGrid") == (0, "", [])
    grid, ask = parselmouth.read("call.TextGrid"), parselmouth.praat.call
    labels = [ask(grid, "Get label of interval", tier, ask(grid, "Get interval at time", tier, 2.0)) for tier in (1, 2)]
    assert (labels, grid.xmax) == (["female", "male"], 5)


def test_the_plot_gives_the_shares(run_here):
    assert run_here("segment", "call.wav", "--plot", "plot.svg")[0] == 0
    assert all(f"<!-- {label} 100% -->" in Path("plot.svg").read_text() for label in ("female", "male"))


def test_a_pipe_gives_the_file_s_timeline(run_here, start):
    output, _ = start("segment", "-", "--rttm").communicate(Path("talk.wav").read_bytes(), timeout=60)
    assert output.decode() == run_here("segment", "talk.wav", "--rttm")[1].replace("talk", "-")


@pytest.mark.parametrize("path", ["missing.wav", "talk.wav"], ids=["bad input", "the input itself"])
def test_a_failed_run_leaves_the_output_file_alone(run_here, path):
    before = Path("talk.wav").read_bytes()
    status, _, complaints = run_here("segment", path, "--out", "talk.wav")
    assert (status, len(complaints), Path("talk.wav").read_bytes()) == (1, 1, before)


def test_a_disk_that_fills_leaves_the_old_timeline(run_here):
    run_here("segment", "male.wav", "--out", "out.json")
    before, limits = Path("out.json").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        status, _, complaints = run_here("segment", "talk.wav", "--out", "out.json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, complaints) == (1, ["rtmeta: cannot write out.json: File too large"])
    assert Path("out.json").read_bytes() == before
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(("options", "cause"), [("--plot a.jpg", "must end in"), ("--shares --rttm", "shares come as")])
def test_a_bad_option_is_refused_before_the_audio_is_read(run_here, options, cause):
    status, _, complaints = run_here("segment", "missing.wav", *options.split())
    assert status == 1 and cause in complaints[0]


@pytest.fixture
def folder():
    """Three recordings with speech, one without, one that is broken, and two other files."""
    Path("calls/b").mkdir(parents=True)
    for source, name in {"call": "call.wav", "talk": "a.wav", "male": "b/a.odd"}.items():
        shutil.copy(f"{source}.wav", f"calls/{name}")
    Path("calls/quiet.ulaw").write_bytes(b"\xff" * 8000)
    Path("calls/broken.wav").write_text("no sound")
    Path("calls/notes.txt").write_text("words")
    os.mkfifo("calls/pipe.wav")
    return ["calls/a.wav", "calls/b/a.odd", "calls/call.wav", "calls/quiet.ulaw"]


@pytest.mark.parametrize("command", ["segment", "analyze"])
def test_each_file_in_a_folder_gets_rows_or_is_accounted_for(run_here, folder, command):
    status, output, complaints = run_here(command, "calls", "--csv")
    assert list(dict.fromkeys(row["path"] for row in csv.DictReader(io.StringIO(output)))) == folder
    assert status == 1 and len(complaints) == 2
    assert complaints[0] == "rtmeta: skipped 2 files that hold no audio: 1 .txt, 1 .wav"
    assert complaints[1].startswith("rtmeta: calls/broken.wav: not audio")


def test_a_folder_gives_each_file_s_own_timeline(run_here, folder):
    expected = [{"path": path} | dataclasses.asdict(s) for path in folder for s in rtmeta.Engine().segment(path)]
    assert run_here("segment", "calls", "--out", "all.jsonl")[0] == 1
    assert list(map(json.loads, Path("all.jsonl").read_text().splitlines())) == expected
    names = {line.split()[1] for line in run_here("segment", *folder, "--rttm")[1].splitlines()}
    assert names == {"calls/a.wav", "calls/b/a.odd", "call"}
    assert "one recording, not 4" in run_here("segment", *folder, "--textgrid")[2][0]


def test_shares_come_per_file_and_in_total(run_here, folder):
    *files, women, men = map(json.loads, run_here("segment", *folder, "--shares", "--json")[1].splitlines())
    assert list(dict.fromkeys(row["path"] for row in files)) == folder
    assert women["share"] + men["share"] == pytest.approx(1)
    for total, label in ((women, "female"), (men, "male")):
        assert (total["path"], total["channel"], total["label"]) == ("total", None, label)
        assert total["speech_s"] == pytest.approx(sum(row["speech_s"] for row in files if row["label"] == label))
    last_words = run_here("segment", *folder)[1].splitlines()[-1].split()
    assert (last_words[:2], last_words[-1]) == (["total", "male"], f"{men['share']:.1%}")


def test_many_processes_give_the_timelines_of_one_in_order(run_here, start):
    Path("many").mkdir()
    for number in range(30):
        shutil.copy("talk.wav" if number % 3 else "male.wav", f"many/{number:02}.wav")
    output, complaints = start("segment", "many", "--csv", "--jobs", "2").communicate(timeout=120)
    assert (output.decode(), complaints) == (run_here("segment", "many", "--csv", "--jobs", "1")[1], b"")


def test_a_downmix_is_one_channel_with_every_voice(run_here, voices):
    she, he = voices["female"], voices["male"]
    soundfile.write("turns.wav", np.stack([np.r_[she, 0 * he], np.r_[0 * she, he]], axis=1), 8000)
    shares = map(json.loads, run_here("segment", "turns.wav", "--downmix", "--shares", "--json")[1].splitlines())
    assert [(s["channel"], s["label"]) for s in shares if s["share"] > 0.2] == [(0, "female"), (0, "male")]
    status, output, _ = run_here("analyze", "turns.wav", "--downmix", "--json", "--plot", "mix.svg")
    assert (status, json.loads(output)["speech_s"]) == (0, rtmeta.analyze("turns.wav", downmix=True).speech_s)
