"""The load tool's followed calls: AudioSocket in real time, each with a reader of its server-sent events."""

import itertools
import json
import re
import select
import socket
import time
from collections import deque
from dataclasses import dataclass, field
from uuid import UUID

from rtmeta import Engine, Event
from tools.telephony import harness
from tools.telephony.harness import Server

TICK_S, TICKS_PER_PACKET = 0.001, 20
SCRIPTS = 20
PATIENCE_S = 20


@dataclass
class Script:
    """A call's packets, ready to send, each with the events that the library gives for it."""

    frames: list[bytes]
    events: list[list[Event]]


def write_scripts(paths: list[str], engine: Engine, seconds: float) -> list[Script]:
    """A voice says its clip again and again, and is silent for as long between: half of a conversation."""
    scripts = []
    for path in paths[:SCRIPTS]:
        clip, monitor = harness.packets(path), engine.monitor()
        audio = list(itertools.islice(itertools.cycle(clip + [bytes(320)] * len(clip)), round(50 * seconds) + 1))
        frames = [harness.audiosocket_frame(0x10, packet) for packet in audio]
        scripts.append(Script(frames, [monitor.push(packet) for packet in audio]))
    return scripts


@dataclass
class Line:
    script: Script
    starts_at_tick: int
    call_id: str
    audio: socket.socket | None = None
    sent: int = 0
    unread: bytes = b""
    due: deque[tuple[Event, float]] = field(default_factory=deque)


class Follower:
    def __init__(self, server: Server, scripts: list[Script]) -> None:
        self._server, self._scripts, self._poller = server, scripts, select.epoll()
        self._readers: dict[int, tuple[socket.socket, Line]] = {}
        self.lags_s: list[float] = []
        self.equal = self.packets_sent = 0

    def run(self, calls: int, ramp_s: float, measured_s: float) -> tuple[float, float]:
        """The server's share of a core, and the packets sent per second."""
        ramp_ticks, scripts = round(ramp_s / TICK_S), itertools.cycle(self._scripts)
        lines = [Line(next(scripts), n * ramp_ticks // calls, str(UUID(int=n + 1))) for n in range(calls)]
        for line in lines:
            self._server.request(f"/calls/{line.call_id}?follow=1", method="PUT")
        phases = [lines[phase::TICKS_PER_PACKET] for phase in range(TICKS_PER_PACKET)]
        began_at = measured_from = time.monotonic()
        cpu_before_s = 0.0
        for tick in range(ramp_ticks + round(measured_s / TICK_S)):
            if tick == ramp_ticks:
                measured_from, cpu_before_s, self.packets_sent = time.monotonic(), self._server.cpu_s(), 0
            time.sleep(max(0, began_at + tick * TICK_S - time.monotonic()))
            self._read(0)
            for line in phases[tick % TICKS_PER_PACKET]:
                if tick >= line.starts_at_tick:
                    self._talk(line)
        give_up_at = time.monotonic() + PATIENCE_S
        while any(line.due for line in lines) and time.monotonic() < give_up_at:
            self._read(0.1)
        cpu_s, took_s = self._server.cpu_s() - cpu_before_s, time.monotonic() - measured_from
        self.lags_s += [time.monotonic() - sent_at for line in lines for _, sent_at in line.due]  # The lost count.
        for reader, line in self._readers.values():
            assert line.audio is not None
            line.audio.close()
            reader.close()
        return cpu_s / took_s, self.packets_sent / took_s

    def _talk(self, line: Line) -> None:
        if line.audio is None:
            line.audio = socket.create_connection(self._server.address("audiosocket"))
            line.audio.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            line.audio.sendall(harness.audiosocket_call(line.call_id, [])[0])
            reader = socket.create_connection(self._server.address("http"))
            reader.sendall(f"GET /events/{line.call_id}?wait=60 HTTP/1.0\r\nHost: {harness.LOOPBACK}\r\n\r\n".encode())
            self._readers[reader.fileno()] = reader, line
            self._poller.register(reader, select.EPOLLIN)
        line.audio.sendall(line.script.frames[line.sent])
        line.due += [(event, time.monotonic()) for event in line.script.events[line.sent]]
        line.sent += 1
        self.packets_sent += 1

    def _read(self, timeout_s: float) -> None:
        for descriptor, _ in self._poller.poll(timeout_s):
            reader, line = self._readers[descriptor]
            if not (received := reader.recv(1 << 16)):
                raise RuntimeError(f"a call's events ended before the call: {self._server.result(line.call_id)}")
            whole, _, line.unread = (line.unread + received).rpartition(b"\n\n")
            for message in map(json.loads, re.findall(rb"^data: (.*)", whole, re.MULTILINE)):
                if "value" in message and line.due:
                    event, sent_at = line.due.popleft()
                    self.lags_s.append(time.monotonic() - sent_at)
                    told = message["type"], message["time_s"], message["value"]
                    self.equal += told == (event.type, event.time_s, event.value)
