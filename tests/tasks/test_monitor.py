import tracemalloc

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmeta
from rtmeta.tasks.activity import ActivitySettings, VoiceActivityDetector
from tools.events.calls import follow, trimmed
from tools.events.sounds import indication, key_tone, silence, sine

RINGBACK = indication("440+480/2000,0/4000", 11)


@pytest.fixture(scope="module")
def engine():
    return rtmeta.Engine()


@pytest.fixture(scope="module")
def speech(voices):
    """Seconds of one voice, from its first word on."""
    return lambda label, seconds: np.resize(trimmed(voices[label]), round(seconds * 8000)) / 15


def line(*parts):
    """Numbers are pauses."""
    samples = np.concatenate([silence(part) if np.isscalar(part) else part for part in parts])
    return samples + np.random.default_rng(0).standard_normal(len(samples), np.float32) / 3000


def given_at(engine, samples, kind, **options):
    return [(event, at_s) for event, at_s in follow(engine, samples, **options) if event.type == kind]


def values(engine, samples, kind, **options):
    return [event.value for event, _ in given_at(engine, samples, kind, **options)]


@pytest.mark.parametrize("label", ["female", "male"])
@pytest.mark.parametrize("onset_s", [1, 1.013, 1.27])
def test_speech_starts_promptly_and_ends_after_the_least_silence(engine, speech, label, onset_s):
    samples = line(onset_s, speech(label, 0.3), 1)
    ((start, started_s),), ((end, ended_s),) = (given_at(engine, samples, f"speech_{it}") for it in ("start", "end"))
    assert start.time_s == pytest.approx(onset_s, abs=0.08) and started_s - start.time_s < 0.11
    assert end.time_s == pytest.approx(onset_s + 0.3, abs=0.15) and 0.3 <= ended_s - end.time_s < 0.36


def test_the_least_speech_and_silence_are_obeyed(engine, speech):
    samples = line(1, speech("male", 0.3), 0.7, speech("male", 0.3), 2)
    counts = [
        len(values(engine, samples, "speech_start", **o)) for o in ({}, {"min_silence_s": 1}, {"min_speech_s": 1})
    ]
    assert counts == [2, 1, 0]


