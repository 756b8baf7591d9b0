import base64
import csv
import io
import re
import shlex
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest
import soundfile

DOCS = Path(__file__).parents[2] / "docs"
SEARCH = ("search", "archive", "--speakers", "speakers.npz")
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
    status, _, said = run_here(*SEARCH, "--keep", 0.4, "--out", "queue.csv")
    queue = rows(Path("queue.csv").read_text())
    assert status == 0 and said == [
        "rtmeta: archive/empty.wav: the file is empty",
        "Files: 2 scored, 2 discarded, 1 unreadable.",
        "Outside the budget: 2. A larger --keep includes them.",
        "rtmeta-cache.sqlite holds every file's voiceprint: delete it when done.",
    ]
    assert [bool(row["score"]) for row in queue.values()] == [True, True, False, False, False]
    assert "Measures of 4 came from the cache" in run_here("triage", "archive", "--out", "kept.csv")[2][-2]
    kept = rows(Path("kept.csv").read_text())
    assert [row["kept"] for row in kept.values()] == ["true", *["false"] * 4]
    assert float(kept["talk"]["quality"]) > 3 and float(kept["talk"]["snr_db"]) > 25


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
