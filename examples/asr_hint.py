"""A front end for a speech recogniser: cut utterances where speech starts and ends, and pass the hint with each.

    pip install pocketsphinx
    python examples/asr_hint.py examples/clips/female.wav

The hint slows a woman's speech a little and speeds a man's up, which moves their formants towards the recogniser's
average voice (vocal tract length normalisation). docs/voice-agents.md has the word error with and without each.
"""

import sys
from collections.abc import Iterator

import numpy as np
import soxr
from pocketsphinx import Decoder

import rtmeta
from rtmeta.audio.files import read_audio

MODEL_RATE_HZ, PACKET_S, MARGIN_S = 16000, 0.02, 0.3
SPEEDS = {"female": 0.92, "male": 1.04}


def utterances(samples: np.ndarray, rate_hz: int) -> Iterator[tuple[float, np.ndarray, str]]:
    """The start, the audio and the hint of each, as soon as it has ended."""
    monitor, step, start_s = rtmeta.Engine().monitor(rate_hz, min_silence_s=0.5), round(rate_hz * PACKET_S), 0.0
    for at in range(0, len(samples) + step, step):
        for event in monitor.push(samples[at : at + step]) if at < len(samples) else monitor.finish():
            if event.type == "speech_start":
                start_s = max(0.0, event.time_s - MARGIN_S)
            elif event.type == "speech_end":
                audio = samples[round(start_s * rate_hz) : round((event.time_s + MARGIN_S) * rate_hz)]
                yield start_s, audio, monitor.current.label


def recognise(recogniser: Decoder, audio: np.ndarray, rate_hz: int, hint: str) -> str:
    pcm = (32767 * soxr.resample(audio, rate_hz * SPEEDS.get(hint, 1), MODEL_RATE_HZ).clip(-1, 1)).astype(np.int16)
    recogniser.start_utt()
    recogniser.process_raw(pcm.tobytes(), full_utt=True)
    recogniser.end_utt()
    return hypothesis.hypstr if (hypothesis := recogniser.hyp()) else ""


def main(path: str) -> None:
    samples, rate_hz = read_audio(path)
    recogniser = Decoder(samprate=MODEL_RATE_HZ, loglevel="ERROR")
    for start_s, audio, hint in utterances(samples[:, 0], rate_hz):
        print(f"{start_s:.2f} s, {hint}: {recognise(recogniser, audio, rate_hz, hint)}")


if __name__ == "__main__":
    main(sys.argv[1])
