import csv
import dataclasses
import io
import json
import os
import pickle
import pty
import re
import shutil
import signal
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtmeta
from rtmeta.bundled import model_path
from rtmeta.cli.analysis import Analyzer
from tests.audio.support import muxed

pytestmark = pytest.mark.usefixtures("recordings")


def answers(output, *fields):
    return [tuple(json.loads(line)[field] for field in fields) for line in output.splitlines()]


@pytest.fixture
def archive(recordings):
    (recordings / "archive").mkdir()
    for number in range(1200):
        os.link(recordings / ("male.wav" if number % 3 else "female.wav"), recordings / "archive" / f"{number:04}.wav")


def test_json_holds_the_api_s_decision(run_here):
    status, output, complaints = run_here("analyze", "male.wav", "--json")
    assert (status, complaints) == (0, [])
    decision = dataclasses.asdict(rtmeta.analyze("male.wav"))
    assert json.loads(output) == {"path": "male.wav", "channel": 0, "model": "gender", **decision}


def test_the_table_has_a_row_per_channel_and_model(run_here):
    _, output, _ = run_here("analyze", "call.wav", "--model", "gender", "--model", "lin2003", "--min-confidence", 0.5)
    assert [line.split()[1:4] for line in output.splitlines()] == [
        ["channel", "model", "label"],
        ["0", "gender", "female"],
        ["0", "lin2003", "female"],
        ["1", "gender", "male"],
        ["1", "lin2003", "male"],
    ]
    assert answers(run_here("analyze", "call.wav", "--json", "--channel", 1)[1], "channel", "label") == [(1, "male")]


def test_channels_with_the_same_sound_count_as_one(run_here, voices):
    soundfile.write("twice.mp3", np.outer(voices["male"], [1, 0.6]), 8000)
    assert answers(run_here("analyze", "twice.mp3", "--json")[1], "channel", "label") == [(0, "male")]


def test_a_loud_tone_on_both_channels_does_not_hide_a_party(run_here):
    tone = np.outer(np.sin(np.arange(24000) * 2 * np.pi * 425 / 8000), [0.9, 0.9])
    soundfile.write("rung.wav", np.concatenate([tone, soundfile.read("call.wav")[0] / 4]), 8000)
    assert answers(run_here("analyze", "rung.wav", "--json")[1], "label") == [("female",), ("male",)]


def test_odd_names_stay_text(run_here):
    names = ["=1+1.wav", "año nuevo, [b].wav", "two\nlines\x1b[2J.wav"]
    for name in names:
        shutil.copy("male.wav", name)
    rows = list(csv.DictReader(io.StringIO(run_here("analyze", *names, "--csv")[1])))
    assert [(row["path"], row["label"]) for row in rows] == [(name, "male") for name in ["'=1+1.wav", *names[1:]]]
    assert [path for (path,) in answers(run_here("analyze", *names, "--json")[1], "path")] == names
    table = run_here("analyze", *names)[1]
    assert table.count("\n") == 4 and "\x1b" not in table


