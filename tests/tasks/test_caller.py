import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmeta
from tests.scenes import PATHS, at_level, echo_of, in_room, placed, quiet_line

OTHER = {"female": "male", "male": "female"}


@pytest.fixture(scope="module", params=["gender", "lin2003"])
def engine(request):
    return rtmeta.Engine(request.param)


def pcm(samples, rate=8000):
    return np.int16(32767 * soxr.resample(samples, 8000, rate).clip(-1, 1)).tobytes()


def answer(stream, heard, prompt=b"", packet=320, playing_s=0):
    data = pcm(heard + quiet_line())
    for start in range(0, len(data), packet):
        stream.prompt_playing = start < playing_s * 16000
        if prompt:
            stream.push_prompt(prompt[start : start + packet])
        stream.push(data[start : start + packet])
    return stream.finish()


def said(voices, label, level_db, start_s=0):
    return placed(at_level(voices[label][:32000], level_db), start_s)


@pytest.mark.parametrize("label", OTHER)
def test_a_faint_voice_gets_no_label_unless_the_floor_is_moved(engine, voices, label):
    faint = at_level(voices[label], -54)
    for min_level_db, expected in [({}, "unknown"), ({"min_level_db": -75}, label), ({"min_level_db": None}, label)]:
        stream = engine.stream(**min_level_db)
        stream.push(faint)
        assert stream.current == stream.finish()
        assert (stream.finish().label, stream.finish().reason == "faint") == (expected, expected == "unknown")


@pytest.mark.parametrize("label", OTHER)
def test_a_distant_voice_gets_no_label_at_about_a_level_where_a_near_one_does(engine, voices, label):
    distant = answer(engine.stream(), placed(at_level(in_room(voices[label], -10), -40), 0))
    assert (distant.label, distant.reason) == ("unknown", "faint")
    assert answer(engine.stream(), said(voices, label, -38)).label == label


@pytest.mark.parametrize("label", OTHER)
@pytest.mark.parametrize("direct_db", [-8, 40])
def test_the_caller_is_heard_over_a_television(engine, voices, label, direct_db):
    television = at_level(in_room(np.tile(voices[OTHER[label]], 2), direct_db), -42 if direct_db < 0 else -56)
    decision = answer(engine.stream(), placed(television, 0) + said(voices, label, -22, 3))
    assert decision.label == label
    assert 3 < decision.time_s < 5


@pytest.mark.parametrize("label", OTHER)
def test_a_nearer_voice_replaces_the_evidence(engine, voices, label):
    stream = engine.stream(min_confidence=1, max_speech_s=None, min_level_db=-80)
    decision = answer(
        stream, said(voices, OTHER[label], -44) + said(voices, label, -16, 4) * (np.arange(64000) < 48000)
    )
    assert decision.scores[label] > 0.8
    assert decision.speech_s < 2.2


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("delay_s", "level_db"), [(0.02, -20), (0.49, -30)])
def test_the_prompts_echo_gets_no_label(engine, voices, path, delay_s, level_db):
    prompt = said(voices, "female", -20)
    decision = answer(engine.stream(), echo_of(prompt, delay_s, level_db, path), pcm(prompt))
    assert (decision.label, decision.reason) == ("unknown", "no_speech")


@pytest.mark.parametrize("label", OTHER)
def test_a_caller_who_barges_in_is_heard(engine, voices, label):
    prompt = said(voices, OTHER[label], -20)
    decision = answer(engine.stream(), echo_of(prompt, 0.2, -34) + said(voices, label, -22, 1), pcm(prompt))
    assert decision.label == label
    assert 1 < decision.time_s < 3.5


@given(packet=st.sampled_from([33, 320, 4001, 200_000]), is_ahead=st.booleans(), rate=st.sampled_from([8000, 24000]))
@settings(max_examples=12)
def test_how_the_prompt_is_cut_changes_nothing(engine, voices, packet, is_ahead, rate):
    prompt = said(voices, "female", -20)
    heard, played = pcm(echo_of(prompt, 0.2, -30) + said(voices, "male", -22, 1.5)), pcm(prompt, rate)
    whole, stream, scale = engine.stream(), engine.stream(), 1000 if is_ahead else rate // 8000
    whole.push_prompt(played, sample_rate=rate)
    for start in range(0, len(heard), packet):
        stream.push_prompt(played[start * scale : (start + packet) * scale], sample_rate=rate)
        stream.push(heard[start : start + packet])
    assert stream.finish() == whole.push(heard)
    assert stream.finish().label == "male"


