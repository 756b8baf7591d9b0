"""Take an uploaded recording into memory, within limits of size and time, and analyse it off the event loop."""

import asyncio
import io
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from aiohttp import BodyPartReader, web

from rtmeta.audio.files import open_audio
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.tasks.recordings import decide_channels, segment_channels
from rtmeta.telephony.options import CallOptions, flag
from rtmeta.telephony.protocols.json_protocol import whole_number
from rtmeta.telephony.refusals import BusyError, DrainingError
from rtmeta.telephony.results import describe
from rtmeta.telephony.server.manager import CallManager
from rtmeta.telephony.server.timelines import Timelines

FULL_UPLOADS_IN_MEMORY = 8
MAX_UPLOAD_S = 300
MAX_AUDIO_HOURS = 12  # Summed over channels. A small file can hold weeks of compressed silence.
_CHUNK_BYTES = 1 << 18


class _Upload(io.BytesIO):
    name = ""  # Its suffix is all that describes headerless audio.
    size_bytes = 0
    is_abandoned = False
    timeout: asyncio.Timeout

    def __init__(self) -> None:
        super().__init__()
        self.omissions: list[str] = []

    def expire(self) -> None:
        self.is_abandoned = True
        if not self.timeout.expired():
            self.timeout.reschedule(0)


class Uploads:
    """The limit is on bytes held, not on senders, so that slow ones keep nobody out."""

    def __init__(self, manager: CallManager) -> None:
        self._manager = manager
        self._max_bytes = int(manager.settings.max_upload_mb * 1e6)
        self._held_bytes = 0
        self._worker = ThreadPoolExecutor(1)  # Live calls come first.

    async def analyze(self, request: web.Request) -> web.Response:
        manager, query = self._manager, request.query
        options, with_timeline = manager.settings.call.updated(query), flag("timeline", query.get("timeline", 0))
        rate_hz = whole_number(query["sample_rate"], "sample_rate") if "sample_rate" in query else None
        self._check_size(request.content_length or 0)
        if manager.is_draining:
            raise DrainingError
        if len(manager.uploads) >= manager.max_connections:
            raise BusyError("the server is at its limit of connections")
        manager.uploads.add(upload := _Upload())
        try:
            async with asyncio.timeout(MAX_UPLOAD_S) as upload.timeout:
                await self._receive(request, upload)
                if not upload.is_abandoned:
                    upload.timeout.reschedule(None)
                work = self._worker.submit(self._hear, upload, rate_hz, query.get("encoding"), options, with_timeline)
                channels = await asyncio.wrap_future(work)
                return web.json_response({"channels": channels, "omissions": upload.omissions})
        except TimeoutError:
            if upload.is_abandoned:
                raise DrainingError from None
            raise
        finally:
            upload.is_abandoned = True
            manager.uploads.discard(upload)
            self._held_bytes -= upload.size_bytes

    async def _receive(self, request: web.Request, upload: _Upload) -> None:
        idle_s = self._manager.settings.idle_s
        with _refusing_broken_forms():
            upload.name, read = await asyncio.wait_for(_find_file(request), idle_s)
            while chunk := await asyncio.wait_for(read(_CHUNK_BYTES), idle_s):
                upload.size_bytes += len(chunk)
                self._held_bytes += len(chunk)
                self._check_size(upload.size_bytes)
                if self._held_bytes > FULL_UPLOADS_IN_MEMORY * self._max_bytes:
                    raise BusyError("the server's memory for uploads is full: try again shortly")
                upload.write(chunk)

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self._max_bytes:
            limit = f"the upload is over the limit of {self._manager.settings.max_upload_mb:g} MB"
            raise web.HTTPRequestEntityTooLarge(self._max_bytes, size_bytes, text=limit)

    def _hear(
        self, upload: _Upload, rate_hz: int | None, encoding: str | None, options: CallOptions, with_timeline: bool
    ) -> list[dict[str, Any]]:
        engines, min_confidence = self._manager.engines, options.min_confidence
        judges = [(e, e.min_confidence(None if rank else min_confidence)) for rank, e in enumerate(engines.values())]
        open_upload = partial(open_audio, upload, sample_rate=rate_hz, encoding=encoding)
        with upload:
            with open_upload(on_omission=upload.omissions.append) as recording:
                recording.blocks = _while_wanted(upload, recording.blocks, recording.sample_rate)
                timelines = Timelines(judges[0][0], recording, options) if with_timeline else None
                after_block = timelines.hear if timelines else None
                channels = decide_channels(recording, recording.select(None), judges, after_block)
            answers = [describe(dict(zip(engines, decisions, strict=True))) for decisions in channels]
            if timelines is None:
                return answers
            with open_upload(on_omission=lambda _: None) as recording:
                recording.blocks = _while_wanted(upload, recording.blocks, recording.sample_rate)
                segments = segment_channels(recording, None, partial(judges[0][0].segmenter, is_recording=True))
        return [answer | timeline for answer, timeline in zip(answers, timelines.finish(segments), strict=True)]


def _while_wanted(upload: _Upload, blocks: Iterator[Floats], rate_hz: int) -> Iterator[Floats]:
    samples_left = MAX_AUDIO_HOURS * 3600 * rate_hz
    for block in blocks:
        if upload.is_abandoned:
            raise DrainingError
        if (samples_left := samples_left - block.size) < 0:
            raise AudioError(f"the recording is over the limit of {MAX_AUDIO_HOURS} hours, all channels summed")
        yield block


async def _find_file(request: web.Request) -> tuple[str, Callable[[int], Awaitable[bytes]]]:
    """Its name, if it has one, and the way to its bytes."""
    if request.content_type != "multipart/form-data":
        return "", request.content.read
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
