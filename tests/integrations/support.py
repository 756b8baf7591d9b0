"""A telephone that sends the bot's own speech back, on a clock that waits for the pipeline."""

import numpy as np
import soxr

from tests.scenes import at_level, placed, quiet_line

PACKET_S = 0.02


def pcm(samples, rate_hz):
    """From 8 kHz floats."""
    return np.int16(32767 * soxr.resample(samples, 8000, rate_hz).clip(-1, 1)).tobytes()


class EchoingPhone:
    """`caller` speaks from `onset_s` on, over an echo 10 dB down and 0.2 s late."""

    def __init__(self, caller=None, onset_s=0.0, rate_hz=16000):
        line = quiet_line() if caller is None else quiet_line() + placed(at_level(caller, -20), onset_s)
        self._line = np.frombuffer(pcm(line, rate_hz), np.int16).astype(float)
        self._rate_hz, self._sent, self._played = rate_hz, 0, 0

    @property
    def has_ended(self):
        return self._sent >= len(self._line)

    @property
    def is_playing(self):
        return self._played > self._sent

    def play(self, data):
        samples, start = np.frombuffer(data, np.int16), max(self._played, self._sent)
        echo = self._line[start + self._rate_hz // 5 :][: len(samples)]
        echo += 0.3 * samples[: len(echo)]
        self._played = start + len(samples)

    def next_packet(self):
        start, self._sent = self._sent, self._sent + round(self._rate_hz * PACKET_S)
        return np.int16(self._line[start : self._sent]).tobytes()
