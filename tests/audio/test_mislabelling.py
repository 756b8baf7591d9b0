import io

import numpy as np
import pytest
import soundfile

import rtmeta
from rtmeta.audio.files import read_audio

SHAPES = {
    "int16": lambda codes: codes,
    "floats": lambda codes: codes / 32768,
    "floats scaled as int16": np.float32,
    "two channels": lambda codes: np.stack([codes, codes[::-1]]),
}


def pcm(samples):
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2")


def g711_read_as_pcm(samples, subtype):
    soundfile.write(file := io.BytesIO(), samples[: len(samples) // 2 * 2], 8000, subtype, format="RAW")
    return np.frombuffer(file.getvalue(), "<i2")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("fault", "cause"), [("ULAW", "mulaw or alaw"), ("ALAW", "mulaw or alaw"), (None, "swapped")])
def test_a_mislabelled_array_is_refused(voices, fault, cause, shape):
    codes = g711_read_as_pcm(voices["male"], fault) if fault else pcm(voices["male"] / 4).byteswap()
    engine = rtmeta.Engine()
    for method in (engine.analyze, engine.analyze_channels, engine.segment, engine.trace):
        with pytest.raises(rtmeta.AudioError, match=cause):
            method(SHAPES[shape](codes), sample_rate=8000)


@pytest.mark.parametrize("format", ["WAV", "AIFF", "RAW"])
@pytest.mark.parametrize("fault", ["ULAW", "ALAW", None])
def test_a_mislabelled_file_is_refused(voices, format, fault):
    codes = g711_read_as_pcm(voices["male"], fault) if fault else pcm(voices["male"] / 4).byteswap()
    soundfile.write(file := io.BytesIO(), codes, 8000, "PCM_16", format=format)
    with pytest.raises(rtmeta.AudioError, match="mulaw or alaw" if fault else "swapped"):
        read_audio(file, sample_rate=8000, encoding="s16le")


def test_a_few_words_on_an_idle_line_give_it_away(voices):
    call = np.concatenate([voices["female"][:12000], np.zeros(120_000)])
    with pytest.raises(rtmeta.AudioError, match="mulaw or alaw"):
        read_audio(g711_read_as_pcm(call, "ULAW"), sample_rate=8000)


def harsh_sounds(voice):
    random, time = np.random.default_rng(0), np.arange(len(voice))
    noise, dither = random.uniform(-1, 1, len(voice)), random.triangular(-1, 0, 1, len(voice)) / 32768
    yield (voice * 32768 * 5).astype(np.int32).astype(np.int16)  # Overflowed.
    for level in np.linspace(0.3, 1, 100):
        yield pcm(np.clip(voice * 30, -1, 1) * level)
    for sound in (noise, np.clip(voice * 8, -1, 1)):
        for gain in (1, 0.999, 0.997, 0.99):
            yield pcm(np.rint(sound * 127) / 128 * gain + dither)  # Once 8-bit.
    for step in 257 / np.arange(1, 9):
        yield pcm(np.rint(noise * 32768 / step) * step / 32768)  # Faint, and then amplified.
    for gain in (0.001, 0.01, 0.1):
        yield pcm(np.sign(np.sin(time)) / 2 + voice * gain)
    for hz in range(1000, 4000, 47):
        yield pcm(np.sin(2 * np.pi * hz * time / 8000))


def test_harsh_but_true_pcm_is_not_refused(voices):
    for sound in harsh_sounds(voices["male"]):
        assert len(read_audio(sound, sample_rate=8000)[0]) == len(sound)
