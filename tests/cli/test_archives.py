import base64
import csv
import io
import json
import os
import re
import shlex
import shutil
import signal
import stat
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rtmeta.triage import Speakers
from rtmeta.triage.cache import open_cache

DOCS = Path(__file__).parents[2] / "docs"
SEARCH = ("search", "archive", "--speakers", "speakers.npz")
REFIT = ("refit", *SEARCH[1:], "--labels", "labels.csv")
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def folders(recordings, run_here):
    for label, name in (("female", MARKUP), ("male", "him")):
        (recordings / "people" / name).mkdir(parents=True)
        shutil.copy(recordings / f"{label}.wav", recordings / "people" / name)
    (recordings / "archive").mkdir()
    for name in ("female", "male", "call", "talk"):
        (recordings / f"{name}.wav").rename(recordings / "archive" / f"{name}.wav")
    (recordings / "archive" / "empty.wav").touch()
    assert run_here("enroll", "people", "--out", "speakers.npz")[0] == 0
    return recordings


def rows(text):
    return {Path(row["path"]).stem: row for row in csv.DictReader(io.StringIO(text))}


def test_search_lists_every_file_and_reuses_its_measures(folders, run_here):
    status, _, said = run_here(*SEARCH, "--keep", 0.4, "--out", "queue.csv", "--cache", "rtmeta-cache.sqlite")
    queue = rows(Path("queue.csv").read_text())
    assert status == 0 and said == [
        "rtmeta-cache.sqlite holds every file's voiceprint: delete it when done.",
        "rtmeta: archive/empty.wav: the file is empty",
        "Files: 2 scored, 2 discarded, 1 unreadable.",
        "Outside the budget: 2. A larger --keep includes them.",
    ]
    assert [bool(row["score"]) for row in queue.values()] == [True, True, False, False, False]
    assert "Measures of 4 came from the cache" in run_here("triage", "archive", "--out", "kept.csv")[2][-2]
    assert Path("rtmeta-cache.sqlite").exists()  # It was asked for once.
    kept = rows(Path("kept.csv").read_text())
    assert [row["kept"] for row in kept.values()] == ["true", *["false"] * 4]
    assert float(kept["talk"]["quality"]) > 3 and float(kept["talk"]["snr_db"]) > 25


@pytest.mark.parametrize("command", [SEARCH, ("triage", "archive"), REFIT])
def test_a_run_that_ends_leaves_no_voiceprints_and_says_where_they_were(folders, run_here, command):
    Path("labels.csv").write_text("path,speaker\nmale.wav,him\n")
    before = {*folders.iterdir(), folders / "result"}
    assert "rtmeta-cache.sqlite holds every file's voiceprint until" in run_here(*command, "--out", "result")[2][0]
    assert set(folders.iterdir()) <= before


def test_a_cache_that_another_run_is_using_stays(folders, run_here):
    with open_cache("rtmeta-cache.sqlite", keep=False):
        assert any("delete it when done" in line for line in run_here(*SEARCH, "--out", "queue.csv")[2])
    assert run_here(*SEARCH, "--out", "queue.csv")[0] == 0 and not list(folders.glob("*cache*"))


