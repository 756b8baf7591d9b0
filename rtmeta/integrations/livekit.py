"""For LiveKit Agents: helpers that say how a participant's voice sounds, and a voice activity detector."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from itertools import product
from typing import Any
from weakref import WeakSet

from rtmeta.core.decision import Decision
from rtmeta.engine import Engine
from rtmeta.extras import needs_extra
from rtmeta.integrations.speech_tap import SpeechTap
from rtmeta.integrations.tap import Tap
from rtmeta.tasks.activity import ActivitySettings

with needs_extra("livekit"):
    from livekit import rtc
    from livekit.agents import AgentSession, AgentStateChangedEvent, get_job_context, vad
    from livekit.agents.voice.io import AudioOutput, AudioOutputCapabilities

_TRACK_RATE_HZ = 16000
_USUAL_FRAME_S = 0.05
_START_LAG_S = 0.1


class _PromptOutput(AudioOutput):
    """Stands before a session's audio output, and tells taps what that plays and when."""

    next_in_chain: AudioOutput

    def __init__(self, session: AgentSession[Any], output: AudioOutput) -> None:
        capabilities = AudioOutputCapabilities(pause=True)
        super().__init__(
            label="rtmeta", capabilities=capabilities, next_in_chain=output, sample_rate=output.sample_rate
        )
        self.taps: WeakSet[Tap | SpeechTap] = WeakSet()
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


def follow_agent(tap: Tap | SpeechTap, session: AgentSession[Any] | None = None) -> None:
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


def _hear(tap: Tap | SpeechTap, frame: rtc.AudioFrame) -> None:
    tap.hear(frame.data, frame.sample_rate, channels=frame.num_channels)


class VoiceActivityDetector(vad.VAD):
    """In place of Silero's `VAD`, with its options. Make one for each call.

    It follows the agent of `session`, which is the job's unless set before that starts.
    """

    def __init__(
        self,
        engine: Engine | None = None,
        *,
        min_speech_duration: float = ActivitySettings.min_speech_s,
        min_silence_duration: float = ActivitySettings.min_silence_s,
        prefix_padding_duration: float = 0.5,
        max_buffered_speech: float = 60.0,
        activation_threshold: float = ActivitySettings.threshold,
        **tap_options: float | None,
    ) -> None:
        super().__init__(capabilities=vad.VADCapabilities(update_interval=_USUAL_FRAME_S))
        self.session: AgentSession[Any] | None = None
        self.hint: Decision | None = None
        """The first decision that any of its streams settles."""
        self.min_silence_duration = min_silence_duration  # The turn detector checks it.
        self._activity = ActivitySettings(activation_threshold, min_speech_duration, min_silence_duration)
        self._padding_s, self._max_speech_s = prefix_padding_duration, max_buffered_speech
        self._open_tap = partial(SpeechTap, engine, self._activity, **tap_options)
        self._latest_tap = self._open_tap()  # The model loads here, not in a call.
        self._has_hint = asyncio.Event()

    @property
    def model(self) -> str:
        return "rtmeta"

    def stream(self) -> vad.VADStream:
        """A session opens a second one for a recogniser that does not stream, and new ones on a handoff."""
        self._latest_tap = self._open_tap()
        follow_agent(self._latest_tap, self.session)
        return _ActivityStream(self, self._latest_tap)

    async def wait(self, timeout_s: float | None = None) -> Decision:
        """The hint or, after `timeout_s`, the decision so far."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_hint.wait(), timeout_s)
        return self.hint or await self._latest_tap.wait(0)

    def _note_hint(self, hint: Decision | None) -> None:
        if hint and not self.hint:
            self.hint = hint
            self._has_hint.set()


class _ActivityStream(vad.VADStream):
    def __init__(self, detector: VoiceActivityDetector, tap: SpeechTap) -> None:
        super().__init__(detector)
        self._detector, self.tap = detector, tap
        self._frames: deque[rtc.AudioFrame] = deque()  # The speech, with what came just before it.
        self._samples, self._now_s, self._held_s, self._inference_s = 0, 0.0, 0.0, 0.0
        self._is_speaking, self._changed_s = False, 0.0

    async def _main_task(self) -> None:
        async for frame in self._input_ch:
            if isinstance(frame, rtc.AudioFrame):
                self._hear(frame)
            else:  # A flush ends the speech, with no event.
                self._is_speaking, self._changed_s, self._held_s = False, self._now_s, 0.0
                self._frames.clear()

    def _hear(self, frame: rtc.AudioFrame) -> None:
        tap, started_s = self.tap, time.perf_counter()
        _hear(tap, frame)
        self._inference_s = time.perf_counter() - started_s
        self._detector._note_hint(tap.hint)
        self._samples, self._now_s = self._samples + frame.samples_per_channel, self._now_s + frame.duration
        self._hold(frame)
        for event in tap.events:
            if event.type == "speech_start" or (event.type == "speech_end" and self._is_speaking):
                self._change(event.time_s)
        if tap.is_speaking and not self._is_speaking and tap.last_speech_s > self._changed_s:  # after a flush
            self._change(self._changed_s)
        lasted_s = self._now_s - self._changed_s
        speech_s, silence_s = (lasted_s, 0.0) if self._is_speaking else (0.0, lasted_s)
        done = self._event(vad.VADEventType.INFERENCE_DONE, speech_s, silence_s, [frame])
        if tap.probability >= self._detector._activity.threshold:
            done.raw_accumulated_speech = speech_s
        else:
            done.raw_accumulated_silence = self._now_s - tap.last_speech_s
        self._event_ch.send_nowait(done)

    def _hold(self, frame: rtc.AudioFrame) -> None:
        detector = self._detector
        if not self._is_speaking or self._held_s < detector._padding_s + detector._max_speech_s:
            self._frames.append(frame)
            self._held_s += frame.duration
        most_s = detector._padding_s + detector._activity.min_speech_s + _START_LAG_S + frame.duration
        while not self._is_speaking and self._held_s > most_s:
            self._held_s -= self._frames.popleft().duration

    def _change(self, at_s: float) -> None:
        self._is_speaking, lasted_s, self._changed_s = not self._is_speaking, at_s - self._changed_s, at_s
        frames = [rtc.combine_audio_frames(list(self._frames))]
        if self._is_speaking:
            event = self._event(vad.VADEventType.START_OF_SPEECH, self._now_s - at_s, 0.0, frames)
        else:
            event = self._event(vad.VADEventType.END_OF_SPEECH, max(0.0, lasted_s), self._now_s - at_s, frames)
        self._event_ch.send_nowait(event)

    def _event(
        self, kind: vad.VADEventType, speech_s: float, silence_s: float, frames: list[rtc.AudioFrame]
    ) -> vad.VADEvent:
        return vad.VADEvent(
            type=kind,
            samples_index=self._samples,
            timestamp=self._now_s,
            speech_duration=speech_s,
            silence_duration=silence_s,
            frames=frames,
            probability=self.tap.probability,
            inference_duration=self._inference_s,
            speaking=self._is_speaking,
        )
