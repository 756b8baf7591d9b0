import io
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmeta
from rtmeta.audio.ring import RingBuffer
from rtmeta.core.pcm import decode
from rtmeta.data.signals import line_signal

RAW_FORMATS = {
    "s16le": ("PCM_16", "LITTLE"),
    "s16be": ("PCM_16", "BIG"),
    "f32le": ("FLOAT", "LITTLE"),
    "mulaw": ("ULAW", "FILE"),
    "alaw": ("ALAW", "FILE"),
}


def encode(samples, encoding="s16le", rate=8000):
    subtype, endian = RAW_FORMATS[encoding]
    buffer = io.BytesIO()
    soundfile.write(buffer, soxr.resample(samples, 8000, rate), rate, subtype, endian, "RAW")
    return buffer.getvalue()


def run(stream, chunks):
    decisions = [decision for chunk in chunks if (decision := stream.push(chunk))]
    assert len(decisions) <= 1
    assert stream.finish() == stream.current == (decisions or [stream.finish()])[0]
    return stream.finish()


def cut(data, seed, longest):
    edges = np.cumsum(np.random.default_rng(seed).integers(0, longest + 1, 3000))
    edges = [0, *edges[edges < len(data)], len(data)]
    return [data[start:end] for start, end in pairwise(edges)]


@pytest.fixture(scope="module", params=["gender", "lin2003"])
def engine(request):
    return rtmeta.Engine(request.param)


@pytest.mark.parametrize("encoding", ["mulaw", "alaw"])
def test_g711_agrees_with_libsndfile_on_every_code(encoding):
    codes = bytes(range(256))
    options = {"format": "RAW", "subtype": RAW_FORMATS[encoding][0], "samplerate": 8000, "channels": 1}
    np.testing.assert_array_equal(
        decode(codes, encoding), soundfile.read(io.BytesIO(codes), dtype="float32", **options)[0]
    )


@given(st.lists(st.one_of(st.none(), st.binary(max_size=12))))
def test_the_ring_is_a_queue_that_refuses_what_does_not_fit(steps):
    ring, waiting = RingBuffer(10), b""
    for data in steps:
        if data is None:
            assert ring.read() == waiting
            waiting = b""
        elif ring.write(data):
            waiting += data
        else:
            assert len(waiting + data) > 10
        assert len(ring) == len(waiting) <= 10


@pytest.mark.parametrize("label", ["female", "male"])
@pytest.mark.parametrize("encoding", RAW_FORMATS)
@pytest.mark.parametrize("rate", [8000, 44100, 192000])
def test_a_clear_voice_settles_early(engine, voices, label, encoding, rate):
    decision = run(engine.stream(rate, encoding), [encode(voices[label], encoding, rate)])
    assert (decision.label, decision.reason) == (label, "plateau")
    assert decision.speech_s <= decision.time_s < 2
    assert decision.confidence == decision.scores[label] == pytest.approx(1 - min(decision.scores.values()))
    assert 0 < decision.kept_share <= engine.sampling.rate + 0.02


@settings(max_examples=60)
@given(
    label=st.sampled_from(["female", "male"]),
    encoding=st.sampled_from(list(RAW_FORMATS)),
    rate=st.sampled_from([8000, 11025, 16000, 44100, 48000]),
    min_confidence=st.sampled_from([None, 1]),
    longest=st.sampled_from([3, 161, 5000, 100_000]),
    seed=st.integers(0, 999),
)
def test_chunking_and_other_streams_change_nothing(
    engine, voices, label, encoding, rate, min_confidence, longest, seed
):
    data = encode(voices[label], encoding, rate)
    stream, other = (engine.stream(rate, encoding, min_confidence=min_confidence) for _ in range(2))
    expected = run(engine.stream(rate, encoding, min_confidence=min_confidence), [data])
    for number, chunk in enumerate(cut(data, seed, longest)):
        stream.push((bytes, bytearray, memoryview)[number % 3](chunk))
        other.push(bytes(len(chunk) * 2))
        if number % 200 == 1:
            assert stream.current.time_s <= expected.time_s
    assert stream.finish() == expected


