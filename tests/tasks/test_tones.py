import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtmeta.core.dtmf import KEYS
from rtmeta.data.lines import through_soundfile
from rtmeta.tasks.tones import ToneDetector
from tools.events.sounds import INDICATIONS, countries, indication, key_tone, silence, sine


def line(*parts, noise_db=-55, codec="ULAW"):
    samples = np.concatenate([silence(0.3), *parts, silence(0.3)])
    noise = np.random.default_rng(0).standard_normal(len(samples), np.float32) * np.float32(10 ** (noise_db / 20))
    return through_soundfile(codec, samples + noise)


def detect(samples, cuts=(), after_speech=False):
    detector = ToneDetector()
    events = [e for piece in np.split(samples, cuts) for e in detector.process(piece, after_speech=after_speech)]
    return events + detector.finish()


def names(samples, **options):
    return [event.value or event.type for event in detect(samples, **options)]


def every_key_twice(seconds=0.06, pause_s=0.06, **options):
    pauses = (silence(pause_s + index / 3200) for index in range(32))  # to meet the frames at every offset
    return line(*(part for key in KEYS for _ in "12" for part in (key_tone(key, seconds, **options), next(pauses))))


@pytest.mark.parametrize(
    "options",
    [
        {"seconds": 0.04, "pause_s": 0.04},
        {"errors": (0.015, -0.015)},
        {"errors": (-0.015, 0.015)},
        {"twist_db": -8},
        {"twist_db": 4},
        {"level_db": -40},
        {"level_db": -10},
        {"seconds": 1},
    ],
    ids=str,
)
def test_keys_that_q24_accepts(options):
    assert names(every_key_twice(**options)) == [key for key in KEYS for _ in "12"]


@pytest.mark.parametrize(
    "options",
    [{"seconds": 0.023}, {"level_db": -60}, *({"errors": e} for s in (0.035, -0.035) for e in ((s, 0), (0, s)))],
    ids=str,
)
def test_keys_that_q24_refuses(options):
    assert names(every_key_twice(**options)) == []


@pytest.mark.parametrize("break_s", [0.01, 0.02])
def test_a_break_or_a_lost_packet_does_not_double_a_key(break_s):
    for offset in range(0, 80, 10):
        tone = key_tone("7", 0.2)
        tone[800 + offset :][: round(break_s * 8000)] = 0
        (event,) = detect(line(tone))
        assert (event.value, event.time_s) == ("7", pytest.approx(0.3, abs=0.02))


@pytest.mark.parametrize("codec", ["ULAW", "GSM610"])
@pytest.mark.parametrize(
    ("tone_list", "kind"),
    [
        ("350+440", "dial"),
        ("425", "dial"),
        ("425/200,0/200,425/600,0/1000", "dial"),
        ("440+480/2000,0/4000", "ringback"),
        ("425/1000,0/4000", "ringback"),
        ("400+450/400,0/200,400+450/400,0/2000", "ringback"),
        ("400*25/400,0/200,400*25/400,0/2000", "ringback"),
        ("480+620/500,0/500", "busy"),
        ("400/375,0/375", "busy"),
        ("480+620/250,0/250", "congestion"),
        ("425/167,0/167", "congestion"),
        ("!914/274,!1371/274,!1777/380,0", "sit"),
        ("950/330,0/30,1400/330,0/30,1800/330,0/1000", "sit"),
        ("1100/500,0/3000", "fax"),
        ("!2100/3000,0", "fax"),
    ],
)
def test_a_tone_is_reported_once_with_its_start(tone_list, kind, codec):
    (event,) = detect(line(indication(tone_list, 9), noise_db=-40, codec=codec))
    assert (event.type, event.value, event.time_s) == ("tone", kind, pytest.approx(0.3, abs=0.03))


@pytest.mark.skipif(not INDICATIONS.exists(), reason="run .ci/install-peers for Asterisk")
def test_every_country_in_asterisks_table():
    """One country's busy is another's congestion."""
    for country, kind, tone_list in countries():
        if kind != "sit":
            accepted = [["busy"], ["congestion"]] if kind in ("busy", "congestion") else [[kind]]
            assert names(line(indication(tone_list, 4))) in accepted, country


def test_ringback_then_busy():
    assert names(line(indication("425/1000,0/4000", 7), indication("425/500,0/500", 3))) == ["ringback", "busy"]


@settings(max_examples=60)
@given(hz=st.floats(440, 2000), seconds=st.floats(0.15, 0.8), level_db=st.floats(-38, -8))
def test_a_beep_is_reported_as_it_ends(hz, seconds, level_db):
    samples = line(sine(hz, seconds, level_db))[: round((0.3 + seconds + 0.08) * 8000)]
    (event,) = ToneDetector().process(samples, after_speech=True)
    assert (event.type, event.time_s) == ("beep", pytest.approx(0.3 + seconds, abs=0.02))


@pytest.mark.parametrize("tone", [sine(425, 0.5), sine(440, 1), sine(1000, 3), np.sign(sine(850, 0.3)) / 10])
def test_beeps_like_a_busy_tone_or_long_or_square(tone):
    assert names(line(tone, silence(2))) == ["beep"]


def test_a_beep_that_cuts_a_greeting_short(voices):
    assert names(line(voices["female"][:12000], sine(1000, 0.4)), after_speech=True) == ["beep"]


def test_voices_notes_and_blips_are_no_events(voices):
    plucked = sine(660, 0.6) * np.exp(np.linspace(0, -3, 4800, dtype=np.float32))
    assert names(line(*voices.values(), plucked, silence(1.5), sine(1000, 0.08))) == []


@settings(max_examples=25)
@given(st.lists(st.integers(0, 60000), max_size=300))
def test_cuts_change_nothing(cuts):
    parts = key_tone("#", 0.05), silence(0.2), sine(425, 0.3), silence(1.21), key_tone("1", 0.05), silence(0.2)
    samples = line(*parts, indication("480+620/500,0/500", 3), sine(1000, 0.3))
    assert names(samples) == ["#", "beep", "1", "busy", "beep"]
    assert detect(samples, sorted(cuts)) == detect(samples)
