#!/usr/bin/env python3
"""An EAGI script for Asterisk that relays a call to `rtmeta serve` and sets the result's channel variables.

    EAGI(rtmeta-eagi[,HOST[,OPTIONS[,AUDIOSOCKET_PORT[,AGI_PORT]]]])      OPTIONS as in deadline_s=5&min_confidence=0.95

Copy it anywhere: it imports only the standard library, and so starts before the audio pipe can fill.
"""

from __future__ import annotations

import os
import re
import select
import signal
import socket
import struct
import sys
import time
import uuid

AUDIO_FD = 3
TIMEOUT_S, TIMEOUT_PAST_DEADLINE_S = 1.0, 0.25
MAX_DEADLINE_S = 60.0  # if the options name none, and the server hangs
DEFAULT_ARGUMENTS = ("127.0.0.1", "", "9092", "4573")
FRAME_TYPES = {"": 0x10, "slin": 0x10, "slin16": 0x12, "slin48": 0x16}
PACKET_BYTES = 320
UNHEARD = {"LABEL": "unknown", "STATUS": "unreachable", "ERROR": "unreachable", "REASON": "", "KEY": ""}


def tell_asterisk(command: str) -> None:
    print(command, flush=True)


def read_reply() -> str:
    """Unbuffered, so that `select` tells the truth about what is left."""
    line = b""
    while not line.endswith(b"\n") and (byte := os.read(0, 1)):
        line += byte
    return line.decode(errors="replace")


def ask_asterisk(command: str) -> str:
    tell_asterisk(command)
    return read_reply()


def relay_agi(address: tuple[str, int], script: str, call_id: uuid.UUID, timeout_s: float = TIMEOUT_S) -> None:
    """Let the server's FastAGI speak to Asterisk through us."""
    with socket.create_connection(address, timeout_s) as server, server.makefile("rb") as commands:
        server.sendall(f"agi_network_script: {script}\nagi_arg_1: {call_id}\n\n".encode())
        for command in commands:
            server.sendall(ask_asterisk(command.decode().strip()).encode())


def relay_audio(address: tuple[str, int], frame_type: int, call_id: uuid.UUID, limit_s: float) -> str:
    """Send the call over AudioSocket until the server has decided, a key is pressed, or time is up. Returns the key."""
    with socket.create_connection(address, TIMEOUT_S) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server.sendall(struct.pack("!BH", 0x01, 16) + call_id.bytes)
        tell_asterisk(f"WAIT FOR DIGIT {round(1000 * limit_s)}")  # Asterisk drops keys at any other time.
        ready: list[int] = []
        try:
            while (ready := select.select([0, server.fileno(), AUDIO_FD], [], [])[0]) == [AUDIO_FD]:
                if not (audio := os.read(AUDIO_FD, PACKET_BYTES)):
                    break
                server.sendall(struct.pack("!BH", frame_type, len(audio)) + audio)
        finally:
            waited = read_reply() if 0 in ready else end_wait()
    key = re.match(r"200 result=(\d\d)\b", waited)
    return chr(int(key[1])) if key else ""


def end_wait() -> str:
    """Any command does it. The wait's reply comes before the command's own."""
    waited = ask_asterisk("NOOP")
    read_reply()
    return waited


def main() -> None:
    signal.signal(signal.SIGHUP, lambda *_: os._exit(0))  # The caller has hung up.
    while read_reply().strip():
        pass
    given = sys.argv[1:] + [""] * len(DEFAULT_ARGUMENTS)
    host, options, audio_port, agi_port = (given[n] or default for n, default in enumerate(DEFAULT_ARGUMENTS))
    call_id, key = uuid.uuid4(), ""
    for name, value in UNHEARD.items():
        ask_asterisk(f'SET VARIABLE RTMETA_{name} "{value}"')
    audio_format = ask_asterisk("GET VARIABLE EAGI_AUDIO_FORMAT").partition("(")[2].strip(")\n")
    try:
        if audio_format not in FRAME_TYPES:
            raise ValueError("EAGI_AUDIO_FORMAT must be slin, slin16 or slin48")
        deadline = re.search(r"\bdeadline_s=([^&]+)", options)
        limit_s = float(deadline[1]) if deadline else MAX_DEADLINE_S
        relay_agi((host, int(agi_port)), f"options?{options}", call_id)
        due_at = time.monotonic() + limit_s
        key = relay_audio((host, int(audio_port)), FRAME_TYPES[audio_format], call_id, limit_s)
        timeout_s = TIMEOUT_S if time.monotonic() < due_at else TIMEOUT_PAST_DEADLINE_S
        relay_agi((host, int(agi_port)), "result?wait=0.5", call_id, timeout_s)
    except (OSError, ValueError) as error:
        print(f"rtmeta-eagi: {error}", file=sys.stderr)
    ask_asterisk(f'SET VARIABLE RTMETA_KEY "{key}"')


if __name__ == "__main__":
    main()