@given(seed=st.integers(0, 999))
@settings(max_examples=20)
def test_arrays_and_bytes_can_be_mixed(engine, voices, seed):
    samples = np.frombuffer(encode(voices["male"]), "<i2")
    forms = (np.ndarray.tobytes, lambda x: x, lambda x: x / 32768, lambda x: x[:, None], lambda x: x.view(np.uint8))
    chunks = [forms[(seed + number) % len(forms)](part) for number, part in enumerate(cut(samples, seed, 900))]
    assert run(engine.stream(), chunks) == run(engine.stream(), [samples.tobytes()])


def test_threads_share_an_engine(engine, voices):
    calls = [encode(voices[label][start:]) for label in voices for start in range(0, 8000, 500)]

    def hear(data):
        return run(engine.stream(min_confidence=1), cut(data, 0, 320))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(hear, calls)) == list(map(hear, calls))


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_a_stream_hears_what_analyze_hears(engine, voices, rate):
    samples = soxr.resample(np.tile(voices["female"], 4), 8000, rate)
    live = run(engine.stream(rate, min_confidence=1, max_speech_s=None), cut(samples, 0, 999))
    whole = engine.analyze(samples, sample_rate=rate)
    assert (live.time_s, live.kept_share) == (whole.time_s, whole.kept_share)
    assert live.scores == pytest.approx(whole.scores, abs=0.01)  # Each leaves out a few faint rows, in its own way.


@pytest.mark.parametrize("label", ["female", "male"])
def test_level_does_not_matter(engine, voices, label):
    unit = voices[label] / voices[label].std()
    calls = [unit * 10 ** (dbfs / 20) for dbfs in (-45, -35, -25, -15, -5)]
    decisions = [run(engine.stream(), [call]) for call in calls]
    assert {decision.label for decision in decisions} == {label}
    # A faint start shifts which frames are kept, and a stream stops at the first few that are enough.
    assert np.ptp([engine.analyze(call, sample_rate=8000).confidence for call in calls]) < 0.02
    # At most one check apart, where the least confidence is well cleared.
    assert np.ptp([run(engine.stream(min_level_db=None, min_confidence=0.7), [call]).time_s for call in calls]) < 0.15


def test_what_is_never_surely_speech_gets_no_label(voices):
    engine, samples = rtmeta.Engine(), voices["male"][:8000]
    peak = float(engine.runner(8000).process(samples).speech.max())
    for least, expected in (peak - 1e-4, "male"), (peak + 1e-4, "unknown"):
        engine.head = replace(engine.head, stopping=replace(engine.head.stopping, min_peak_speech=least))
        for decision in run(engine.stream(), [samples]), engine.analyze(samples, sample_rate=8000):
            assert (decision.label, decision.reason == "no_speech") == (expected, expected == "unknown")


def test_no_evidence_is_an_even_lean(engine):
    decision = engine.stream().finish()
    assert (decision.label, decision.reason, decision.time_s) == ("unknown", "no_speech", 0)
    assert decision.scores == {"female": 0.5, "male": 0.5}


def test_silence_times_out_in_audio_time(engine):
    assert engine.stream(no_speech_timeout_s=1.5).push(bytes(99_000)).time_s == 1.5
    decision = engine.stream().push(bytes(16000 * 40))
    assert (decision.label, decision.reason, decision.time_s) == ("unknown", "no_speech", 30)
    assert engine.stream(no_speech_timeout_s=None).push(bytes(16000 * 100)) is None


def test_the_deadline_counts_speech_and_keeps_the_lean(engine, voices):
    decision = engine.stream(min_confidence=1, max_speech_s=1).push(np.pad(voices["male"], (40000, 0)))
    assert (decision.label, decision.reason) == ("unknown", "deadline")
    assert 1 <= decision.speech_s < 1.3
    assert decision.scores["male"] > 0.5


def test_a_caller_who_falls_silent_undecided_is_not_waited_on_for_ever(engine, voices):
    stream = engine.stream(min_confidence=1, no_speech_timeout_s=2)
    decision = stream.push(np.pad(voices["male"][:12000], (0, 80000)))
    assert (decision.label, decision.reason) == ("unknown", "deadline")
    assert 2 < decision.time_s < 3.6


