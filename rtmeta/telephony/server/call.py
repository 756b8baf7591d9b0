"""The one call handler, behind every protocol."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from rtmeta.core.decision import UNKNOWN, Decision
from rtmeta.core.echo import MAX_DELAY_S
from rtmeta.core.errors import Error
from rtmeta.tasks.votes import Trace
from rtmeta.telephony.options import MAX_PROMPT_S
from rtmeta.telephony.protocols.events import (
    AudioFormat,
    Event,
    Key,
    Message,
    Prompt,
    PromptMark,
    ProtocolError,
    Start,
    Stop,
    WireProtocol,
)
from rtmeta.telephony.refusals import DrainingError, DuplicateError
from rtmeta.telephony.results import Result, checked_call_id, make_result
from rtmeta.telephony.server.call_audio import CallAudio
from rtmeta.telephony.server.following import Following
from rtmeta.telephony.server.manager import CallManager
from rtmeta.telephony.server.monitoring import Monitoring
from rtmeta.telephony.server.outbox import Outbox

_TICK_S = 0.2
_PAUSE_TICKS = 3  # Longer than a busy server leaves a call unread.
_MAX_FOLLOWED_QUIET_S = 600  # A peer that loses power closes no connection.


class Call:
    """Takes a peer's messages until there is a result, stores it, and only then calls `hand_back`, exactly once.

    A call that is followed is handed back only at its end.
    Whatever goes wrong, the result is `unknown` with the cause, and the peer is still handed its call back.
    """

    def __init__(
        self, manager: CallManager, protocol: WireProtocol, hand_back: Callable[[Sequence[Message]], object]
    ) -> None:
        self.is_over = False
        self.last_packet_bytes = 0
        self.outbox = Outbox(protocol)
        self._manager, self._protocol, self._hand_back = manager, protocol, hand_back
        self._id: str | None = None
        self._options = manager.settings.call
        self._audio: CallAudio | None = None
        self._monitoring: Monitoring | None = None
        self._following: Following | None = None
        self._key: str | None = None
        self._has_concluded = False
        self._answer: Result | None = None
        self._last_error: Error | None = None
        self._loop = asyncio.get_running_loop()
        self._connected_at = self._prompt_at = self._loop.time()
        self._is_prompt_playing = False
        self._quiet_ticks = self._soundless_ticks = 0  # since any message, and since the caller's audio
        self._tick_at = self._connected_at + _TICK_S
        manager.alarms.set(self._tick, self._tick_at)
        self._deadline_timer = self._loop.call_later(self._options.deadline_s, self._check_deadline)
        manager.connections.add(self)
        try:
            self._handle_all(protocol.connect())
        except Exception as error:
            self.fail(error)

    def receive(self, message: Any) -> None:
        if self.is_over:
            return
        self._quiet_ticks = 0
        try:
            self._handle_all(self._protocol.receive(message))
        except Exception as error:
            self.fail(error)

    def _handle_all(self, events: Sequence[Event]) -> None:
        for event in self._joined(events) if len(events) > 1 else events:
            if self.is_over:
                return
            if type(event) is not bytes:
                self._handle(event)
            elif self._audio is None:
                raise ProtocolError("audio came before the message that starts the call")
            else:
                self.last_packet_bytes, self._soundless_ticks = len(event), 0
                if self._audio.push(event):
                    self._decide()

    def _joined(self, events: Sequence[Event]) -> Iterator[Event]:
        """With the packets up to each check as one, which is heard as they would be, and costs less."""
        packets, room = list[bytes](), 0
        for event in events:
            if type(event) is bytes:
                room = (room if packets else self.audio_until_check()[0]) - len(event)
                packets.append(event)
                if room > 0:
                    continue
            if packets:
                yield b"".join(packets)
                packets.clear()
            if type(event) is not bytes:
                yield event
        if packets:
            yield b"".join(packets)

    def _handle(self, event: Event) -> None:
        match event:
            case Prompt() if self._audio is not None:
                self._audio.push_prompt(event.audio)
            case Start() if self._id is None:
                self._start(event)
            case AudioFormat() if self._audio is None or event != self._audio.wire:
                self._listen(event)
            case PromptMark():
                self.mark_prompt(is_playing=event.is_playing)
            case Key():
                self._on_key(event.key)
            case Stop():
                self.end()

    def _on_key(self, key: str) -> None:
        """A followed call's keys may be a PIN, so none goes into its result unless it asks."""
        if self._monitoring and self._audio:
            self._monitoring.push_key(key)
        by_default = self._protocol.ends_on_key and not self._monitoring
        if by_default if self._options.end_on_key is None else self._options.end_on_key:
            self._key = key
            self._answer_now()

    def _start(self, start: Start) -> None:
        manager = self._manager
        self._id = call_id = checked_call_id(start.call_id)
        manager.claim(call_id, self)
        self._options = self._options.updated(manager.store.options(call_id)).updated(start.parameters)
        manager.admit(call_id, self._options.deadline_s)
        self._is_prompt_playing = self._options.prompt_playing
        if self._options.follow:
            self._following = Following(call_id, self._options, manager.store.events, self._protocol, self.outbox)
        if self._options.follow or self._options.outbound:
            self._monitoring = Monitoring(self._options, self._following)
        if self._options.deadline_s != manager.settings.call.deadline_s:
            self._deadline_timer.cancel()
            self._deadline_timer = self._loop.call_later(self._options.deadline_s, self._check_deadline)

    def _listen(self, wire: AudioFormat) -> None:
        """A change of codec in the middle of a call starts the listening afresh."""
        on_frames = self._report if self._protocol.wants_frames else None
        engines = self._manager.engines.values()
        self._audio = CallAudio(engines, wire, self._options, self._note_prompt, on_frames, self._monitoring)
        if self._has_concluded:
            self._audio.keep_only_monitor()
        # A phone that sends nothing in silence may begin long after the echo has gone.
        if self._options.after_prompt and self._loop.time() < self._connected_at + MAX_DELAY_S:
            self._audio.expect_echo()
        if self._is_prompt_playing:
            self._audio.mark_prompt(is_playing=True)

    def _report(self, frames: Trace) -> None:
        self.outbox.put_if_keeping_up(self._protocol.progress(frames))

    def audio_until_check(self) -> tuple[int, float]:
        return self._audio.audio_until_check() if self._audio else (0, 0)

    def mark_prompt(self, *, is_playing: bool) -> None:
        if is_playing != self._is_prompt_playing:
            self._is_prompt_playing = is_playing
            self._note_prompt()
            if self._audio is not None:
                self._audio.mark_prompt(is_playing=is_playing)

    def _note_prompt(self) -> None:
        self._prompt_at = self._loop.time()

    def _check_deadline(self) -> None:
        """It runs from the end of the prompt, and on an outbound call from the first speech."""
        now = self._loop.time()
        waited_until = max(self._prompt_at, self._monitoring.waited_until if self._monitoring else 0)
        prompt_end = min(now if self._is_prompt_playing else waited_until, self._connected_at + MAX_PROMPT_S)
        left_s = prompt_end + self._options.deadline_s - now
        if left_s < 0.005 or self._id is None:  # A timer may be a little early.
            self._answer_now(is_late=True)
        else:
            self._manager.store.mark_pending(self._id, left_s)
            self._deadline_timer = self._loop.call_later(left_s, self._check_deadline)

    def _tick(self) -> None:
        """Counting ticks spares each packet a look at the clock."""
        self._quiet_ticks += 1
        self._soundless_ticks += 1
        try:
            if self._is_idle():
                return self.end()
            self._fill_pause()
            if not self.is_over:
                self._tick_at = max(self._tick_at, self._loop.time() - _TICK_S / 2) + _TICK_S
                self._manager.alarms.set(self._tick, self._tick_at)
        except Exception as error:
            self.fail(error)

    def _fill_pause(self) -> None:
        """The engine must hear the silence that a phone does not send, to end a word and to keep a prompt's time."""
        if self._soundless_ticks >= _PAUSE_TICKS and self._protocol.suppresses_silence and self._audio:
            ticks = _PAUSE_TICKS - 0.5 if self._soundless_ticks == _PAUSE_TICKS else 1
            if self._audio.push_silence(ticks * _TICK_S):
                self._decide()

    def _is_idle(self) -> bool:
        quiet_s = (self._quiet_ticks - 1) * _TICK_S
        if quiet_s < self._manager.settings.idle_s:
            return False
        if self._has_concluded and (quiet_s > _MAX_FOLLOWED_QUIET_S or self._audio is None):
            return True
        return self._id is None or (self._audio is not None and not self._protocol.may_stay_quiet)

    def _answer_now(self, *, is_late: bool = False) -> None:
        if self._following is None:
            return self.end(is_late=is_late)
        try:
            self._decide(is_late=is_late)
        except Exception as error:
            self.fail(error)

    def end(self, *, is_late: bool = False) -> None:
        """Answer on what has been heard, and hear no more."""
        if self.is_over:
            return
        try:
            self._handle_all(self._protocol.flush())
            if self._monitoring and self._audio:
                self._monitoring.finish()
            self._decide(is_late=is_late)
            self._close()
        except Exception as error:
            self.fail(error)

    def expire(self) -> None:
        if not self.is_over:
            self._last_error = DrainingError()
            self.end(is_late=True)

    def fail(self, error: Exception) -> None:
        if self.is_over:
            return
        cause = self._last_error = error if isinstance(error, Error) else Error("internal error")
        self._manager.report_fault(
            self._protocol.name, str(cause), self._id, exception=None if cause is error else error
        )
        if not self._has_concluded:
            self._conclude([], cause)
        self._close()

    def _decide(self, *, is_late: bool = False) -> None:
        if self._has_concluded:
            return
        decisions, findings = self._audio.finish() if self._audio else ([], {})
        self._conclude([_too_late(decision) if is_late else decision for decision in decisions], None, **findings)
        if self._following is None:
            self._close()

    def _conclude(self, decisions: list[Decision], error: Error | None = None, **findings: Any) -> None:
        manager, self._has_concluded = self._manager, True
        self._deadline_timer.cancel()
        by_model = dict(zip(manager.engines, decisions, strict=True)) if decisions else manager.nothing_heard
        result = make_result(self._id or "", "final", by_model, error, key=self._key, **findings)
        if manager.calls.get(result["call_id"]) is self:
            manager.conclude(result, self._protocol.name, self._loop.time() - self._connected_at, self._on_stored)
        else:
            self._answer = result

    def _on_stored(self, answer: Result) -> None:
        self._answer = answer
        if self._following:
            self._following.tell_result(answer)
        if self.is_over:
            self._let_go(answer)
        elif answer["error"] and not self._last_error:  # Another replica has answered for this id.
            self._last_error = DuplicateError(is_finished=True)
            self._close()

    def _close(self) -> None:
        if self.is_over:
            return
        self.is_over, self._audio, self._monitoring = True, None, None
        self._manager.alarms.cancel(self._tick)
        self._manager.connections.discard(self)
        if self._answer is not None:
            self._let_go(self._answer)

    def _let_go(self, answer: Result) -> None:
        if self._manager.calls.get(answer["call_id"]) is self:
            del self._manager.calls[answer["call_id"]]
        if self._following:
            self._following.end(self._last_error)
        self._hand_back(() if self._following and self._protocol.relay("") else self._protocol.farewell(answer))


def _too_late(decision: Decision) -> Decision:
    return replace(decision, label=UNKNOWN, reason="deadline") if decision.reason == "end" else decision
