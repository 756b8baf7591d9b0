"""No output of any command takes the place of something that the user would miss."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rtmeta.bundled import model_path
from rtmeta.triage import Fusion, enroll

SEARCH = ("search", "male.wav", "--speakers", "speakers.npz", "--no-cache")
WRITERS = {
    "out.csv": [("segment", "male.wav", "--out"), ("triage", "male.wav", "--no-cache", "--out"), (*SEARCH, "--out")],
    "out.json": [
        ("evaluate", "people", "--out"),
        ("refit", "male.wav", "--speakers", "speakers.npz", "--labels", "labels.csv", "--no-cache", "--out"),
    ],
    "out.html": [("evaluate", "people", "--out"), (*SEARCH, "--report"), ("triage", "male.wav", "--report")],
    "out.png": [("segment", "male.wav", "--plot"), ("analyze", "male.wav", "--plot")],
    "out.npz": [("enroll", "people", "--out")],
    "out.sqlite": [("triage", "male.wav", "--cache")],
}


@pytest.fixture(scope="module")
def valuables(tmp_path_factory, voices):
    folder = tmp_path_factory.mktemp("valuables")
    for label, samples in voices.items():
        (folder / "people" / label).mkdir(parents=True)
        soundfile.write(folder / "people" / label / "voice.wav", samples, 8000)
    soundfile.write(folder / "male.wav", voices["male"], 8000)
    for subtype in ("ULAW", "ALAW", "PCM_16"):
        soundfile.write(folder / subtype, voices["male"] / 20, 8000, subtype, format="RAW")
    (folder / "silence").write_bytes(b"\x55" * 80_000)
    (folder / "noise").write_bytes(np.random.default_rng(0).bytes(5000))
    shutil.copy(model_path("lin2003"), folder / "own.onnx")
    enroll(folder / "people").save(folder / "speakers.npz")
    Fusion.bundled("embedding").save(folder / "fusion.json")
    (folder / "labels.csv").write_text("path,speaker\nmale.wav,male\n")
    return folder


@pytest.fixture
def refused(valuables, tmp_path, run_here):
    pytest.importorskip("matplotlib")
    shutil.copytree(valuables, tmp_path, dirs_exist_ok=True)

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def refused(*arguments):
        before = contents()
        status, _, said = run_here(*arguments)
        assert (status, len(said)) == (1, 1) and contents() == before
        return said[0]

    return refused


@pytest.mark.parametrize(("name", "command"), [(name, command) for name in WRITERS for command in WRITERS[name]])
def test_what_a_file_holds_protects_it_whatever_its_name(refused, name, command):
    victims = ["male.wav", "ULAW", "ALAW", "PCM_16", "silence", "noise", "own.onnx"]
    victims += ["speakers.npz"] * (name != "out.npz") + ["fusion.json"] * ("refit" not in command)
    for victim in victims:
        shutil.copyfile(victim, name)
        assert name in refused(*command, name), victim
    Path(name).write_text("")
    Path(name).chmod(0o444)
    assert "read-only" in refused(*command, name)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("segment", "male.wav", "--model", "own.onnx", "--out", "own.onnx"), "two purposes"),
        (("segment", "male.wav", "--out", "new.png", "--plot", "new.png"), "two purposes"),
        (("segment", "male.wav", "--out", "new.wav"), "named like a recording"),
        ((*SEARCH, "--report", "labels.csv"), "holds text, not an HTML page"),
        ((*SEARCH, "--report", "new.html", "--out", "new.html"), "two purposes"),
        (("triage", "male.wav", "--out", "speakers.npz"), "holds enrolled speakers"),
        (
            ("refit", "male.wav", "--speakers", "speakers.npz", "--labels", "labels.csv", "--out", "link"),
            "two purposes",
        ),
    ],
)
def test_the_refusal_names_the_cause(refused, arguments, cause):
    Path("link").hardlink_to("labels.csv")
    assert cause in refused(*arguments)


@pytest.mark.parametrize("plot", ["out.png", "out.svg", "out.pdf"])
def test_a_command_replaces_its_own_earlier_results(recordings, run_here, plot):
    pytest.importorskip("matplotlib")
    for label in ("female", "male"):
        assert run_here("segment", f"{label}.wav", "--out", "out.csv", "--plot", plot)[0] == 0
    assert ",female," not in Path("out.csv").read_text()


def test_standard_output_by_name_is_added_to(recordings, start):
    log = recordings / "log"
    log.write_text("earlier\n")
    with log.open("a") as file:
        assert start("segment", "male.wav", "--out", "/dev/stdout", stdout=file).wait() == 0
    assert log.read_text().startswith("earlier\n") and "male" in log.read_text()


def test_a_killed_run_leaves_no_file(recordings, start):
    before = set(recordings.iterdir())
    process = start("segment", "-", "--rate", "8000", "--out", "out.csv")
    process.stdin.write(bytes(1 << 20))  # More than a pipe holds, so the work has begun when it returns.
    process.kill()
    process.wait()
    assert set(recordings.iterdir()) == before
