"""Telephones on loopback, in real time: they speak G.711 over RTP, press keys, and echo what they are played."""

import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np

from rtmeta.core.pcm import G711_TABLES
from tools.telephony.harness import LOOPBACK

RATE_HZ, PACKET = 8000, 160
MULAW_CODES = np.argsort(G711_TABLES["mulaw"]).astype(np.uint8)
MULAW_EDGES = np.convolve(G711_TABLES["mulaw"][MULAW_CODES], [0.5, 0.5], "valid")
NOISE = np.random.default_rng(0).normal(0, 3e-4, (50, PACKET))


@dataclass
class Phone:
    """Its clock starts with the first packet that it gets. Whoever connects it sets `press_key`."""

    speech: np.ndarray = field(default_factory=lambda: np.zeros(0))
    speaks_at_s: float = 0.7
    key_at_s: float | None = None
    echo_db: float = -25
    echo_delay_s: float = 0.14
    sends_silence: bool = True

    def __post_init__(self):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind((LOOPBACK, 0))
        self.socket.setblocking(False)
        self.port = self.socket.getsockname()[1]
        self._peer, self._began, self._ticks, self._sent = None, 0, 0, 0
        self._echo = np.zeros(0)

    def tick(self, now):
        """`now` counts packets. Ticks that a busy machine skips are lost, with their audio, as on a network."""
        delay = round(self.echo_delay_s * RATE_HZ)
        with suppress(OSError):
            while True:
                datagram, self._peer = self.socket.recvfrom(2000)
                if datagram[1] & 127 == 0:
                    played = G711_TABLES["mulaw"][np.frombuffer(datagram[12:], np.uint8)] * 10 ** (self.echo_db / 20)
                    self._echo = np.append(self._echo if len(self._echo) else np.zeros(delay), played)
        if self._peer:
            self._began = self._began or now
            skipped, self._ticks = max(0, now - self._began - self._ticks - 1), now - self._began
            self._echo = self._echo[PACKET * skipped :]
            self._speak()
            if self.key_at_s is not None and self._ticks >= 50 * self.key_at_s:
                self.key_at_s = None
                self.press_key()

    def _speak(self):
        at = PACKET * (self._ticks - round(50 * self.speaks_at_s))
        voice = self.speech[at : at + PACKET] if at >= 0 else []
        echo, self._echo = np.split(self._echo, [PACKET])
        if self.sends_silence or len(voice):
            samples = NOISE[self._ticks % len(NOISE)].copy()
            samples[: len(voice)] += voice
            samples[: len(echo)] += echo
            self._sent += 1
            header = struct.pack("!BBHII", 0x80, 0, self._sent, PACKET * self._ticks, 7)
            self.socket.sendto(header + MULAW_CODES[MULAW_EDGES.searchsorted(samples)].tobytes(), self._peer)


@contextmanager
def running_phones():
    """Yields a list. Each phone in it runs until it is taken out."""
    phones, stop = [], threading.Event()

    def run():
        now = int(50 * time.monotonic())
        while not stop.wait(max(0, now / 50 - time.monotonic())):
            for phone in list(phones):
                phone.tick(now)
            now = max(now + 1, int(50 * time.monotonic()) - 10)  # A phone sends no long bursts.

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield phones
    finally:
        stop.set()
        thread.join()
