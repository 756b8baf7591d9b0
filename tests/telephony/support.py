"""Clients and audio for the server's tests."""

import asyncio
import re
import socket
from contextlib import suppress
from functools import cache
from urllib.parse import urlencode
from uuid import uuid4

import numpy as np

import rtmeta
from tools.events.sounds import key_tone, silence
from tools.telephony import harness

TOKEN = "s3cret-t0ken"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def new_id():
    return str(uuid4())


def clip(label):
    return harness.ROOT / "examples" / "clips" / f"{label}.wav"


@cache
def voice(label, encoding="s16le", sample_rate=8000):
    return harness.packets(clip(label), encoding, sample_rate)


def voice_for(platform, label):
    return voice(label, "mulaw" if platform in harness.MULAW_PLATFORMS else "s16le")


def pressed(keys):
    return np.concatenate([sound for key in keys for sound in (key_tone(key, 0.1), silence(0.4))])


def library_decision(packets, encoding="s16le", sample_rate=8000, **options):
    stream = rtmeta.Engine().stream(sample_rate, encoding, **options)
    stream.push(b"".join(packets))
    return vars(stream.finish())


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (harness.ROOT / "docs" / page).read_text(), re.DOTALL)


def form(name, data):
    head = f'--B\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
    return {
        "body": head.encode() + data + b"\r\n--B--\r\n",
        "headers": {"Content-Type": "multipart/form-data; boundary=B"},
    }


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind((harness.LOOPBACK, 0))
        return probe.getsockname()[1]


def dial(server, listener, *parts):
    connection = socket.create_connection(server.address(listener), timeout=20)
    connection.sendall(b"".join(parts))
    return connection


def audiosocket(server, call_id, packets, *more):
    """Make a call, and return its result as it stands when the call is handed back."""
    with dial(server, "audiosocket", *harness.audiosocket_call(call_id, packets), *more) as connection:
        assert connection.recv(9) == harness.END_FRAME
    return server.request(f"/calls/{call_id}", headers=BEARER)[1]


def dialplan(server, step, **fields):
    """The variables that Asterisk's `MSet` would set."""
    reply = server.request(f"/dialplan/{step}", urlencode(fields).encode())[1]
    return dict(assignment.split("=", 1) for assignment in reply.split(","))


def websocket(server, path, messages, **options):
    """Send the messages, and return the server's until it closes."""
    import aiohttp

    async def converse():
        async with aiohttp.ClientSession() as session, session.ws_connect(server.url + path, **options) as peer:
            with suppress(ConnectionError):
                for message in messages:
                    await (peer.send_str if isinstance(message, str) else peer.send_bytes)(message)
            return [reply.data async for reply in peer if reply.type is aiohttp.WSMsgType.TEXT]

    return asyncio.run(asyncio.wait_for(converse(), 30))
