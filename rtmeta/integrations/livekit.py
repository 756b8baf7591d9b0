"""Helpers for LiveKit Agents that say how a participant's voice sounds."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing, suppress
from itertools import product
from typing import Any
from weakref import WeakSet

from rtmeta.core.decision import Decision
from rtmeta.extras import needs_extra
from rtmeta.integrations.tap import Tap

with needs_extra("livekit"):
    from livekit import rtc
    from livekit.agents import AgentSession, AgentStateChangedEvent, get_job_context
    from livekit.agents.voice.io import AudioOutput, AudioOutputCapabilities

_TRACK_RATE_HZ = 16000


class _PromptOutput(AudioOutput):
    """Stands before a session's audio output, and tells taps what that plays and when."""

    next_in_chain: AudioOutput

    def __init__(self, session: AgentSession[Any], output: AudioOutput) -> None:
        capabilities = AudioOutputCapabilities(pause=True)
        super().__init__(
            label="rtmeta", capabilities=capabilities, next_in_chain=output, sample_rate=output.sample_rate
        )
        self.taps: WeakSet[Tap] = WeakSet()
        self._unplayed: list[rtc.AudioFrame] = []  # The start of a speech, until its playback starts.
        self._is_playing, self._is_in_step = session.agent_state == "speaking", True
        session.on("agent_state_changed", self._note_state)
        self.on("playback_finished", self._note_end)

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await super().capture_frame(frame)
        if self._is_in_step:
            self._unplayed.append(frame)
            self._pass_on()
        await self.next_in_chain.capture_frame(frame)

    def flush(self) -> None:
        super().flush()
        self.next_in_chain.flush()

    def clear_buffer(self) -> None:
        self._clear()
        self.next_in_chain.clear_buffer()

    def pause(self) -> None:
        """A pause drops an unknown amount of queued audio, so of the rest of the speech only the timing is known."""
        if self._is_playing:
            self._is_in_step = False
            self._clear()
        super().pause()

    def _clear(self) -> None:
        self._unplayed.clear()
        for tap in self.taps:
            tap.clear_prompt()

    def _note_state(self, event: AgentStateChangedEvent) -> None:
        self._is_playing = event.new_state == "speaking"
        for tap in self.taps:
            tap.prompt_playing = self._is_playing
        self._pass_on()

    def _note_end(self, _: object) -> None:
        self._is_in_step = True
        self._unplayed.clear()

    def _pass_on(self) -> None:
        if self._is_playing:
            for tap, frame in product(self.taps, self._unplayed):
                tap.push_prompt(frame.data, frame.sample_rate, channels=frame.num_channels)
            self._unplayed.clear()


def follow_agent(tap: Tap, session: AgentSession[Any] | None = None) -> None:
    """Keep `tap` told of what the agent says, so that its echo gets no label. By default the session is the job's."""
    if session is None and (job := get_job_context(required=False)):
        with suppress(RuntimeError):  # The job has no session.
            session = job.primary_session
    if session is None or (output := session.output.audio) is None:
        return
    if not isinstance(output, _PromptOutput):
        output = session.output.audio = _PromptOutput(session, output)
    output.taps.add(tap)
    tap.prompt_playing = session.agent_state == "speaking"


def tap_frames(
    tap: Tap, frames: AsyncIterable[rtc.AudioFrame], session: AgentSession[Any] | None = None
) -> AsyncIterator[rtc.AudioFrame]:
    """Yield the frames untouched while `tap` hears them: wrap the audio of `Agent.stt_node` in it.

    The end of the frames does not finish the tap, because a session starts that node again, as on a handoff.
    """
    follow_agent(tap, session)
    return _heard(tap, frames)


async def _heard(tap: Tap, frames: AsyncIterable[rtc.AudioFrame]) -> AsyncIterator[rtc.AudioFrame]:
    async for frame in frames:
        _hear(tap, frame)
        yield frame


async def hear_track(
    tap: Tap, track: rtc.Track, session: AgentSession[Any] | None = None, *, timeout_s: float | None = 10
) -> Decision:
    """Listen to an audio track, beside whatever else does, until the hint settles, the track ends or time is up."""
    follow_agent(tap, session)
    async with aclosing(rtc.AudioStream(track, sample_rate=_TRACK_RATE_HZ, num_channels=1)) as events:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                async for event in events:
                    _hear(tap, event.frame)
                    if tap.hint:
                        break
    return tap.finish()


def _hear(tap: Tap, frame: rtc.AudioFrame) -> None:
    tap.hear(frame.data, frame.sample_rate, channels=frame.num_channels)
