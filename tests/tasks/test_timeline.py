import array
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmeta
from rtmeta.tasks.phrases import Phrase
from rtmeta.tasks.smoothing import Smoother


@pytest.fixture(scope="module")
def engine():
    return rtmeta.Engine()


@pytest.fixture(scope="module")
def talk(voices):
    """Joins the clips, by label and without their own margins, and pauses, in seconds."""

    def join(*parts):
        pieces = [voices[p][2000:-3000] if p in voices else np.zeros(int(p * 8000)) for p in parts]
        return (np.concatenate(pieces) * 32767).astype(np.int16)

    return join


def spoken(segments):
    return [(segment.channel, segment.label) for segment in segments if segment.label != "non-speech"]


def test_a_timeline_covers_the_audio_and_finds_each_turn(engine, talk):
    samples = talk(2, "female", 0.5, "male", 3, "male", 2)
    segments = engine.segment(samples, sample_rate=8000)
    assert spoken(segments) == [(0, "female"), (0, "male"), (0, "male")]
    assert (segments[0].start_s, segments[-1].end_s) == (0, pytest.approx(len(samples) / 8000, abs=1e-3))
    assert all(a.start_s < a.end_s == b.start_s for a, b in pairwise(segments))
    female = next(segment for segment in segments if segment.label == "female")
    assert (female.start_s, female.end_s) == pytest.approx((2, 2 + len(talk("female")) / 8000), abs=0.4)
    shares = rtmeta.speaking_shares(segments)
    assert {share.label: share.share for share in shares} == pytest.approx({"female": 0.3, "male": 0.7}, abs=0.04)


def test_a_change_with_no_pause_is_found(engine, talk):
    segments = engine.segment(talk("male", "male", "female", "female"), sample_rate=8000)
    assert spoken(segments) == [(0, "male"), (0, "female")]
    change_s = next(segment.start_s for segment in segments if segment.label == "female")
    assert change_s == pytest.approx(len(talk("male", "male")) / 8000, abs=1)


def test_silence_is_one_stretch_and_no_audio_is_none(engine):
    assert engine.segment(np.zeros(24000), sample_rate=8000) == [rtmeta.Segment(0, 3, "non-speech", 0.5)]
    assert engine.segment(np.zeros(0), sample_rate=8000) == []


def test_doubt_is_unknown(engine, talk):
    assert spoken(engine.segment(talk("male"), sample_rate=8000, min_confidence=1)) == [(0, "unknown")]


def test_channels_get_their_own_timelines_unless_they_are_the_same(engine, talk):
    left, right = talk("female", 6)[:72000], talk(4, "male", 2)[:72000]
    call = np.stack([left, right, left // 2])
    assert spoken(engine.segment(call, sample_rate=8000)) == [(0, "female"), (1, "male")]
    assert spoken(engine.segment(call, sample_rate=8000, channel=2)) == [(2, "female")]


def test_the_tracker_decides_early_and_again_after_a_pause_or_a_change(engine, talk):
    tracker = engine.tracker()
    turns = tracker.push(talk(1, "male", 2, "male", "female", "female", 0.3)) + tracker.finish()
    assert [turn.decision.label for turn in turns] == ["male", "male", "female"]
    starts_s = [1, len(talk(1, "male", 2)) / 8000, len(talk(1, "male", 2, "male")) / 8000]
    assert [turn.start_s for turn in turns] == pytest.approx(starts_s, abs=1)
    assert all(0 < turn.wait_s < limit_s for turn, limit_s in zip(turns, (1.5, 1.5, 4), strict=True))


def test_a_voice_in_doubt_is_reported_once_it_stops(engine, talk):
    turns = engine.tracker(min_confidence=1, max_speech_s=None).push(talk("male", 2))
    assert [(turn.decision.label, turn.decision.reason) for turn in turns] == [("unknown", "end")]


@settings(max_examples=10)
@given(sizes=st.lists(st.integers(31, 30001), min_size=1, max_size=5))
def test_live_results_are_those_of_the_file_however_the_bytes_are_cut(engine, talk, sizes):
    samples, segments, turns = talk(0.5, "female", "male", 1.5, "female"), [], []
    data, tracker = samples.tobytes(), engine.tracker(on_segment=segments.append)
    for piece in np.split(np.frombuffer(data, np.uint8), np.cumsum(np.resize(sizes, len(data) // min(sizes)))):
        turns += tracker.push(piece.tobytes())
    turns += tracker.finish()

    whole = engine.tracker()
    expected = whole.push(samples) + whole.finish()
    assert [(t.start_s, t.decision.time_s, t.decision.label) for t in turns] == [
        (t.start_s, t.decision.time_s, t.decision.label) for t in expected
    ]
    assert [(s.end_s, s.label) for s in segments] == [  # Live, a faint sound is not the caller's.
        (pytest.approx(s.end_s, abs=0.25), s.label) for s in engine.segment(samples, sample_rate=8000)
    ]


@pytest.mark.parametrize("chunk", ["text", None, np.zeros((80, 2)), np.full(1600, np.nan)], ids=repr)
def test_the_tracker_refuses_what_is_not_audio_and_goes_on(engine, talk, chunk):
    tracker = engine.tracker()
    with pytest.raises(rtmeta.AudioError):
        tracker.push(chunk)
    assert [turn.decision.label for turn in tracker.push(talk(1, "male"))] == ["male"]


@pytest.mark.parametrize("level", [np.nan, 1e30])
def test_a_refused_chunk_leaves_the_tracker_s_clock_alone(engine, talk, level):
    tracker = engine.tracker()
    tracker.push(talk(1))
    with pytest.raises(rtmeta.AudioError):
        tracker.push(np.resize([level, -level], 8000))
    assert tracker.push(talk("male")) == engine.tracker().push(talk(1, "male"))


@pytest.mark.parametrize("wrap", [lambda x: array.array("h", x), np.ma.array, lambda x: x[None].view(np.matrix)])
def test_the_tracker_takes_any_buffer_or_array(engine, talk, wrap):
    assert [turn.decision.label for turn in engine.tracker().push(wrap(talk("male")))] == ["male"]


COST = st.integers(0, 20).map(float)


@given(st.lists(st.tuples(st.lists(COST, min_size=3, max_size=3), COST), min_size=1, max_size=6))
def test_the_smoother_finds_the_cheapest_labelling(steps):
    def total(labels):
        changes = sum(step[1] for step, (a, b) in zip(steps[1:], pairwise(labels), strict=True) if a != b)
        return changes + sum(costs[label] for (costs, _), label in zip(steps, labels, strict=True))

    smoother = Smoother(3)
    settled = [pair for step in steps for pair in smoother.add(Phrase(0, 0, 0, []), *step)] + smoother.flush()
    assert total([label for _, label in settled]) == min(map(total, product(range(3), repeat=len(steps))))


def test_the_smoother_holds_only_so_many_phrases_in_doubt():
    smoother = Smoother(2)
    assert sum(len(smoother.add(Phrase(0, 0, 0, []), [1.0, 1.0], 2.0)) for _ in range(1000)) > 900
