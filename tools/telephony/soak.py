"""Show that the server's memory is flat over many calls, bad ones among them, and that it idles at no cost.

    python -m tools.telephony.soak --calls 50000    # short ones
    python -m tools.telephony.soak --followed 20    # at once, of an hour each

Linux only, and loopback only. The audio is sent as fast as it is taken. Exits with 1 if memory grows, an idle server
works, or a good call gets the wrong label.
"""

import argparse
import asyncio
import json
import random
import socket
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from uuid import UUID

import numpy as np
import uvloop

from rtmeta.telephony.settings import Settings
from tools.telephony import harness
from tools.telephony.harness import Server

IDLE_S, LINES, STEPS = 1.0, 200, 10
MAX_GROWTH_MB, MAX_IDLE_CPU_MS = 3, 5
MANNERS = {"whole": 50, "reset": 25, "garbage": 20, "stall": 5}
PACKETS = 150
TURN_S, TURNS = 12, 300
CLIP = harness.ROOT / "examples/clips/male.wav"


class Callers:
    def __init__(self, server: Server) -> None:
        self._server, self._random = server, random.Random(0)
        self._pcm = b"".join(harness.audiosocket_frame(0x10, packet) for packet in harness.packets(CLIP)[:PACKETS])
        self._mulaw = harness.packets(CLIP, "mulaw")[:PACKETS]
        self._media = b"".join(map(harness.websocket_frame, harness.twilio_call("", self._mulaw)[2:]))
        self.whole_calls: list[str] = []

    async def make(self, numbers: range) -> None:
        shared = iter(numbers)
        await asyncio.gather(*(self._line(shared) for _ in range(LINES)))

    async def _line(self, numbers: Iterator[int]) -> None:
        for number in numbers:
            manner = self._random.choices(list(MANNERS), list(MANNERS.values()))[0]
            if number % 10 == 9:
                self._rtp_call(number, manner)
            else:
                await self._tcp_call(str(UUID(int=number)), "http" if number % 2 else "audiosocket", manner)

    def _rtp_call(self, ssrc: int, manner: str) -> None:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            for sequence, audio in enumerate(self._mulaw[:10]):
                packet = harness.rtp_packet(0, sequence, audio, ssrc)
                sender.sendto(
                    self._random.randbytes(40) if manner == "garbage" else packet, self._server.address("rtp")
                )

    async def _tcp_call(self, call_id: str, listener: str, manner: str) -> None:
        reader, writer = await asyncio.open_connection(*self._server.address(listener))
        if listener == "http":
            writer.write(harness.upgrade_request("/twilio"))
            await reader.readuntil(b"\r\n\r\n")
            data = b"".join(map(harness.websocket_frame, harness.twilio_call(call_id, []))) + self._media
        else:
            data = harness.audiosocket_call(call_id, [])[0] + self._pcm
        cut = data[: self._random.randrange(3000)]
        writer.write({"whole": data, "garbage": cut + self._random.randbytes(500)}.get(manner, cut))
        with suppress(ConnectionError):
            if manner in ("whole", "stall"):  # A stalled client neither sends nor closes: the server has to.
                await asyncio.wait_for(reader.read(3 if manner == "whole" else -1), 30)
            else:
                await asyncio.sleep(0.002)
        if manner == "whole":
            self.whole_calls.append(call_id)
        if manner == "reset" and not writer.transport.is_closing():
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()


