"""Mono calls, on which an agent says most and the caller a few seconds."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import rtmeta
import rtmeta.speakers
from rtmeta.triage import Run, enroll, rank, search
from tests.scenes import at_level


@pytest.fixture(scope="module")
def office(tmp_path_factory, voices, write):
    """The woman is the agent. The man calls, and speaks after the third of her six turns."""
    folder = tmp_path_factory.mktemp("office")
    agent, caller = voices["female"], voices["male"]
    write(folder / "calls/call.wav", np.concatenate([*[agent] * 3, caller, *[agent] * 3]))
    write(folder / "brief.wav", np.concatenate([agent, caller, agent]))  # Six repeats can pass for two voices.
    write(folder / "calls/agent.wav", np.tile(agent, 2))
    write(folder / "calls/caller.wav", caller)
    for name in ("agent", "caller"):
        enroll({name: folder / f"calls/{name}.wav"}).save(folder / f"{name}.npz")
    return folder


def by_name(listing):
    return {Path(entry.path).stem: entry for entry in listing}


def test_a_few_seconds_of_a_call_score_like_a_short_file(office, voices):
    hits = by_name(search(office / "calls", office / "caller.npz", keep=1))
    assert hits["call"].probability > 0.5 > hits["agent"].probability
    assert hits["call"].score > hits["caller"].score - 2.5
    start_s, end_s = np.cumsum([3 * len(voices["female"]), len(voices["male"])]) / 8000
    assert (hits["call"].stretches[0][0], hits["call"].stretches[-1][1]) == pytest.approx((start_s, end_s), abs=0.7)


def test_a_search_leaves_out_the_excluded(office):
    hits = by_name(search(office / "calls", office / "caller.npz", keep=1, exclude=office / "agent.npz"))
    assert hits["agent"].status == "discarded" and "excluded" in hits["agent"].reason
    assert hits["call"].probability > 0.5
    with pytest.raises(rtmeta.OptionError, match="both searched for and excluded"):
        search(office / "calls", office / "agent.npz", exclude=office / "agent.npz")


def test_analyze_answers_for_the_other_party(office):
    def label(name):
        return rtmeta.speakers.analyze(office / f"calls/{name}.wav", exclude=office / "agent.npz").label

    assert rtmeta.analyze(office / "calls/call.wav").label != "male"
    assert list(map(label, ("call", "caller", "agent"))) == ["male", "male", "unknown"]


def test_only_the_enrolled_are_named(office):
    shares = rtmeta.speaking_shares(rtmeta.speakers.segment(office / "brief.wav", office / "agent.npz"))
    assert [(share.speaker, share.label) for share in shares] == [("agent", "female"), ("speaker_2", "male")]


def test_triage_counts_the_speakers(office):
    counts = {
        name: choice.speakers
        for name, choice in by_name(rank([office / "brief.wav", office / "calls/caller.wav"])).items()
    }
    assert counts == {"brief": 2, "caller": 1}


def test_an_outdated_cache_says_so_and_loses_its_voiceprints(office, tmp_path):
    run = Run(cache=tmp_path / "cache")
    assert not rank(office / "calls", run=run).notes
    with closing(sqlite3.connect(run.cache)) as database, database:
        database.execute(
            "UPDATE results SET job = 'measure 1 abc', rows = ? WHERE job LIKE 'measure%'", [b"old!" * 999]
        )
    again = rank(office / "calls", run=run)
    assert "measured again: its 3 old" in again.notes[0] and again.costs[0].reused == 0
    assert b"old!" not in run.cache.read_bytes()
    assert rank(office / "calls", run=run).costs[0].reused == 3


@pytest.mark.parametrize("seconds", [2.5, 14])
def test_a_voice_far_under_the_channels_own_is_neither_found_nor_measured(office, tmp_path, voices, write, seconds):
    own = np.pad(at_level(voices["female"][:20000], -16), (0, 4000))
    behind = np.resize(at_level(voices["male"], -48), int(seconds * 8000))
    room, alone = write(tmp_path / "room.wav", np.concatenate([own, behind])), write(tmp_path / "alone.wav", own)
    (hit,), (choice,) = search(room, office / "caller.npz"), rank(room)
    assert hit.probability < 0.05 and choice.speakers == 1
    assert choice.measures.speech_s == pytest.approx(rank(alone).entries[0].measures.speech_s, abs=0.8)


def test_two_voices_at_once_are_marked_and_score_low(tmp_path, voices, write):
    female, male = (at_level(samples[:36000], -26) for samples in voices.values())
    for name, samples in {"one": male, "two": female + male}.items():
        write(tmp_path / f"{name}.wav", samples)
    found = by_name(rank(tmp_path))
    assert found["one"].overlap < 0.1 < found["two"].overlap
    assert found["two"].measures.quality < 3.5 < found["one"].measures.quality
    assert rank(tmp_path / "two.wav", model="lin2003").entries[0].overlap is None