@pytest.mark.parametrize("gap_s", [0.1, 0.2, 0.4, 2])
def test_a_prompt_may_have_gaps(engine, voices, gap_s):
    words, stream = at_level(voices["female"][:32000], -20), engine.stream()
    starts = {25: words[:12000], 100 + round(gap_s * 50): words[12000:]}
    heard = echo_of(sum(placed(part, packet / 50) for packet, part in starts.items()), 0.3, -26) + quiet_line()
    for packet in range(400):
        if packet in starts:
            stream.push_prompt(starts[packet])
        stream.push(heard[packet * 160 :][:160])
    assert stream.finish().reason == "no_speech"


def test_packets_of_the_prompt_may_be_late(engine, voices):
    prompt, stream, sent = said(voices, "female", -20), engine.stream(), 0
    heard, random = echo_of(prompt, 0.06, -26) + quiet_line(), np.random.default_rng(0)
    for end in range(160, len(heard), 160):
        if not sent or end - sent > 800 or random.random() < 0.3:
            stream.push_prompt(prompt[sent:end])
            sent = end
        stream.push(heard[end - 160 : end])
    assert stream.finish().reason == "no_speech"


def test_a_prompt_that_is_cut_short_does_not_hold_up_the_next(engine, voices):
    first, second, stream = at_level(voices["female"], -20), at_level(voices["male"], -20), engine.stream()
    heard = echo_of(placed(first[:8000], 0) + placed(second, 2), 0.1, -26) + quiet_line()
    stream.push_prompt(first)
    stream.push(heard[:8000])
    stream.clear_prompt()
    stream.push(heard[8000:16000])
    stream.push_prompt(second)
    stream.push(heard[16000:])
    assert stream.finish().reason == "no_speech"


@pytest.mark.parametrize("is_settled", [False, True])
def test_a_prompt_goes_on_through_a_reset(engine, voices, is_settled):
    prompt, stream = at_level(voices["female"], -20), engine.stream()
    assert bool(stream.push(said(voices, "male", -20) * is_settled)) == is_settled
    stream.push_prompt(prompt)
    heard = echo_of(placed(prompt, 0), 0.3, -26) + quiet_line()
    stream.push(heard[:9001])
    stream.reset()
    stream.push(heard[9001:])
    assert stream.finish().reason == "no_speech"


@pytest.mark.parametrize(
    ("echo_db", "onset_s", "by_s"),
    [(-26, None, None), (-26, 4.6, 7), (-44, 2.5, 4.6), (None, 3, 4.6)],
    ids=["echo only", "an answer after it", "barging in far over the echo", "barging in with no echo"],
)
def test_only_the_timing_of_a_prompt(engine, voices, echo_db, onset_s, by_s):
    heard = echo_of(said(voices, "female", -20), 0.4, echo_db) if echo_db else 0
    decision = answer(engine.stream(), heard + (said(voices, "male", -18, onset_s) if onset_s else 0), playing_s=4)
    assert decision.label == ("male" if onset_s else "unknown")
    assert not onset_s or onset_s < decision.time_s < by_s


@pytest.mark.parametrize("label", OTHER)
def test_one_word_is_decided_when_it_ends(engine, voices, label):
    voice, size = voices[label], round(8000 * max(0.3, 1.2 * engine.head.stopping.min_speech_s))
    start = np.convolve(np.abs(voice), np.ones(size), "valid").argmax()
    decision = answer(engine.stream(min_confidence=0.6), placed(at_level(voice[start:][:size], -22), 1))
    assert decision.label == label
    assert decision.time_s < 1 + size / 8000 + 0.6


@pytest.mark.parametrize(
    ("chunk", "options", "cause"),
    [
        ("text", {}, "str"),
        (np.zeros((80, 2)), {}, "one channel"),
        (np.full(80, np.nan), {}, "NaN"),
        (b"", {"sample_rate": 100}, "100 Hz"),
        (b"", {"encoding": "opus"}, "opus"),
        (bytes(10_000_000), {}, "600 s ahead"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_prompt_names_its_cause_and_the_stream_lives_on(voices, chunk, options, cause):
    stream = rtmeta.Engine().stream()
    with pytest.raises(rtmeta.Error, match=cause):
        stream.push_prompt(chunk, **options)
    assert answer(stream, said(voices, "male", -20)).label == "male"


@pytest.mark.parametrize("min_level_db", [6, float("nan"), "quiet"])
def test_a_bad_level_is_refused(min_level_db):
    with pytest.raises(rtmeta.OptionError, match="min_level_db"):
        rtmeta.Engine().stream(min_level_db=min_level_db)
