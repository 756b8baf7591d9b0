"""What release 0.1.0 wrote opens whole. Its bundled models are tried in tests/core/test_model.py."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import rtmeta
from rtmeta import triage
from rtmeta.telephony.results import FORMAT_VERSION, make_result, upgraded
from tests.released.write import CLIPS, RECOGNIZERS, STORED, write_recordings
from tests.training.support import write_corpus


def stored(name):
    return json.loads((STORED / name).read_text())


def rows(path):
    with Path(path).open(newline="") as file:
        return {row["path"]: row for row in csv.DictReader(file)}


def fields(value, path=""):
    """The path of every field of a JSON value."""
    if isinstance(value, list):
        return set().union(*(fields(each, f"{path}[]") for each in value))
    if isinstance(value, dict):
        return {path}.union(*(fields(each, f"{path}/{name}") for name, each in value.items()))
    return {path}


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_recordings(tmp_path)
    return "archive"


@pytest.mark.parametrize("clip", ["female", "male"])
def test_a_trained_model_answers_as_it_did(clip):
    found, then = vars(rtmeta.Engine(STORED / "pitch.onnx").analyze(CLIPS / f"{clip}.wav")), stored("pitch.json")[clip]
    assert found.pop("scores") == pytest.approx(then.pop("scores"), abs=1e-4)
    assert {name: found[name] for name in then} == pytest.approx(then, abs=1e-4)


@pytest.mark.parametrize("recognizer", RECOGNIZERS)
def test_speakers_and_fitted_triage_give_the_queue_that_they_gave(archive, recognizer):
    fusion = triage.Fusion.load(STORED / "fusion.json")
    options = {"keep": 1, "triage": fusion, "recognizer": recognizer, "richness": 0.1}  # The default of 0.1.0.
    triage.search(archive, STORED / "speakers.npz", **options).save("queue.csv")
    found, then = rows("queue.csv"), rows(STORED / f"{recognizer}.csv")
    assert found.keys() == then.keys()
    for path, row in then.items():
        assert found[path].keys() >= row.keys() and found[path]["speaker"] == row["speaker"]
        # The default's calibration was fitted anew.
        for column, slack in {
            "score": 1.5 if recognizer == "embedding" else 0.05,
            "priority": 0.05,
            "quality": 0.05,
        }.items():
            assert float(found[path][column]) == pytest.approx(float(row[column]), abs=slack)


def test_stored_speakers_can_be_added_to(archive):
    added = triage.enroll({"third": ["archive/male5.wav"]}, add_to=triage.Speakers.load(STORED / "speakers.npz"))
    assert added.names == ("female", "male", "third")


def test_a_cache_changes_no_result_and_goes_on_serving(archive):
    shutil.copyfile(STORED / "cache.sqlite", "cache.sqlite")
    with closing(sqlite3.connect("cache.sqlite")) as database, database:  # As if it had been made here.
        for path in Path(archive).absolute().iterdir():
            facts = path.stat()
            moved = bytes(path), f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}", f"%/{path.name}"
            query = "UPDATE results SET address = ?, stamp = ? WHERE CAST(address AS TEXT) LIKE ?"
            assert database.execute(query, moved).rowcount

    def search(cache):
        return triage.search(archive, STORED / "speakers.npz", keep=1, run=triage.Run(cache=cache))

    assert list(search("cache.sqlite")) == list(search(None))
    assert all(cost.reused == cost.files for cost in search("cache.sqlite").costs)


def test_a_ranking_has_the_columns_that_it_had(archive):
    triage.rank(archive).save("kept.csv")
    found = rows("kept.csv")
    for path, row in rows(STORED / "kept.csv").items():
        assert found[path].keys() >= row.keys() and found[path]["status"] == row["status"]


def test_an_evaluation_has_the_version_and_the_fields_that_it_had(tmp_path, voices):
    """rtmeta only writes evaluations, so the promise is to the programs that read them."""
    write_corpus(tmp_path, voices)
    found = json.loads(rtmeta.evaluate(tmp_path / "calls.csv", ["lin2003"], by=["age:40"]).to_json())
    then = stored("evaluation.json")
    assert found["format_version"] == then["format_version"]
    assert fields(then) - fields(found) == set()


@pytest.mark.parametrize("call_id", ["heard", "refused"])
def test_a_call_s_result_keeps_its_fields_and_gains_the_new_ones(call_id):
    """tests/telephony/test_operations.py fetches one through Redis."""
    then = stored("results.json")[call_id]
    today = make_result(call_id, "final", {"gender": rtmeta.analyze(CLIPS / "male.wav")})
    assert then["version"] == FORMAT_VERSION
    assert upgraded(then).items() >= then.items() and upgraded(then).keys() == today.keys()