def test_the_label_comes_once_and_speech_ends_with_the_audio(engine, speech):
    events = [event for event, _ in follow(engine, line(0.5, speech("female", 3), 2, speech("female", 0.4)))]
    assert [event.value for event in events if event.type == "decision"] == ["female"]
    edges = [event.type for event in events if event.type != "decision"]
    assert edges == ["speech_start", "speech_end"] * (len(edges) // 2) and len(edges) >= 4


def test_a_faint_voice_is_no_speech_unless_the_floor_is_removed(engine, speech):
    samples = np.concatenate([silence(0.5), speech("male", 2) / 50])
    assert list(follow(engine, samples)) == []
    assert values(engine, samples, "decision", min_level_db=None) == ["male"]


@pytest.mark.parametrize("rate", [8000, 16000])
def test_the_prompts_echo_is_no_barge_in_and_the_caller_is(engine, speech, rate):
    prompt = np.concatenate([speech("female", 5), silence(1)])
    heard = line(0.15, prompt[:-1200] / 4) + line(3, speech("male", 2), 1)
    monitor, events = engine.monitor(rate), []
    for played, packet in zip(*(soxr.resample(x, 8000, rate).reshape(300, -1) for x in (prompt, heard)), strict=True):
        monitor.push_prompt(played)
        events += monitor.push(packet)
    assert (events[0].type, events[0].time_s) == ("speech_start", pytest.approx(3.1, abs=0.2))
    assert [event.value for event in events if event.type == "decision"] == ["male"]


@pytest.mark.parametrize("rate", [8000, 11025, 48000])
def test_keys_tones_and_beeps_at_any_rate(engine, rate):
    samples = line(0.2, key_tone("4", 0.05), 0.5, sine(1000, 0.3), 1, indication("480+620/500,0/500", 2))
    monitor = engine.monitor(rate)
    events = monitor.push(soxr.resample(samples, 8000, rate)) + monitor.finish()
    found = [(event.value or event.type, event.time_s) for event in events if event.type in ("dtmf", "beep", "tone")]
    assert found == [(name, pytest.approx(s, abs=0.03)) for name, s in (("4", 0.2), ("beep", 1.05), ("busy", 2.05))]


@pytest.mark.parametrize("delay_s", [0, 0.13, 0.5])
@pytest.mark.parametrize("is_pushed_ahead", [False, True])
def test_the_echo_of_our_own_keys_and_beep_is_left_out_and_the_callers_keys_are_not(engine, delay_s, is_pushed_ahead):
    ours = [part for key in "1159#" for part in (key_tone(key, 0.1), 0.1)]
    prompt = line(0.2, *ours, 1, sine(1000, 0.4), 0.3, key_tone("7", 0.1), 3)[:40000]
    theirs = line(1.8, key_tone("3", 0.1), 1.7, key_tone("7", 0.1), 0.6, key_tone("1", 0.1), 2)[:40000]
    heard = np.concatenate([silence(delay_s), prompt / 4])[:40000] + theirs
    monitor = engine.monitor()
    events = monitor.push(line(1.01))
    for index, (played, packet) in enumerate(zip(prompt.reshape(-1, 160), heard.reshape(-1, 160), strict=True)):
        if not (is_pushed_ahead and index):
            monitor.push_prompt(prompt if is_pushed_ahead else played)
        events += monitor.push(packet)
    assert [event.value for event in events + monitor.finish()] == ["3", "7", "1"]


@pytest.mark.parametrize("order", ["a", "p", "ap", "pa"])
def test_a_press_counts_once_from_the_audio_the_platform_or_both(engine, order):
    monitor, events = engine.monitor(), []
    for key in ["1", "1", "#"]:
        for source in order:
            events += monitor.push(line(key_tone(key, 0.1), 0.1)) if source == "a" else monitor.push_key(key)
    assert [event.value for event in events if event.type == "dtmf"] == ["1", "1", "#"]


@pytest.mark.parametrize("key", ["", "1234", "x", 5, None])
def test_what_is_no_key_is_refused_without_repeating_it(engine, key):
    with pytest.raises(rtmeta.OptionError, match="one character") as refusal:
        engine.monitor().push_key(key)
    assert "1234" not in str(refusal.value)


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        (lambda say: (1, say(0.6), 3), "human"),
        (lambda say: (RINGBACK, 1, say(0.6), 3), "human"),
        (lambda say: (0.5, say(0.5), 0.8, say(0.5), 3), "human"),
        (lambda say: (0.3, sine(425, 0.5), 1.6, say(0.6), 3), "human"),
        (lambda say: (0.5, say(6), 0.3, sine(1000, 0.4), 1), "machine"),
        (lambda say: (0.5, say(0.4), 0.6, say(5)), "machine"),
        (lambda say: (0.5, say(0.8), 0.7, sine(850, 0.7), 2), "machine"),
        (lambda say: (1, sine(1400, 0.3), 3), "machine"),
        (lambda say: (0.3, indication("!950/330,!1400/330,!1800/330,0", 1.2), say(3)), "machine"),
        (lambda say: (0.3, sine(2100, 3)), "machine"),
        (lambda say: (0.3, indication("425/500,0/500", 4)), "unknown"),
        (lambda say: (8,), "unknown"),
        (lambda say: (0.1,), "unknown"),
    ],
)
def test_who_answered(engine, speech, call, answer):
    samples = line(*call(lambda seconds: speech("female", seconds)))
    events = list(follow(engine, samples, outbound=True))
    ((answered, at_s),) = [pair for pair in events if pair[0].type == "answered_by"]
    assert answered.value == answer
    assert all(at_s - event.time_s <= 3 for event, _ in events[:1] if event.type == "speech_start")
    if answer != "human":  # A machine's voice is not the called person's.
        assert "decision" not in [event.type for event, _ in events]


def test_an_outbound_label_waits_for_a_person(engine, speech):
    events = [event for event, _ in follow(engine, line(0.5, speech("male", 1.5), 2), outbound=True)]
    assert [event.value for event in events if event.value] == ["human", "male"]
    monitor = engine.monitor(outbound=True)
    monitor.push(line(0.5, speech("male", 5)))
    assert (monitor.answered_by, monitor.current.label) == ("machine", "unknown")
    assert values(engine, line(0.5, speech("male", 1.5), 2), "answered_by") == []