async def _follow(server: Server, number: int, step: asyncio.Barrier) -> int:
    """An hour of turns between a man and a prompt, in `STEPS` parts. Returns how many starts of speech were told."""
    call_id, is_stereo = str(UUID(int=number)), number % 2
    server.request(
        f"/calls/{call_id}?follow=1&decide_again=1&stereo={is_stereo}&outbound={number % 4 // 2}", method="PUT"
    )
    man, woman = (np.frombuffer(b"".join(harness.packets(path)), "<i2") for path in (CLIP, CLIP.with_stem("female")))
    turn = np.zeros((TURN_S * 8000, 2), "<i2")
    turn[: len(man), 0], turn[-len(woman) :, 1] = man, woman
    packets = np.split(turn[:, : 1 + is_stereo], 50 * TURN_S)
    data = b"".join(harness.audiosocket_frame(0x10, packet.tobytes()) for packet in packets)
    _, audio = await asyncio.open_connection(*server.address("audiosocket"))
    events, request = await asyncio.open_connection(*server.address("http"))
    audio.write(harness.audiosocket_call(call_id, [])[0])
    request.write(f"GET /events/{call_id}?wait=60 HTTP/1.0\r\nHost: {harness.LOOPBACK}\r\n\r\n".encode())
    starts = 0
    for count in range(1, TURNS + 1):
        audio.write(data)
        while (line := await events.readline()) and not (b"speech_start" in line and _turn_of(line) == count - 1):
            pass
        starts += bool(line)
        if count % (TURNS // STEPS) == 0:
            await step.wait()
    return starts


def _turn_of(line: bytes) -> int:
    return int(json.loads(line.removeprefix(b"data: "))["time_s"] // TURN_S)


async def _follow_all(server: Server, calls: int) -> bool:
    step, memory_mb = asyncio.Barrier(calls + 1), []
    following = asyncio.gather(*(_follow(server, number, step) for number in range(calls)))
    for number in range(1, STEPS + 1):
        await asyncio.wait_for(step.wait(), 60 * calls)
        memory_mb.append(server.memory_mb())
        print(f"{60 * number // STEPS:3} minutes each: {memory_mb[-1]:.1f} MB", flush=True)
    starts, growth_mb = sum(await following), memory_mb[-1] - memory_mb[1]
    print(f"growth over the last 80%: {growth_mb:.1f} MB; turns heard: {starts} of {calls * TURNS}")
    return growth_mb <= MAX_GROWTH_MB and starts == calls * TURNS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=50_000)
    parser.add_argument("--followed", type=int, help="this many followed calls instead")
    options = parser.parse_args()
    if options.followed:
        with Server("--audiosocket-port=0", "--idle-s=600") as server:
            sys.exit(0 if uvloop.run(_follow_all(server, options.followed)) else 1)
    calls = options.calls
    max_results = min(Settings.max_results, calls * 2 // 5)  # Memory can be flat only once the store is full.
    with Server(*harness.ALL_PORTS, f"--idle-s={IDLE_S}", f"--max-results={max_results}") as server:
        callers, memory_mb, step = Callers(server), [], calls // STEPS
        descriptors = Path(f"/proc/{server.process.pid}/fd")
        open_before = len(list(descriptors.iterdir()))
        print(f"     0 calls: {server.memory_mb():.1f} MB")
        for first in range(0, calls, step):
            uvloop.run(callers.make(range(first, first + step)))
            memory_mb.append(server.memory_mb())
            print(f"{first + step:6} calls: {memory_mb[-1]:.1f} MB", flush=True)
        latest = callers.whole_calls[-100:]
        right = sum(server.result(call_id)["label"] == "male" for call_id in latest)
        time.sleep(6 * IDLE_S)
        cpu_before_s = server.cpu_s()
        time.sleep(5)
        idle_ms, left_open = 1000 * (server.cpu_s() - cpu_before_s), len(list(descriptors.iterdir())) - open_before
        errors = server.log.count('"level": "error"')
    growth_mb = memory_mb[-1] - memory_mb[STEPS * 6 // 10 - 1]
    print(
        f"growth over the last 40% of calls: {growth_mb:.1f} MB; descriptors left open: {left_open}; errors: {errors}"
    )
    print(f"right among the last whole calls: {right} of {len(latest)}; CPU in 5 idle seconds: {idle_ms:.1f} ms")
    is_sound = growth_mb <= MAX_GROWTH_MB and idle_ms <= MAX_IDLE_CPU_MS and left_open <= 1 and not errors
    sys.exit(0 if is_sound and right == len(latest) else 1)


if __name__ == "__main__":
    main()
