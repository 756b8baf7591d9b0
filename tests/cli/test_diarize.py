import csv
import io
import json
from pathlib import Path

import pytest

from rtmeta.speakers import enroll

pytestmark = pytest.mark.usefixtures("recordings")


def test_every_format_names_the_speakers(run_here):
    rttm = run_here("segment", "talk.wav", "--diarize", "--rttm")[1].splitlines()
    assert [line.split()[7] for line in rttm] == ["speaker_1", "speaker_2"]
    rows = csv.DictReader(io.StringIO(run_here("segment", "talk.wav", "male.wav", "--diarize", "--shares", "--csv")[1]))
    assert [(row["path"], row["speaker"], row["label"]) for row in rows] == [
        ("talk.wav", "speaker_1", "female"),
        ("talk.wav", "speaker_2", "male"),
        ("male.wav", "speaker_1", "male"),
        ("total", "", "female"),
        ("total", "", "male"),
    ]
    assert '"speaker_2 (male)"' in run_here("segment", "talk.wav", "--diarize", "--textgrid")[1]
    table = run_here("segment", "talk.wav", "--max-speakers", 2, "--plot", "talk.svg")[1]
    assert table.splitlines()[-1].split()[1:3] == ["speaker_2", "male"] and Path("talk.svg").exists()
    assert "speaker" not in run_here("segment", "talk.wav", "--csv")[1]


@pytest.mark.parametrize("options", [("--max-speakers", 0), ("--diarize", "--model", "lin2003")])
def test_a_bad_option_gets_one_line_for_all_files(run_here, options):
    status, output, complaints = run_here("segment", "talk.wav", "male.wav", *options)
    assert status and not output and len(complaints) == 1


def test_enrolled_speakers_are_named_or_left_out(run_here):
    enroll({"Agent A": "female.wav"}).save("agents.npz")
    rttm = run_here("segment", "talk.wav", "--speakers", "agents.npz", "--rttm")[1].splitlines()
    assert [line.split()[7] for line in rttm] == ["Agent_A", "speaker_2"]
    assert json.loads(run_here("analyze", "talk.wav", "--exclude", "agents.npz", "--json")[1])["label"] == "male"
    status, _, complaints = run_here("analyze", "talk.wav", "male.wav", "--exclude", "missing.npz")
    assert status and len(complaints) == 1