@settings(max_examples=12)
@given(
    st.sampled_from(["<i2", "<f4"]),
    st.sampled_from([8000, 22050]),
    st.lists(st.integers(37, 9001), min_size=1, max_size=4),
)
def test_the_same_bytes_give_the_same_events_however_they_are_cut(engine, speech, dtype, rate, sizes):
    samples = line(0.4, speech("male", 1), 1.4, key_tone("9", 0.06), 0.2, sine(425, 0.3), 1.5, speech("male", 0.5))
    data = (soxr.resample(samples, 8000, rate) * (32767 if dtype == "<i2" else 1)).astype(dtype).tobytes()

    def events(cuts):
        monitor = engine.monitor(rate, {"<i2": "s16le", "<f4": "f32le"}[dtype], outbound=True)
        pieces = np.split(np.frombuffer(data, np.uint8), cuts)
        return [event for piece in pieces for event in monitor.push(piece.tobytes())] + monitor.finish()

    whole = events([])
    assert {event.type for event in whole} == {"speech_start", "speech_end", "answered_by", "decision", "dtmf", "beep"}
    assert events(np.cumsum(np.resize(sizes, len(data) // min(sizes)))) == whole


def test_its_rows_are_those_of_the_recording(engine, speech):
    samples, batches = line(0.5, speech("male", 2), 1), []
    monitor = engine.monitor(on_frames=batches.append)
    monitor.push(samples)
    monitor.finish()
    whole = engine.frames(samples, sample_rate=8000)
    assert np.concatenate([batch.level_db for batch in batches]) == pytest.approx(whole.level_db)


@pytest.mark.parametrize(
    "chunk", ["text", None, np.zeros((80, 2)), np.full(1600, np.nan), np.full(9, np.inf)], ids=repr
)
def test_what_is_not_audio_is_refused_and_the_call_goes_on(engine, speech, chunk):
    monitor, samples = engine.monitor(), line(0.5, speech("male", 2))
    with pytest.raises(rtmeta.AudioError):
        monitor.push(chunk)
    assert monitor.push(samples) == engine.monitor().push(samples) != []


@pytest.mark.parametrize(
    "options", [{"threshold": 1}, {"threshold": "x"}, {"min_speech_s": -1}, {"min_silence_s": np.nan}]
)
def test_bad_options_are_named(engine, options):
    with pytest.raises(rtmeta.OptionError, match=next(iter(options))):
        engine.monitor(**options)


def test_it_finishes_once(engine):
    monitor = engine.monitor(outbound=True)
    assert [len(monitor.finish()), len(monitor.finish())] == [1, 0]
    with pytest.raises(rtmeta.AudioError, match="finished"):
        monitor.push(bytes(2))


def test_memory_stays_flat(engine, speech):
    monitor, samples = engine.monitor(), line(1, speech("male", 2), 1, key_tone("1", 0.1), 0.5, sine(900, 0.4))
    monitor.push(samples)
    tracemalloc.start()
    sizes = [(monitor.push(samples), tracemalloc.get_traced_memory()[0])[1] for _ in range(20)]
    tracemalloc.stop()
    assert max(sizes[10:]) < max(sizes[:10]) + 10_000


def test_a_model_with_rows_of_10_ms(speech):
    events = [event for event, _ in follow(rtmeta.Engine("lin2003"), line(1, speech("male", 3), 1))]
    assert (events[0].type, events[0].time_s) == ("speech_start", pytest.approx(1, abs=0.1))
    assert [event.type for event in events].count("decision") == 1


@pytest.mark.parametrize(("seconds", "starts"), [(0.09, 0), (0.3, 1)])
def test_a_voice_in_doubt_must_last_to_start_speech(seconds, starts):
    detector, ends_s = VoiceActivityDetector(ActivitySettings()), np.arange(1, 20) * 0.03
    events = [detector.hear(end_s - 0.03, end_s, float(end_s <= seconds), is_in_doubt=True) for end_s in ends_s]
    assert [event.time_s for event in events if event and event.type == "speech_start"] == [0] * starts
