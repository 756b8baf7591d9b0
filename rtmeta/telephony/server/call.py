"""The one call handler, behind every protocol."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from rtmeta.core.decision import UNKNOWN, Decision
from rtmeta.core.errors import Error
from rtmeta.core.pcm import BYTES_PER_SAMPLE
from rtmeta.core.trace import Trace
from rtmeta.tasks.stream import Stream
from rtmeta.telephony.protocols.events import AudioFormat, Event, Message, ProtocolError, Start, Stop, WireProtocol
from rtmeta.telephony.results import checked_call_id, make_result
from rtmeta.telephony.server.switchboard import Switchboard
from rtmeta.telephony.transcode import Transcoder, open_transcoder

_TICKS_PER_IDLE_LIMIT = 4


class Call:
    """Takes a peer's messages until there is a result, stores it, and only then calls `hand_back`, exactly once.

    Whatever goes wrong, the result is `unknown` with the cause, and the peer is still handed its call back.
    """

    def __init__(
        self, board: Switchboard, protocol: WireProtocol, hand_back: Callable[[Sequence[Message]], object]
    ) -> None:
        self.is_over = False
        self.last_packet_bytes = 0
        self.progress: list[Message] = []
        """Messages for the peer, for the listener to take."""
        self._board, self._protocol, self._hand_back = board, protocol, hand_back
        self._id: str | None = None
        self._options = board.settings.call
        self._format: AudioFormat | None = None
        self._transcode: Transcoder | None = None
        self._streams: list[Stream] = []
        self._loop = asyncio.get_running_loop()
        self._connected_at = self._loop.time()
        self._quiet_ticks = 0
        self._idle_timer = self._loop.call_later(board.settings.idle_s / _TICKS_PER_IDLE_LIMIT, self._tick)
        self._deadline_timer = self._loop.call_later(self._options.deadline_s, self.expire)
        board.connections.add(self)
        try:
            for event in protocol.connect():
                self._handle(event)
        except Exception as error:
            self.fail(error)

    def receive(self, message: Any) -> None:
        if self.is_over:
            return
        self._quiet_ticks = 0
        try:
            for event in self._protocol.receive(message):
                if type(event) is bytes:
                    self._hear(event)
                else:
                    self._handle(event)
                if self.is_over:
                    break
        except Exception as error:
            self.fail(error)

    def _hear(self, audio: bytes) -> None:
        if not self._streams:
            raise ProtocolError("audio came before the message that starts the call")
        self.last_packet_bytes = len(audio)
        if self._transcode is not None:
            audio = self._transcode(audio)
        for stream in self._streams:
            if stream.push(audio) is not None and stream is self._streams[0]:
                self.is_over = True
        if self.is_over:
            self._conclude(self._decide())

    def audio_until_check(self) -> tuple[int, float]:
        """The bytes and seconds of audio before which there can be no decision; zero if that is not known."""
        if not self._streams or self._format is None or self._transcode is not None:
            return 0, 0
        size_bytes = self._streams[0].bytes_to_check
        return size_bytes, size_bytes / BYTES_PER_SAMPLE[self._format.encoding] / self._format.sample_rate

    def _handle(self, event: Event) -> None:
        if self.is_over:
            return
        if isinstance(event, Start) and self._id is None:
            self._start(event)
        elif isinstance(event, AudioFormat):
            self._listen(event)
        elif isinstance(event, Stop):
            self.end()

    def _start(self, start: Start) -> None:
        call_id = checked_call_id(start.call_id)
        self._board.claim(call_id)
        self._id = call_id
        self._options = self._options.updated(self._board.store.options(call_id)).updated(start.parameters)
        self._board.admit(call_id, self._options.deadline_s)
        if self._options.deadline_s != self._board.settings.call.deadline_s:
            self._deadline_timer.cancel()
            self._deadline_timer = self._loop.call_later(self._options.deadline_s, self.expire)

    def _listen(self, wire: AudioFormat) -> None:
        """A change of codec in the middle of a call starts the listening afresh."""
        if wire == self._format:
            return
        heard, self._transcode = open_transcoder(wire)
        self._format, options = wire, self._options
        self._streams = [
            engine.stream(
                heard.sample_rate,
                heard.encoding,
                min_confidence=options.min_confidence if rank == 0 else None,
                max_speech_s=options.max_speech_s,
                no_speech_timeout_s=options.no_speech_timeout_s,
                on_frames=self._report if rank == 0 and self._protocol.wants_frames else None,
            )
            for rank, engine in enumerate(self._board.engines.values())
        ]

    def _report(self, frames: Trace) -> None:
        self.progress += self._protocol.progress(frames)

    def _tick(self) -> None:
        """Counting ticks spares each packet a look at the clock."""
        self._quiet_ticks += 1
        if self._quiet_ticks > _TICKS_PER_IDLE_LIMIT and (self._streams or self._id is None):
            self.end()
        else:
            self._idle_timer = self._loop.call_later(self._board.settings.idle_s / _TICKS_PER_IDLE_LIMIT, self._tick)

    def end(self, *, is_late: bool = False) -> None:
        """Answer on what has been heard."""
        if self.is_over:
            return
        try:
            for audio in self._protocol.flush():
                if not self.is_over:
                    self._hear(audio)
            if not self.is_over:
                self._conclude([_too_late(decision) if is_late else decision for decision in self._decide()])
        except Exception as error:
            self.fail(error)

    def expire(self) -> None:
        self.end(is_late=True)

    def fail(self, error: Exception) -> None:
        if self not in self._board.connections:
            return
        is_expected = isinstance(error, Error)
        cause = str(error) if is_expected else "internal error"
        self._board.report_fault(self._protocol.name, cause, self._id, exception=None if is_expected else error)
        self._conclude([], cause)

    def _decide(self) -> list[Decision]:
        return [stream.finish() for stream in self._streams]

    def _conclude(self, decisions: list[Decision], error: str | None = None) -> None:
        board, protocol, hand_back = self._board, self._protocol, self._hand_back
        self.is_over, self._streams, self._transcode = True, [], None
        self._idle_timer.cancel()
        self._deadline_timer.cancel()
        board.connections.discard(self)
        by_model = dict(zip(board.engines, decisions, strict=True)) if decisions else board.nothing_heard
        result = make_result(self._id or "", "final", by_model, error)
        if self._id is None:
            hand_back(protocol.farewell(result))
        else:
            wait_s = self._loop.time() - self._connected_at
            board.conclude(result, protocol.name, wait_s, lambda stored: hand_back(protocol.farewell(stored)))


def _too_late(decision: Decision) -> Decision:
    return replace(decision, label=UNKNOWN, reason="deadline") if decision.reason == "end" else decision
