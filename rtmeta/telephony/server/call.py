"""The one call handler, behind every protocol."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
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
from rtmeta.telephony.results import checked_call_id, make_result
from rtmeta.telephony.server.hearing import Hearing
from rtmeta.telephony.server.switchboard import Switchboard

_TICK_S = 0.2
_PAUSE_TICKS = 3  # Longer than a busy server leaves a call unread.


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
        self._hearing: Hearing | None = None
        self._key: str | None = None
        self._loop = asyncio.get_running_loop()
        self._connected_at = self._prompt_at = self._loop.time()
        self._is_prompt_playing = False
        self._quiet_ticks = self._soundless_ticks = 0  # since any message, and since the caller's audio
        self._tick_timer = self._loop.call_later(_TICK_S, self._tick)
        self._deadline_timer = self._loop.call_later(self._options.deadline_s, self._check_deadline)
        board.connections.add(self)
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

    def _handle_all(self, events: Iterable[Event]) -> None:
        for event in events:
            if self.is_over:
                return
            if type(event) is not bytes:
                self._handle(event)
            elif self._hearing is None:
                raise ProtocolError("audio came before the message that starts the call")
            else:
                self.last_packet_bytes, self._soundless_ticks = len(event), 0
                if self._hearing.push(event):
                    self._conclude(self._hearing.finish())

    def _handle(self, event: Event) -> None:
        match event:
            case Prompt() if self._hearing is not None:
                self._hearing.push_prompt(event.audio)
            case Start() if self._id is None:
                self._start(event)
            case AudioFormat() if self._hearing is None or event != self._hearing.wire:
                self._listen(event)
            case PromptMark():
                self.mark_prompt(is_playing=event.is_playing)
            case Key() if self._ends_on_key():
                self._key = event.key
                self.end()
            case Stop():
                self.end()

    def _ends_on_key(self) -> bool:
        return self._protocol.ends_on_key if self._options.end_on_key is None else self._options.end_on_key

    def _start(self, start: Start) -> None:
        board = self._board
        self._id = call_id = checked_call_id(start.call_id)
        board.claim(call_id, self)
        self._options = self._options.updated(board.store.options(call_id)).updated(start.parameters)
        board.admit(call_id, self._options.deadline_s)
        self._is_prompt_playing = self._options.prompt_playing
        if self._options.deadline_s != board.settings.call.deadline_s:
            self._deadline_timer.cancel()
            self._deadline_timer = self._loop.call_later(self._options.deadline_s, self._check_deadline)

    def _listen(self, wire: AudioFormat) -> None:
        """A change of codec in the middle of a call starts the listening afresh."""
        on_frames = self._report if self._protocol.wants_frames else None
        self._hearing = Hearing(self._board.engines.values(), wire, self._options, self._note_prompt, on_frames)
        # A phone that sends nothing in silence may begin long after the echo has gone.
        if self._options.after_prompt and self._loop.time() < self._connected_at + MAX_DELAY_S:
            self._hearing.expect_echo()
        if self._is_prompt_playing:
            self._hearing.mark_prompt(is_playing=True)

    def _report(self, frames: Trace) -> None:
        self.progress += self._protocol.progress(frames)

    def audio_until_check(self) -> tuple[int, float]:
        return self._hearing.audio_until_check() if self._hearing else (0, 0)

    def mark_prompt(self, *, is_playing: bool) -> None:
        if is_playing != self._is_prompt_playing:
            self._is_prompt_playing = is_playing
            self._note_prompt()
            if self._hearing is not None:
                self._hearing.mark_prompt(is_playing=is_playing)

    def _note_prompt(self) -> None:
        self._prompt_at = self._loop.time()

    def _check_deadline(self) -> None:
        """It runs from the end of the prompt."""
        now = self._loop.time()
        prompt_end = min(now if self._is_prompt_playing else self._prompt_at, self._connected_at + MAX_PROMPT_S)
        left_s = prompt_end + self._options.deadline_s - now
        if left_s < 0.005 or self._id is None:  # A timer may be a little early.
            self.expire()
        else:
            self._board.store.mark_pending(self._id, left_s)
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
                self._tick_timer = self._loop.call_later(_TICK_S, self._tick)
        except Exception as error:
            self.fail(error)

    def _fill_pause(self) -> None:
        """The engine must hear the silence that a phone does not send, to end a word and to keep a prompt's time."""
        if self._soundless_ticks >= _PAUSE_TICKS and self._protocol.suppresses_silence and self._hearing:
            ticks = _PAUSE_TICKS - 0.5 if self._soundless_ticks == _PAUSE_TICKS else 1
            if self._hearing.push_silence(ticks * _TICK_S):
                self._conclude(self._hearing.finish())

    def _is_idle(self) -> bool:
        if (self._quiet_ticks - 1) * _TICK_S < self._board.settings.idle_s:
            return False
        return self._id is None or (self._hearing is not None and not self._protocol.may_stay_quiet)

    def end(self, *, is_late: bool = False) -> None:
        """Answer on what has been heard."""
        if self.is_over:
            return
        try:
            self._handle_all(self._protocol.flush())
            if not self.is_over:
                decisions = self._hearing.finish() if self._hearing else []
                self._conclude([_too_late(decision) if is_late else decision for decision in decisions])
        except Exception as error:
            self.fail(error)

    def expire(self) -> None:
        self.end(is_late=True)

    def fail(self, error: Exception) -> None:
        if self not in self._board.connections:
            return
        cause = error if isinstance(error, Error) else Error("internal error")
        self._board.report_fault(self._protocol.name, str(cause), self._id, exception=None if cause is error else error)
        self._conclude([], cause)

    def _conclude(self, decisions: list[Decision], error: Error | None = None) -> None:
        board, protocol, hand_back = self._board, self._protocol, self._hand_back
        self.is_over, self._hearing = True, None
        self._tick_timer.cancel()
        self._deadline_timer.cancel()
        board.connections.discard(self)
        by_model = dict(zip(board.engines, decisions, strict=True)) if decisions else board.nothing_heard
        result = make_result(self._id or "", "final", by_model, error, self._key)
        if board.calls.get(result["call_id"]) is self:
            wait_s = self._loop.time() - self._connected_at
            board.conclude(result, protocol.name, wait_s, lambda answer: hand_back(protocol.farewell(answer)))
        else:
            hand_back(protocol.farewell(result))


def _too_late(decision: Decision) -> Decision:
    return replace(decision, label=UNKNOWN, reason="deadline") if decision.reason == "end" else decision
