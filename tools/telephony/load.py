"""Hold many undecided calls on one server core, with speech paced in real time. Linux only, and loopback only.

    python -m tools.telephony.load SPEECH_FOLDER

Each line starts a new call when its last one is handed back. `early` calls end as they do by default; `doubtful` ones
ask for a confidence that is never reached, and so run until the speech deadline. The same packets then go to a server
that only reads them. `followed` AudioSocket calls last the whole run, and their lag is that of their events. Exits
with 1 if a target is missed.
"""

import argparse
import itertools
import os
import random
import resource
import select
import socket
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID

import numpy as np

from rtmeta import Decision, Engine
from rtmeta.audio.files import find_audio
from tools.telephony import followed, harness
from tools.telephony.followed import TICK_S, TICKS_PER_PACKET
from tools.telephony.harness import Server

CALLS = {"audiosocket": 1000, "twilio": 400}
MIN_CONFIDENCE = {"early": None, "doubtful": 1.0}
KINDS = [*MIN_CONFIDENCE, "followed"]
MAX_P99_MS, MAX_CPU_RATIO = 50, 2
FOLLOWED_CALLS = 500
VOICES, RESULTS_CHECKED = 100, 1000
MAX_PACKETS = 400


@dataclass
class Script:
    """One voice's packets, ready to send, and what the library makes of them."""

    frames: list[bytes]
    settling_packets: int
    decision: Decision


def write_scripts(
    paths: list[str], protocol: str, engine: Engine, min_confidence: float | None, prompt: Sequence[bytes] = ()
) -> list[Script]:
    """Twilio sends the `prompt`, in µ-law packets, as its outbound track: the caller talks over it."""
    encoding, scripts = "mulaw" if protocol == "twilio" else "s16le", []
    for path in paths:
        audio = list(itertools.islice(itertools.cycle(harness.packets(path, encoding)), MAX_PACKETS))
        stream = engine.stream(8000, encoding, min_confidence=min_confidence)
        for count, packet in enumerate(audio, 1):
            if count <= len(prompt):
                stream.push_prompt(prompt[count - 1])
            if stream.push(packet):
                scripts.append(Script(_frames(protocol, audio, prompt), count, stream.finish()))
                break
    return scripts


def _frames(protocol: str, audio: Sequence[bytes], prompt: Sequence[bytes]) -> list[bytes]:
    if protocol != "twilio":
        return [harness.audiosocket_frame(0x10, packet) for packet in audio]
    heard = map(harness.websocket_frame, harness.twilio_call("", audio)[2:])
    played = (harness.websocket_frame(harness.media(packet, n, "outbound")) for n, packet in enumerate(prompt, 1))
    return [first + second for first, second in itertools.zip_longest(played, heard, fillvalue=b"")]


@dataclass(slots=True)
class Line:
    starts_at_tick: int
    socket: socket.socket | None = None
    script: Script = field(init=False)
    call_id: str = ""
    is_talking: bool = False
    sent: int = 0
    settled_at: float = 0.0