def test_a_bad_file_gets_one_line_and_the_others_go_on(start, recordings, voices):
    (recordings / "empty.wav").touch()
    (recordings / "folder").mkdir()
    soundfile.write(recordings / "cut.mp3", voices["male"], 8000)
    os.truncate(recordings / "cut.mp3", (recordings / "cut.mp3").stat().st_size * 2 // 3)  # Its decoder warns of this.
    shutil.copy(recordings / "male.wav", recordings / os.fsdecode(b"caf\xe9.wav"))
    process = start("analyze", "folder", "empty.wav", "cut.mp3", "missing.wav", b"caf\xe9.wav")
    output, complaints = process.communicate(timeout=60)
    assert process.returncode == 1
    assert [line.split()[2] for line in output.splitlines()] == [b"label", b"male", b"male"]
    assert complaints.decode().splitlines() == [
        "rtmeta: folder: no audio files in this folder",
        "rtmeta: empty.wav: the file is empty",
        "rtmeta: missing.wav: No such file or directory",
    ]


@pytest.mark.parametrize("command", ["analyze", "segment"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--json", "--csv"], "choose one"),
        (["--min-confidence", "90"], "probability"),
        (["--channel", "1"], "male.wav: no channel 1"),
        (["--model", "nonesuch"], "bundled models"),
        (["--model", "cut.onnx"], "damaged"),
        (["--model", "later.onnx"], "format version 9"),
        (["--plot", "plot.docx"], ".png"),
        (["--plot", "nowhere/plot.png"], "cannot write"),
    ],
)
def test_a_bad_option_gets_one_line(run_here, command, options, cause):
    model = model_path("lin2003").read_bytes()
    Path("cut.onnx").write_bytes(model[:900])
    unchecked = model.replace(b"rtmeta.checksum", b"others.checksum")
    Path("later.onnx").write_bytes(re.sub(rb'"format_version": \d', b'"format_version": 9', unchecked))
    status, _, complaints = run_here(command, "male.wav", *options)
    assert status == 1
    assert len(complaints) == 1 and cause in complaints[0]


def test_a_plot_marks_each_channel_s_decision(run_here):
    shutil.copy("call.wav", r"$\x$ 電話.wav")
    status, _, complaints = run_here("analyze", r"$\x$ 電話.wav", "--plot", "plot.svg")
    assert (status, complaints) == (0, [])
    drawn = Path("plot.svg").read_text(encoding="utf-8")
    assert all(text in drawn for text in ("sampled frames", "<!-- female at ", "<!-- male at "))


@pytest.mark.usefixtures("archive")
def test_many_processes_give_the_rows_of_one_in_order(start):
    output, complaints = start("analyze", "archive", "--json", "--jobs", "3").communicate(timeout=60)
    assert answers(output, "path", "label") == [
        (f"archive/{n:04}.wav", "male" if n % 3 else "female") for n in range(1200)
    ]
    assert not complaints


def test_a_worker_that_is_not_forked_can_be_sent_its_work(recordings):
    analyzer, path = Analyzer(["lin2003"]), str(recordings / "call.wav")
    assert analyzer.whole_file(path) == pickle.loads(pickle.dumps(analyzer)).whole_file(path)


@pytest.mark.usefixtures("archive")
def test_a_terminal_is_shown_progress_and_the_output_is_not(start):
    screen, terminal = pty.openpty()
    process = start("analyze", "archive", "--csv", "--jobs", "1", stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    assert process.stdout.read().count(b"\n") == 1201
    assert b"Analysing" in os.read(screen, 4096)
    os.close(screen)


@pytest.mark.parametrize(
    ("format", "subtype", "options"), [("WAV", "PCM_16", []), ("RAW", "ULAW", ["--encoding", "mulaw"])]
)
def test_a_pipe_is_answered_while_it_is_still_open(start, voices, format, subtype, options):
    data = io.BytesIO()
    soundfile.write(data, voices["male"], 8000, subtype, format=format)
    process = start("analyze", "-", "--json", *options)
    os.write(process.stdin.fileno(), data.getvalue()[: data.tell() // 2])
    assert process.wait(timeout=60) == 0
    assert answers(process.stdout.read(), "path", "label", "reason") == [("-", "male", "plateau")]


def test_a_pipe_is_read_until_the_slowest_head_has_decided(start, voices):
    process = start("analyze", "-", "--json", "--rate", "8000", "--model", "gender", "--model", "age")
    found = answers(process.communicate((voices["male"] * 32767).astype("<i2").tobytes())[0], "label", "reason")
    assert found == [("male", "plateau"), ("adult", "plateau")]


def test_a_pipe_with_no_header_and_no_rate_says_what_it_needs(start, voices):
    process = start("analyze", "-")
    _, complaints = process.communicate((voices["male"] * 32767).astype("<i2").tobytes(), timeout=60)
    assert process.returncode == 1
    assert len(complaints.splitlines()) == 1 and b"--rate" in complaints


@pytest.mark.usefixtures("archive")
def test_a_closed_pipe_ends_the_job_quietly(start):
    process = start("analyze", "archive", "--json", "--jobs", "2")
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == b""
    assert process.wait(timeout=60) == 1


def test_closed_standard_streams_give_no_traceback(start):
    process = start("analyze", "-", preexec_fn=lambda: os.closerange(0, 2))
    assert process.communicate(timeout=60)[1] == b"rtmeta: standard input: the file is empty\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("command", ["analyze", "segment"])
def test_a_full_disk_gets_one_line(start, command):
    with Path("/dev/full").open("wb") as full:
        process = start(command, "male.wav", stdout=full)
    assert process.communicate(timeout=60)[1] == b"rtmeta: No space left on device\n"
    assert process.returncode == 1


@pytest.mark.usefixtures("archive")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_no_worker_outlives_an_interrupted_job(start, signal_name):
    process = start("analyze", "archive", "--json", "--jobs", "2", start_new_session=True)
    process.stdout.readline()
    (os.killpg if signal_name == "SIGINT" else os.kill)(process.pid, getattr(signal, signal_name))
    assert process.communicate(timeout=60)[1] == b""  # The pipes close only when every worker has gone.
    assert process.returncode == (130 if signal_name == "SIGINT" else -9)


@pytest.mark.parametrize(
    ("format", "arguments"), [("AU", ["analyze", "-"]), ("WAV", ["segment", "-", "--out", "a.csv"])]
)
def test_ctrl_c_on_a_waiting_pipe_gives_no_answer_and_no_traceback(start, recordings, format, arguments):
    before, silence = sorted(recordings.iterdir()), io.BytesIO()
    soundfile.write(silence, np.zeros(48000 * 20), 48000, format=format)
    process = start(*arguments)
    process.stdin.write(silence.getvalue()[:1_000_000])  # More than a pipe holds, so the command is reading by now.
    process.stdin.flush()
    with suppress(subprocess.TimeoutExpired):
        process.wait(timeout=1)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 130
    assert process.communicate() == (b"", b"")
    assert sorted(recordings.iterdir()) == before


@pytest.mark.parametrize("command", ["analyze", "segment", "triage"])
def test_a_track_that_cannot_be_decoded_gets_one_line_and_the_rest_a_result(run_here, voices, command):
    data = muxed("matroska", "mp2", [(0, voices["female"])], [(0, voices["male"])])
    Path("two.mka").write_bytes(b"A_NEW/ONE".join(data.rsplit(b"A_MPEG/L2", 1)))
    warnings.simplefilter("default")  # As outside pytest.
    status, output, complaints = run_here(command, "two.mka", "--json")
    assert status == 0 and '"female"' in output
    assert [line.rpartition("two.mka: ")[2] for line in complaints if "track" in line] == [
        "sound track 2 was left out: its codec is unknown"
    ]
