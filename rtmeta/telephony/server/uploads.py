"""Analyse an uploaded recording as it arrives, in memory and off the event loop."""

import asyncio
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from aiohttp import BodyPartReader, web

from rtmeta.audio.files import open_audio
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.engine import decide_channels
from rtmeta.telephony.protocols.json_protocol import whole_number
from rtmeta.telephony.results import describe
from rtmeta.telephony.server.arriving import Arriving, Opener, as_file, gathered
from rtmeta.telephony.server.switchboard import BusyError, Switchboard

MAX_UPLOADS = 8
MAX_UPLOAD_S = 300
MAX_AUDIO_HOURS = 12  # Summed over channels. A small file can hold weeks of compressed silence.
_CHUNK_BYTES = 1 << 18
_Read = Callable[[int], Awaitable[bytes]]
_Channels = list[dict[str, Any]]


class Uploads:
    def __init__(self, board: Switchboard) -> None:
        self._board = board
        self._max_bytes = int(board.settings.max_upload_mb * 1e6)
        self._workers = ThreadPoolExecutor(MAX_UPLOADS)
        self._turn = threading.Lock()  # Only one of them computes at a time: live calls come first.
        self._in_progress = 0

    async def analyze(self, request: web.Request) -> web.Response:
        min_confidence = self._board.settings.call.updated(request.query).min_confidence
        rate_hz = whole_number(request.query["sample_rate"], "sample_rate") if "sample_rate" in request.query else None
        open_recording = partial(open_audio, sample_rate=rate_hz, encoding=request.query.get("encoding"))
        self._check_size(request.content_length or 0)
        if self._in_progress >= MAX_UPLOADS:
            raise BusyError(f"the server is at its limit of {MAX_UPLOADS} uploads at a time")
        self._in_progress += 1
        try:
            name, read = await asyncio.wait_for(_find_file(request), self._board.settings.idle_s)
            channels = await self._relay(name, read, partial(self._hear, open_recording, min_confidence))
            return web.json_response({"channels": channels})
        finally:
            self._in_progress -= 1

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._max_bytes:
            limit = f"the upload is over the limit of {self._board.settings.max_upload_mb:g} MB"
            raise web.HTTPRequestEntityTooLarge(self._max_bytes, size_bytes, text=limit)

    async def _relay(self, name: str, read: _Read, hear: Callable[[Arriving], _Channels]) -> _Channels:
        """A socket pair holds a fast sender back, and always tells the worker of the end."""
        outlet, inlet = socket.socketpair()
        outlet.setblocking(False)
        upload = Arriving(name, inlet, self._turn)
        hearing = asyncio.get_running_loop().run_in_executor(self._workers, hear, upload)
        try:
            await self._pump(read, outlet)
            outlet.close()
            return await hearing
        finally:
            upload.is_abandoned = True
            outlet.close()
            await asyncio.gather(hearing, return_exceptions=True)

    async def _pump(self, read: _Read, outlet: socket.socket) -> None:
        """To the end, although the worker may stop sooner: a client that is still sending would miss its answer."""
        size_bytes, patience_s = 0, float(MAX_UPLOAD_S)
        while True:
            asked_at = time.monotonic()
            with _refusing_broken_forms():
                async with asyncio.timeout(min(self._board.settings.idle_s, patience_s)):
                    chunk = await read(_CHUNK_BYTES)
            if not chunk:
                return
            patience_s -= time.monotonic() - asked_at  # Waiting for the worker is not the sender's fault.
            self._check_size(size_bytes := size_bytes + len(chunk))
            with suppress(OSError):
                await asyncio.get_running_loop().sock_sendall(outlet, chunk)

    def _hear(self, open_recording: Opener, min_confidence: float | None, upload: Arriving) -> _Channels:
        engines = self._board.engines
        judges = [(e, e.min_confidence(None if rank else min_confidence)) for rank, e in enumerate(engines.values())]
        with closing(upload), self._turn, open_recording(as_file(upload, open_recording)) as recording:
            recording.blocks = _while_wanted(upload, gathered(recording.blocks), recording.sample_rate)
            channels = decide_channels(recording, recording.select(None), judges)
        return [describe(dict(zip(engines, decisions, strict=True))) for decisions in channels]


def _while_wanted(upload: Arriving, blocks: Iterator[Floats], rate_hz: int) -> Iterator[Floats]:
    samples_left = MAX_AUDIO_HOURS * 3600 * rate_hz
    for block in blocks:
        if upload.is_abandoned:
            return
        if (samples_left := samples_left - block.size) < 0:
            raise AudioError(f"the recording is over the limit of {MAX_AUDIO_HOURS} hours, all channels summed")
        yield block


async def _find_file(request: web.Request) -> tuple[str, _Read]:
    """Its name, if it has one, and the way to its bytes."""
    if request.content_type != "multipart/form-data":
        return "", request.content.read
    with _refusing_broken_forms():
        async for part in await request.multipart():
            if isinstance(part, BodyPartReader) and part.filename is not None:
                return part.filename, part.read_chunk
        raise ValueError("no file")


@contextmanager
def _refusing_broken_forms() -> Iterator[None]:
    try:
        yield
    except (AssertionError, KeyError, RuntimeError, ValueError) as error:  # how aiohttp refuses one
        raise OptionError("the form is malformed, or holds no file") from error
