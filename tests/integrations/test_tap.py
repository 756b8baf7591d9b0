import asyncio
import runpy

import numpy as np
import pytest
import soundfile
import soxr

import rtmeta
from rtmeta.integrations.tap import Tap
from tests.integrations.support import pcm
from tests.released.manual import agent_examples
from tests.scenes import at_level, echo_of, placed
from tests.telephony.support import clip, library_decision, voice
from tools.telephony.harness import ROOT


async def arriving(chunks):
    for chunk in chunks:
        yield chunk


def passed_through(tap, chunks, **audio_format):
    async def collect():
        return [pair async for pair in tap.pass_through(arriving(chunks), **audio_format)]

    return asyncio.run(collect())


def test_audio_passes_untouched_and_the_hint_comes_with_the_chunk_that_settles_it():
    chunks = voice("female", "mulaw")
    passed, hints = zip(*passed_through(Tap(), chunks, sample_rate=8000, encoding="mulaw"), strict=True)
    assert all(out is chunk for out, chunk in zip(passed, chunks, strict=True))
    assert vars(hints[-1]) == {**library_decision(chunks, "mulaw"), "label": "female"}
    assert hints.count(None) + 1 == round(50 * hints[-1].time_s)


def test_a_wait_that_times_out_leaves_the_tap_listening_through_any_silence():
    async def converse():
        tap = Tap()
        tap.hear(bytes(16000 * 40), 8000)
        early, waiting = await tap.wait(0.01), asyncio.create_task(tap.wait())
        await asyncio.sleep(0)
        tap.hear(b"".join(voice("male")), 8000)
        return early.label, (await waiting).label

    assert asyncio.run(converse()) == ("unknown", "male")


def test_reset_listens_to_the_next_voice():
    tap = Tap()
    assert tap.hear(b"".join(voice("male")), 8000).label == "male"
    assert tap.hear(b"".join(voice("female")), 8000) is None
    tap.reset()
    assert tap.hear(b"".join(voice("female", sample_rate=16000)), 16000).label == "female"


def test_of_two_channels_the_first_is_heard(voices):
    stereo = np.stack([np.frombuffer(pcm(at_level(voices[label][:32000], -20), 8000), np.int16) for label in voices], 1)
    assert Tap().hear(stereo.tobytes(), 8000, channels=2).label == next(iter(voices))


@pytest.mark.parametrize("stall_s", [0, 1])
def test_the_agents_echo_gets_no_label_even_if_the_microphone_starts_late(voices, clock, stall_s):
    tap, prompt = Tap(), placed(at_level(voices["female"][:32000], -20), 0)
    tap.prompt_playing = True
    tap.push_prompt(np.repeat(np.frombuffer(pcm(prompt[:32000], 24000), np.int16), 2).tobytes(), 24000, channels=2)
    clock.now_s += stall_s
    tap.hear(pcm(echo_of(prompt, 0.2, -26)[stall_s * 8000 : 32000], 16000), 16000)
    tap.prompt_playing = False
    assert tap.hear(pcm(echo_of(prompt, 0.2, -26)[32000:], 16000), 16000) is None
    assert tap.hear(pcm(at_level(voices["male"], -20), 16000), 16000).label == "male"


def test_a_bad_option_fails_before_any_call():
    with pytest.raises(rtmeta.OptionError, match="min_confidence"):
        Tap(min_confidence=7)


@pytest.mark.parametrize("example", agent_examples(0), ids=["today", "0.1.0"])
def test_the_documented_helper(example):
    names, fed, hints = {}, [], []
    exec(example, names)
    chunks = voice("male", sample_rate=16000)
    asyncio.run(names["transcribe"](arriving(chunks), fed.append, hints.append))
    assert (fed, hints) == (chunks, ["male"])


def test_the_recogniser_gets_each_utterance_with_its_hint():
    pytest.importorskip("pocketsphinx")
    example = runpy.run_path(ROOT / "examples/asr_hint.py")
    samples, rate_hz = soundfile.read(clip("male"), dtype="float32")
    twice = np.tile(np.pad(samples, (0, 2 * rate_hz)), 2)
    (first_s, audio, hint), *_, (last_s, _, _) = example["utterances"](soxr.resample(twice, rate_hz, 8000), 8000)
    assert (first_s < 1, last_s > 6, hint) == (True, True, "male")
    recogniser = example["Decoder"](samprate=16000, loglevel="ERROR")
    assert example["recognise"](recogniser, audio, 8000, hint)
    assert "good morning" in example["recognise"](recogniser, samples[: 2 * rate_hz], rate_hz, hint)


def test_word_errors_are_the_fewest_edits():
    pytest.importorskip("pocketsphinx")
    from tools.word_error import count_errors, words_of

    truth = words_of("It's eleven o'clock, they say.")
    heard = ("it's eleven o'clock they say", "", "oh it's seven o'clock say", "say they o'clock eleven it's")
    assert [count_errors(truth, words_of(text)) for text in heard] == [0, 5, 3, 4]