class Caller:
    """All the lines, spread evenly over each 20 ms, on plain sockets so that the caller is not the bottleneck."""

    def __init__(self, server: Server, protocol: str, scripts: list[Script], *, is_answered: bool) -> None:
        self._server, self._is_twilio, self._is_answered = server, protocol == "twilio", is_answered
        self._scripts, self._ids = itertools.cycle(scripts), itertools.count(1)
        self._poller = select.epoll()
        self._lines: dict[int, Line] = {}
        self.packets_used = 0
        self.lags_s: list[float] = []
        self.finished: list[tuple[str, Decision]] = []

    def run(self, calls: int, ramp_s: float, measured_s: float) -> tuple[float, float]:
        """The server's share of a core, and the packets a second that its answers needed."""
        ramp_ticks = round(ramp_s / TICK_S)
        lines = [Line(number * ramp_ticks // calls) for number in range(calls)]
        phases = [lines[phase::TICKS_PER_PACKET] for phase in range(TICKS_PER_PACKET)]
        began_at = measured_from = time.monotonic()
        cpu_before_s = 0.0
        for tick in range(ramp_ticks + round(measured_s / TICK_S)):
            if tick == ramp_ticks:
                measured_from, cpu_before_s, self.packets_used = time.monotonic(), self._server.cpu_s(), 0
                self.lags_s.clear()
            time.sleep(max(0, began_at + tick * TICK_S - time.monotonic()))
            for descriptor, _ in self._poller.poll(0):
                self._read(self._lines[descriptor])
            for line in phases[tick % TICKS_PER_PACKET]:
                if line.is_talking:
                    self._talk(line)
                elif line.socket is None and tick >= line.starts_at_tick:
                    self._dial(line)
        now, cpu_s = time.monotonic(), self._server.cpu_s() - cpu_before_s
        self.lags_s += [now - line.settled_at for line in lines if line.settled_at]  # so that a hung call counts
        for line in list(self._lines.values()):
            self._hang_up(line)
        return cpu_s / (now - measured_from), self.packets_used / (now - measured_from)

    def _dial(self, line: Line) -> None:
        line.script, line.call_id, line.sent = next(self._scripts), str(UUID(int=next(self._ids))), 0
        line.socket = socket.socket()
        line.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line.socket.connect(self._server.address("http" if self._is_twilio else "audiosocket"))
        self._lines[line.socket.fileno()] = line
        self._poller.register(line.socket, select.EPOLLIN)
        if self._is_twilio:
            line.socket.sendall(harness.upgrade_request("/twilio"))
        else:
            line.socket.sendall(harness.audiosocket_call(line.call_id, [])[0])
            line.is_talking = True

    def _talk(self, line: Line) -> None:
        assert line.socket is not None
        if line.sent < MAX_PACKETS:
            line.socket.sendall(line.script.frames[line.sent])
            line.sent += 1
        if line.sent == line.script.settling_packets and not line.settled_at:
            line.settled_at = time.monotonic()
            if not self._is_answered:
                self._hang_up(line)

    def _read(self, line: Line) -> None:
        assert line.socket is not None
        reply = line.socket.recv(4096)
        if not line.is_talking and reply.startswith(b"HTTP/1.1 101"):
            line.socket.sendall(b"".join(map(harness.websocket_frame, harness.twilio_call(line.call_id, []))))
            line.is_talking = True
            return
        if not line.settled_at:
            raise RuntimeError(f"a call was handed back before it had settled: {self._server.result(line.call_id)}")
        self.lags_s.append(time.monotonic() - line.settled_at)
        self.packets_used += line.script.settling_packets
        self.finished.append((line.call_id, line.script.decision))
        self._hang_up(line)

    def _hang_up(self, line: Line) -> None:
        assert line.socket is not None
        if self._is_twilio and line.is_talking:
            line.socket.sendall(harness.websocket_frame("", opcode=8))
        del self._lines[line.socket.fileno()]
        line.socket.close()
        line.socket, line.is_talking, line.settled_at = None, False, 0.0


def measure(protocol: str, kind: str, paths: list[str], options: argparse.Namespace, server_core: int) -> bool:
    calls, confidence = options.calls or CALLS[protocol], MIN_CONFIDENCE[kind]
    scripts = write_scripts(paths, protocol, Engine(options.model), confidence)
    settings = ["--audiosocket-port=0", f"--model={options.model}", "--max-results=1000000", f"--max-calls={2 * calls}"]
    settings += ["--deadline-s=600", *([f"--min-confidence={confidence}"] if confidence else [])]
    with Server(*settings) as server:
        os.sched_setaffinity(server.process.pid, {server_core})
        caller = Caller(server, protocol, scripts, is_answered=True)
        core_share, packets_per_s = caller.run(calls, options.ramp_s, options.seconds)
        checked = random.Random(0).sample(caller.finished, min(RESULTS_CHECKED, len(caller.finished)))
        equal = sum(vars(decision).items() <= server.result(call_id).items() for call_id, decision in checked)
    with Server(program=["tools.telephony.reader"]) as reader:
        os.sched_setaffinity(reader.process.pid, {server_core})
        reader_share, _ = Caller(reader, protocol, scripts, is_answered=False).run(
            calls, options.ramp_s, options.seconds
        )
    median_ms, p99_ms = 1000 * np.percentile(caller.lags_s, [50, 99])
    ratio = core_share / reader_share
    print(
        f"| {protocol} | {calls} {kind} | {packets_per_s:.0f} | {len(caller.lags_s)} | {median_ms:.1f} | {p99_ms:.1f} "
        f"| {core_share:.0%} | {reader_share:.0%} | {ratio:.2f} | {equal} of {len(checked)} |",
        flush=True,
    )
    return bool(p99_ms <= MAX_P99_MS and ratio <= MAX_CPU_RATIO and equal == len(checked))


def measure_followed(paths: list[str], options: argparse.Namespace, server_core: int) -> bool:
    calls = options.calls or FOLLOWED_CALLS
    scripts = followed.write_scripts(paths, Engine(options.model), options.ramp_s + options.seconds)
    with Server("--audiosocket-port=0", f"--model={options.model}", f"--max-calls={calls}") as server:
        os.sched_setaffinity(server.process.pid, {server_core})
        follower = followed.Follower(server, scripts)
        core_share, packets_per_s = follower.run(calls, options.ramp_s, options.seconds)
    median_ms, p99_ms = 1000 * np.percentile(follower.lags_s, [50, 99])
    events = len(follower.lags_s)
    print(
        f"| audiosocket | {calls} followed | {packets_per_s:.0f} | {events} | {median_ms:.1f} | {p99_ms:.1f} "
        f"| {core_share:.0%} | | | {follower.equal} of {events} |",
        flush=True,
    )
    return bool(p99_ms <= MAX_P99_MS and follower.equal == events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech", nargs="+", help="recordings of speech, or folders of them")
    parser.add_argument("--model", default="gender")
    parser.add_argument("--protocol", choices=CALLS, action="append")
    parser.add_argument("--kind", choices=KINDS, action="append")
    parser.add_argument(
        "--calls", type=int, help="at a time; by default 1,000 for AudioSocket, 400 for Twilio, 500 followed"
    )
    parser.add_argument("--ramp-s", type=float, default=4, help="to bring the lines up")
    parser.add_argument("--seconds", type=float, default=10, help="to measure each server for")
    options = parser.parse_args()
    paths = list(find_audio(options.speech))
    paths = random.Random(0).sample(paths, min(VOICES, len(paths)))
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[0]})
    print("| Protocol | Calls | Packets/s | Answers | Median ms | p99 ms | Core | Reader's | Ratio | As library |")
    print("|---" * 10 + "|")
    protocols, kinds = options.protocol or CALLS, options.kind or KINDS
    trials = itertools.product(protocols, [kind for kind in kinds if kind in MIN_CONFIDENCE])
    missed = sum(not measure(protocol, kind, paths, options, cores[-1]) for protocol, kind in trials)
    if "followed" in kinds and "audiosocket" in protocols:
        missed += not measure_followed(paths, options, cores[-1])
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