@pytest.mark.parametrize("bytes_before_reset", [101, 30_001])
def test_reset_listens_afresh_even_inside_a_sample(engine, voices, bytes_before_reset):
    stream, prompt, caller = engine.stream(), encode(voices["female"]), encode(voices["male"])
    stream.push(prompt[: bytes_before_reset - 50])
    stream.push(prompt[bytes_before_reset - 50 : bytes_before_reset])
    stream.reset()
    rest = prompt[bytes_before_reset : bytes_before_reset + 1] + caller
    assert run(stream, [rest]) == run(engine.stream(), [prompt[bytes_before_reset - 1 : bytes_before_reset] + rest])
    assert stream.finish().label == "male"


def test_memory_does_not_grow_with_the_call(engine, voices):
    stream = engine.stream(16000, min_confidence=1, max_speech_s=None, no_speech_timeout_s=None)
    data = encode(voices["male"], rate=16000)
    stream.push(data)
    tracemalloc.start()
    for _ in range(100):
        stream.push(data)
    grown_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert stream.current.time_s > 200
    assert grown_bytes < 50_000


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sample_rate": 4000}, "4000 Hz"),
        ({"sample_rate": 8000.5}, "whole number"),
        ({"sample_rate": "8000"}, "whole number"),
        ({"encoding": "opus"}, "opus"),
        ({"min_confidence": 90}, "min_confidence"),
        ({"min_confidence": float("nan")}, "min_confidence"),
        ({"max_speech_s": 0}, "max_speech_s"),
        ({"no_speech_timeout_s": -1}, "no_speech_timeout_s"),
    ],
)
def test_bad_options_name_their_cause(engine, options, cause):
    with pytest.raises(rtmeta.Error, match=cause):
        engine.stream(**options)


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [
        ("text", "str"),
        (np.zeros((800, 2), np.int16), "one channel"),
        (np.zeros(800, complex), "complex"),
        (np.full(8000, np.nan), "NaN"),
        (np.full(8000, np.inf), "infinite"),
    ],
)
def test_a_bad_chunk_names_its_cause_and_the_stream_lives_on(engine, voices, chunk, cause):
    stream = engine.stream()
    with pytest.raises(rtmeta.Error, match=cause):
        stream.push(chunk)
    assert run(stream, [voices["female"]]).label == "female"


@pytest.mark.parametrize("seed", range(30))
def test_line_signals_get_no_label_and_do_not_mislead(voices, seed):
    engine, signal = rtmeta.Engine(), line_signal(np.random.default_rng(seed), 24000) * np.float32(0.2)
    assert run(engine.stream(), [signal]).label == "unknown"
    assert run(engine.stream(), [signal, voices["male"] * np.float32(0.1)]).label == "male"


def test_ringback_is_not_taken_for_a_voice(engine):
    time_s = np.arange(48000) / 8000
    ringback = (np.sin(2 * np.pi * 440 * time_s) + np.sin(2 * np.pi * 480 * time_s)) * (time_s % 3 < 2) * 0.02
    hiss = np.random.default_rng(0).normal(0, 5e-4, len(time_s))
    assert run(engine.stream(), [ringback + hiss]).reason == "no_speech"


def test_mulaw_declared_as_pcm_is_unknown(voices):
    for samples in voices.values():
        assert run(rtmeta.Engine().stream(), [encode(samples, "mulaw")]).label == "unknown"


def test_a_voice_that_goes_on_needs_more_confidence_than_one_that_has_ended(voices):
    def decision(early_odds, samples, **options):
        engine = rtmeta.Engine()
        engine.head = replace(engine.head, stopping=replace(engine.head.stopping, early_odds=early_odds))
        return engine.stream(min_confidence=0.8, **options).push(samples)

    voice, prompt = voices["male"], decision(1, voices["male"])
    patient = decision(1e5, voice)
    assert patient.label == "male" and patient.speech_s > prompt.speech_s + 0.2
    assert decision(1e5, voice, max_speech_s=0.5).label == "male"
    assert decision(1e5, np.pad(voice[: round(prompt.time_s * 8000)], (0, 4800))).label == "male"