STALLING = """
import os, signal
class Stalling:
    name = "stalling"
    def enroll(self, voices): return {"count": [len(list(voices))]}
    def scorer(self, models): return self.score
    def score(self, window):
        if len(window) > 8000 and "STOP_WITH" in os.environ:
            os.kill(os.getpid(), int(os.environ["STOP_WITH"]))
        return [1, 0]
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_search_resumes_from_the_one_file_that_it_named(folders, run_here, start, stop):
    Path("mine.py").write_text(STALLING)
    options = ("--recognizer", "mine.py:Stalling")
    assert run_here("enroll", "people", *options)[0] == 0
    before, command = set(folders.iterdir()), (*SEARCH, *options, "--jobs", "1", "--out", "queue.csv")
    process = start(*command, env=os.environ | {"STOP_WITH": str(int(stop))})
    assert b"rtmeta-cache.sqlite holds" in process.communicate()[1] and process.returncode
    left = {path.name for path in set(folders.iterdir()) - before if path.stat().st_size}
    assert left - {"rtmeta-cache.sqlite-shm"} == {"rtmeta-cache.sqlite"}  # SQLite's index of an empty log
    assert run_here(*command, "--keep", 10)[0] == 1
    assert "Measures of 4 came from the cache" in " ".join(run_here(*command)[2])
    assert set(folders.iterdir()) == {*before, folders / "queue.csv"}
    assert "models for stalling" in run_here("enroll", "people")[2][0]
    assert "not common to both" in run_here("enroll", "people", "--add")[2][0]
    assert "not additive" in run_here("enroll", "people", "--add", *options)[2][0]


def test_enrolling_loses_no_speaker_unless_told_to(folders, run_here):
    shutil.copytree("people/him", "newhire/new")
    status, _, (said,) = run_here("enroll", "newhire")
    assert status == 1 and all(word in said for word in ("him", "--add", "--replace"))
    assert run_here("enroll", "people")[0] == 0
    for _ in range(2):
        assert run_here("enroll", "newhire", "--add")[0] == 0
    shutil.copytree("newhire/new", "people/new")
    assert run_here("enroll", "people", "--out", "together.npz")[0] == 0
    added, together = Speakers.load("speakers.npz"), Speakers.load("together.npz")
    assert added.names == together.names == (MARKUP, "him", "new")
    assert all(added.digest(name) == together.digest(name) for name in together.models)
    assert run_here("enroll", "newhire", "--replace")[0] == 0
    assert Speakers.load("speakers.npz").names == ("new",)


@pytest.mark.parametrize("command", [SEARCH, ("triage", "archive")])
def test_json_holds_what_the_csv_does(folders, run_here, command):
    table, printed = rows(run_here(*command)[1]), run_here(*command, "--json")[1]
    run_here(*command, "--out", "rows.jsonl")
    assert Path("rows.jsonl").read_text() == printed
    for row, found in zip(table.values(), map(json.loads, printed.splitlines()), strict=True):
        assert list(row) == list(found)
        assert [cell if isinstance(found[name], str) else json.loads(cell or "null") for name, cell in row.items()] == [
            *found.values()
        ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "archive/male.wav\r\n\r\narchive/gone.wav\r\narchive/call.wav"),
        ("archive/list.txt", "male.wav\ngone.wav\ncall.wav\n"),
        ("list.csv", "archive/male.wav\narchive/gone.wav\narchive/call.wav\n"),
        ("archive/manifest.csv", "speaker,File\na,male.wav\nb,gone.wav\nc,call.wav\n"),
        ("-", "archive/male.wav\0archive/gone.wav\0archive/call.wav\0"),
    ],
)
def test_a_list_stands_for_its_files(folders, run_here, monkeypatch, name, text):
    Path(name).write_text(text)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    found = {
        name: (row["label"], row["status"]) for name, row in rows(run_here("triage", name, "--keep", 1)[1]).items()
    }
    assert found == {"male": ("male", "kept"), "call": ("female and male", "kept"), "gone": ("", "unreadable")}


def test_audio_under_any_name_gets_a_row_and_the_rest_is_counted(folders, run_here):
    Path("archive/male.wav").rename("archive/male.bak")
    for folder in ("archive", "people/him"):
        Path(folder, "notes.txt").write_text("Called back.\n")
    for command in (("enroll", "people"), SEARCH, ("triage", "archive")):
        _, printed, said = run_here(*command)
        assert said[0] == "rtmeta: skipped 1 file that holds no audio: 1 .txt"
    assert rows(printed)["male"]["label"] == "male"


def test_without_out_the_queue_is_printed_and_nothing_is_stored(folders, run_here):
    before = set(folders.rglob("*"))
    printed = run_here(*SEARCH, "--triage", "box", "--min-fast-score", -9, "--recognizer", "gmm-ubm")[1]
    assert rows(printed)["male"]["speaker"] == "him"
    assert set(folders.rglob("*")) == before


@pytest.mark.parametrize("command", [SEARCH, ("triage", "archive")])
def test_the_report_is_private_plays_the_top_files_and_keeps_names_as_text(folders, run_here, command):
    pytest.importorskip("matplotlib")
    Path("archive/male.wav").rename(f"archive/{MARKUP}.wav")
    assert run_here(*command, "--keep", 1, "--report", "report.html")[0] == 0
    page = Path("report.html").read_text()
    assert stat.S_IMODE(Path("report.html").stat().st_mode) == 0o600
    assert MARKUP not in page and "&lt;img src=x" in page and "Measuring" in page and "data:image/png" in page
    sounds = [soundfile.read(io.BytesIO(base64.b64decode(data)))[0] for data in re.findall('wav;base64,(.*?)"', page)]
    assert len(sounds) == 4 and all(len(sound) >= 16000 and np.std(sound) > 0.01 for sound in sounds)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((*SEARCH, "--out", "archive/male.wav"), "like a recording"),
        ((*SEARCH, "--out", "speakers.npz"), "two purposes"),
        ((*SEARCH, "--out", "missing/queue.csv"), "cannot write"),
        ((*SEARCH, "--out", "old.csv", "--keep", 10), "0.1 is a tenth"),
        ((*SEARCH, "--min-snr", 3), "--triage box"),
        ((*SEARCH, "--fusion", "old.csv"), "rtmeta refit"),
        (("search", "archive", "--speakers", "old.csv"), "rtmeta enroll"),
        (("triage", "nowhere", "--out", "old.csv"), "no such file or folder"),
        (("triage", "archive/empty.wav", "--out", "old.csv", "--no-cache"), "no file could be read"),
        (("enroll", "people", "--out", "archive/male.wav"), "like a recording"),
        (
            ("refit", "archive", "--speakers", "speakers.npz", "--labels", "old.csv", "--no-cache"),
            "column called speaker",
        ),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(folders, run_here, arguments, cause):
    Path("old.csv").write_text("path,mood\nmale.wav,good\n")
    before = {path: path.read_bytes() for path in folders.rglob("*") if path.is_file()}
    status, _, said = run_here(*arguments)
    assert status == 1 and len(said) == 1 and cause in said[0]
    assert {path: path.read_bytes() for path in folders.rglob("*") if path.is_file()} == before


def test_the_first_examples_of_the_manual_run(folders, run_here):
    page = (DOCS / "triage.md").read_text()
    commands = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines()
    assert [run_here(*shlex.split(command, comments=True)[1:])[0] for command in commands] == [0, 0, 0]
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert rows(Path("queue.csv").read_text())
