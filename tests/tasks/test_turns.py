from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmeta
from rtmeta.reports.timeline_formats import TimelineFormat
from rtmeta.tasks.turns import Diarizer

RATE = 8000


@pytest.fixture(scope="module")
def engine():
    return rtmeta.Engine()


@pytest.fixture(scope="module")
def talk(voices):
    """Woman, man, woman, man, with the middle of each turn in seconds."""
    turns = [voices["female"], voices["male"]] * 2
    ends_s = np.cumsum([len(turn) for turn in turns]) / RATE
    return np.concatenate(turns), (ends_s + np.append(0, ends_s[:-1])) / 2


def speaker_at(segments, time_s):
    return next(segment.speaker for segment in segments if segment.start_s <= time_s < segment.end_s)


def test_returning_speakers_keep_their_names_and_one_label(engine, talk):
    segments = engine.segment(talk[0], sample_rate=RATE, diarize=True)
    assert [speaker_at(segments, time_s) for time_s in talk[1]] == ["speaker_1", "speaker_2"] * 2
    shares = rtmeta.speaking_shares(segments)
    assert [(share.speaker, share.label) for share in shares] == [("speaker_1", "female"), ("speaker_2", "male")]
    assert [share.share for share in shares] == pytest.approx([0.5, 0.5], abs=0.1)


def test_the_maximum_is_no_demand(engine, voices, talk):
    def count(samples, most):
        return len(
            {s.speaker for s in engine.segment(samples, sample_rate=RATE, diarize=True, max_speakers=most)} - {None}
        )

    assert [count(voices["male"], 4), count(talk[0], 1), count(talk[0], 4)] == [1, 1, 2]


def test_an_interjection_is_kept(engine, voices):
    woman, pause = voices["female"], np.zeros(RATE // 4, np.float32)
    word = max(np.array_split(voices["male"], 8), key=lambda part: np.median(np.abs(part)))
    samples = np.concatenate([voices["male"], woman, pause, word, pause, woman])
    segments = engine.segment(samples, sample_rate=RATE, diarize=True, max_speakers=2)
    assert speaker_at(segments, (len(voices["male"]) + len(woman)) / RATE + 0.6) == "speaker_1"


def test_a_voice_far_under_the_channels_own_is_nobody(engine, voices):
    samples = np.concatenate([voices["female"], np.zeros(RATE, np.float32), voices["male"] / 60, voices["female"]])
    shares = rtmeta.speaking_shares(engine.segment(samples, sample_rate=RATE, diarize=True))
    assert [share.label for share in shares] == ["female"]


def test_two_voices_at_once_are_marked_with_both(engine, voices):
    woman, man = (voice / voice.std() / 20 for voice in (voices["female"], voices["male"]))
    size = min(len(woman), len(man))
    segments = engine.segment(np.concatenate([woman, woman[:size] + man[:size], man]), sample_rate=RATE, diarize=True)
    marked = [segment for segment in segments if segment.overlap]
    assert sum(segment.end_s - segment.start_s for segment in marked) > 0.5
    assert all(len(woman) - RATE / 2 < s.start_s * RATE < len(woman) + size and s.overlap != s.speaker for s in marked)


def test_an_overlap_counts_for_both_and_each_turn_stays_whole_in_rttm():
    timeline = [
        rtmeta.Segment(0, 2, "female", 0.9, speaker="a"),
        rtmeta.Segment(2, 3, "female", 0.9, speaker="a", overlap="b"),
        rtmeta.Segment(3, 4, "male", 0.8, speaker="b", overlap="a"),
        rtmeta.Segment(4, 7, "male", 0.8, speaker="b"),
    ]
    assert [(s.speaker, s.label, s.speech_s) for s in rtmeta.speaking_shares(timeline)] == [
        ("a", "female", 4),
        ("b", "male", 5),
    ]
    rttm = TimelineFormat("rttm", ["x.wav"], ["female", "male"], only_shares=False, with_paths=False)
    lines = map(str.split, rttm.lines("x.wav", timeline).splitlines())
    assert [(line[7], float(line[3]), float(line[4])) for line in lines] == [("a", 0, 4), ("b", 2, 5)]


def test_each_channel_has_speakers_of_its_own(engine, voices):
    size = min(map(len, voices.values()))
    stereo = np.column_stack([voice[:size] for voice in voices.values()])
    shares = rtmeta.speaking_shares(engine.segment(stereo, sample_rate=RATE, diarize=True))
    assert [(share.channel, share.speaker) for share in shares] == [(0, "speaker_1"), (1, "speaker_2")]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["female", "male", ""]), st.integers(1, 3 * RATE)), min_size=1, max_size=6))
def test_any_timeline_is_whole_and_does_not_depend_on_the_blocks(engine, voices, parts):
    samples = np.concatenate([voices[name][-size:] if name else np.zeros(size, np.float32) for name, size in parts])
    timelines = []
    for pieces in (1, 7):
        diarizer = Diarizer(engine.runner(RATE), 3)
        for piece in np.array_split(samples, pieces):
            diarizer.hear(piece)
        timelines.append([(s.start_s, s.end_s, s.speaker, s.label) for s in diarizer.timeline(0, 0.7)])
    assert timelines[0] == timelines[1]
    edges = [0, *(time_s for segment in timelines[0] for time_s in segment[:2]), round(len(samples) / RATE, 3)]
    assert edges[::2] == edges[1::2] and all(start < end for start, end in pairwise(edges[::2]))
    assert all((speaker is None) == (label == "non-speech") for *_, speaker, label in timelines[0])


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("gender", {"diarize": True, "max_speakers": 0}, "from 1 to"),
        ("gender", {"diarize": True, "max_speakers": 2.5}, "whole number"),
        ("gender", {"max_speakers": 2}, "diarize"),
        ("lin2003", {"diarize": True}, "no speaker embedding"),
    ],
)
def test_what_cannot_be_done_is_refused(voices, model, options, cause):
    with pytest.raises(rtmeta.OptionError, match=cause):
        rtmeta.Engine(model).segment(voices["male"], sample_rate=RATE, **options)


def test_a_monitor_reports_each_change_and_decides_again(engine, talk, voices):
    def events(samples, pieces):
        monitor = engine.monitor(RATE)
        return [event for piece in np.array_split(samples, pieces) for event in monitor.push(piece)] + monitor.finish()

    heard = events(talk[0], 1)
    starts_s = np.cumsum([len(voices[label]) for label in ("female", "male", "female")]) / RATE
    assert [e.time_s for e in heard if e.type == "speaker_change"] == pytest.approx(starts_s.tolist(), abs=1)
    assert [e.value for e in heard if e.type == "decision"] == ["female", "male"] * 2
    assert events(talk[0], 333) == heard
    assert "speaker_change" not in {event.type for event in events(np.tile(voices["male"], 3), 1)}
