"""Start a server on loopback, and speak to it as each platform does. Shared by the tools here and by the tests."""

import base64
import io
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from uuid import UUID

import numpy as np
import soundfile
import soxr

from rtmeta.audio.files import read_audio

ROOT = Path(__file__).parents[2]
LOOPBACK = "127.0.0.1"
END_FRAME = b"\0\0\0"
ALL_PORTS = ("--audiosocket-port", "0", "--agi-port", "0", "--rtp-port", "0")
_SUBTYPES = {"s16le": "PCM_16", "s16be": "PCM_16", "f32le": "FLOAT", "mulaw": "ULAW", "alaw": "ALAW"}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_until[T](check: Callable[[], T], timeout_s: float = 20) -> T:
    give_up_at = time.monotonic() + timeout_s
    while not (value := check()):
        if time.monotonic() > give_up_at:
            raise TimeoutError(f"still false after {timeout_s} s")
        time.sleep(0.03)
    return value


class Server:
    """`rtmeta serve` in a process of its own, on free ports."""

    def __init__(
        self, *options: str, env: Mapping[str, str] = {}, program: Sequence[str] = ("rtmeta", "serve", "--port", "0")
    ) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RTMETA_", "MALLOC_"))}
        with self._log.open("w") as log:
            command = [sys.executable, "-m", *program, *options]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env={**inherited, **env}, cwd=ROOT)
        wait_until(lambda: '"listening"' in self.log or self.process.poll() is not None, 300)
        if self.process.poll() is not None:
            raise RuntimeError(self.log)
        self.ports: dict[str, Any] = self.events("listening")[0]
        self.url = f"http://{LOOPBACK}:{self.ports['port']}"

    @property
    def log(self) -> str:
        return self._log.read_text()

    def events(self, kind: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.log.splitlines() if f'"event": "{kind}"' in line]

    def address(self, listener: str) -> tuple[str, int]:
        return LOOPBACK, self.ports["port" if listener == "http" else f"{listener}_port"]

    def request(
        self, path: str, body: bytes | None = None, method: str | None = None, headers: Mapping[str, str] = {}
    ) -> tuple[int, Any]:
        """The status, and the body as JSON or text."""
        request = urllib.request.Request(self.url + path, body, dict(headers), method=method)
        try:
            reply = _DIRECT.open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            text = reply.read().decode()
            return reply.status, json.loads(text) if "json" in reply.headers.get("Content-Type", "") else text

    def result(self, call_id: str, wait_s: float = 10) -> Any:
        return self.request(f"/calls/{call_id}?wait={wait_s}")[1]

    def cpu_s(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def memory_mb(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()


def packets(path: str | Path, encoding: str = "s16le", sample_rate: int = 8000) -> list[bytes]:
    """A recording's first channel as 20 ms packets."""
    samples, file_rate = read_audio(path)
    samples = np.clip(soxr.resample(samples[:, 0], file_rate, sample_rate), -1, 1)
    file, order = io.BytesIO(), "BIG" if encoding == "s16be" else "LITTLE"
    soundfile.write(file, samples, sample_rate, _SUBTYPES[encoding], order, "RAW")
    data = file.getvalue()
    size = len(data) // len(samples) * sample_rate // 50
    return [data[start : start + size] for start in range(0, len(data) - size + 1, size)]


def audiosocket_frame(kind: int, payload: bytes) -> bytes:
    return struct.pack("!BH", kind, len(payload)) + payload


def audiosocket_call(call_id: str, audio: Sequence[bytes], kind: int = 0x10) -> list[bytes]:
    return [audiosocket_frame(0x01, UUID(call_id).bytes), *(audiosocket_frame(kind, packet) for packet in audio)]


def rtp_packet(payload_type: int, sequence: int, payload: bytes, ssrc: int = 7) -> bytes:
    return struct.pack("!BBHII", 0x80, payload_type, sequence % 2**16, 160 * sequence % 2**32, ssrc) + payload


def media(packet: bytes, chunk: int | str, track: str = "inbound", **envelope: object) -> str:
    body = {"track": track, "chunk": chunk, "timestamp": str(20 * int(chunk))}
    body["payload"] = base64.b64encode(packet).decode()
    return json.dumps({"event": "media", **envelope, "media": body}, separators=(",", ":"))


def twilio_call(call_id: str, audio: Sequence[bytes], **parameters: str) -> list[str]:
    stream = {"streamSid": "MZ" + "0" * 32}
    start = {"accountSid": "AC" + "0" * 32, "callSid": call_id, "tracks": ["inbound"], **stream}
    start |= {"mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}}
    return [
        json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"}),
        json.dumps({"event": "start", "sequenceNumber": "1", "start": {**start, "customParameters": parameters}}),
        *(media(packet, str(n), sequenceNumber=str(n + 1), **stream) for n, packet in enumerate(audio, 1)),
    ]


def signalwire_call(call_id: str, audio: Sequence[bytes], **parameters: str) -> list[str]:
    start = {"callSid": call_id, "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}}
    return [
        json.dumps({"event": "connected", "protocol": "Call", "version": "0.2.0"}),
        json.dumps({"event": "start", "start": start | ({"customParameters": parameters} if parameters else {})}),
        *(media(packet, str(n)) for n, packet in enumerate(audio, 1)),
    ]


def telnyx_call(call_id: str, audio: Sequence[bytes], **parameters: str) -> list[str]:
    start = {"call_control_id": call_id, "from": "+15555550100", "to": "+15555550101", "custom_parameters": parameters}
    start |= {"media_format": {"encoding": "PCMU", "sample_rate": 8000, "channels": 1}}
    return [
        json.dumps({"event": "connected", "version": "1.0.0"}),
        json.dumps({"event": "start", "sequence_number": "1", "start": start, "stream_id": "s"}),
        *(media(packet, str(n), sequence_number=str(n + 1), stream_id="s") for n, packet in enumerate(audio, 1)),
    ]


def plivo_call(call_id: str, audio: Sequence[bytes], **_: str) -> list[str]:
    start = {"callId": call_id, "tracks": ["inbound"], "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000}}
    return [
        json.dumps({"event": "start", "sequenceNumber": 0, "start": start, "extra_headers": "{}"}),
        *(media(packet, n, sequenceNumber=n, extra_headers="{}") for n, packet in enumerate(audio, 1)),
    ]


def vonage_call(call_id: str, audio: Sequence[bytes], **parameters: str) -> list[str | bytes]:
    start = {"event": "websocket:connected", "content-type": "audio/l16;rate=8000", "call_id": call_id}
    return [json.dumps(start | parameters), json.dumps({"event": "websocket:dtmf", "digit": "5"}), *audio]


def jambonz_call(call_id: str, audio: Sequence[bytes], **parameters: str) -> list[str | bytes]:
    start = {"callSid": call_id, "from": "+15555550100", "sampleRate": 8000, "mixType": "mono"}
    return [json.dumps(start | parameters), json.dumps({"event": "dtmf", "dtmf": "2"}), *audio]


def freeswitch_call(call_id: str, audio: Sequence[bytes], **parameters: str) -> list[str | bytes]:
    return [json.dumps({"call_id": call_id, "sample_rate": 8000, **parameters}), *audio]


def asterisk_call(call_id: str, audio: Sequence[bytes], **parameters: str) -> list[str | bytes]:
    variables = {f"__RTMETA_{name.upper()}": value for name, value in {"call_id": call_id, **parameters}.items()}
    return [json.dumps({"event": "MEDIA_START", "format": "slin", "channel_variables": variables}), *audio]


WEBSOCKET_CALLS: dict[str, Callable[..., Any]] = {
    call.__name__.removesuffix("_call"): call
    for call in (
        *(twilio_call, signalwire_call, telnyx_call, plivo_call),
        *(vonage_call, jambonz_call, freeswitch_call, asterisk_call),
    )
}
MULAW_PLATFORMS = ("twilio", "signalwire", "telnyx", "plivo")


def upgrade_request(path: str) -> bytes:
    headers = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
    return f"GET {path} HTTP/1.1\r\nHost: {LOOPBACK}\r\n{headers}Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()


def websocket_frame(message: str | bytes, opcode: int = 1) -> bytes:
    """A client's frame, made ahead of time so that sending costs little. Its mask is all zeros."""
    data = message.encode() if isinstance(message, str) else message
    size = struct.pack("!B", 0x80 | len(data)) if len(data) < 126 else struct.pack("!BH", 0xFE, len(data))
    return bytes([0x80 | opcode]) + size + bytes(4) + data
