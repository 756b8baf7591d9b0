"""For Pipecat: a processor that says how the user's voice sounds, and a voice activity detector."""

from dataclasses import dataclass
from typing import Any

from rtmeta.core.decision import Decision
from rtmeta.engine import Engine
from rtmeta.extras import needs_extra
from rtmeta.integrations.speech_tap import SpeechTap
from rtmeta.integrations.tap import Tap
from rtmeta.tasks.activity import ActivitySettings

with needs_extra("pipecat"):
    from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams, VADState
    from pipecat.frames.frames import (
        BotStartedSpeakingFrame,
        BotStoppedSpeakingFrame,
        CancelFrame,
        EndFrame,
        Frame,
        InputAudioRawFrame,
        InterruptionFrame,
        OutputAudioRawFrame,
        StartFrame,
        SystemFrame,
        UserAudioRawFrame,
    )
    from pipecat.observers.base_observer import BaseObserver, FramePushed
    from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
    from pipecat.transports.base_output import BaseOutputTransport


@dataclass
class VoiceHintFrame(SystemFrame):
    """A system frame, because an interruption discards the other kinds."""

    hint: Decision


class _PromptObserver(BaseObserver):
    """Tells a tap what the bot says. Its audio never comes upstream, but the transport pushes it on once played."""

    def __init__(self, tap: Tap | SpeechTap) -> None:
        super().__init__(observe_every_push=False)
        self._tap = tap
        self._output: tuple[BaseOutputTransport, str | None] | None = None
        self._last_signal_id = -1

    async def on_push_frame(self, data: FramePushed) -> None:
        frame = data.frame
        if not isinstance(data.source, BaseOutputTransport):
            return
        self.note_signal(frame)
        if isinstance(frame, OutputAudioRawFrame):
            self._output = self._output or (data.source, frame.transport_destination)
            if self._output == (data.source, frame.transport_destination):
                self._tap.push_prompt(frame.audio, frame.sample_rate, channels=frame.num_channels)

    def note_signal(self, frame: Frame) -> None:
        """A signal comes both here and through the pipeline, and the first to arrive counts."""
        if isinstance(frame, (BotStartedSpeakingFrame, BotStoppedSpeakingFrame)) and frame.id > self._last_signal_id:
            self._last_signal_id = frame.id
            self._tap.prompt_playing = isinstance(frame, BotStartedSpeakingFrame)


class VoiceActivityAnalyzer(VADAnalyzer):
    """In place of `SileroVADAnalyzer`. Make one for each call; `tap` has the hint.

    `params.min_volume` is not used: `min_level_db`, one of the `tap_options`, is the floor.
    """

    def __init__(
        self,
        engine: Engine | None = None,
        *,
        sample_rate: int | None = None,
        params: VADParams | None = None,
        **tap_options: float | None,
    ) -> None:
        params = params or VADParams(confidence=ActivitySettings.threshold, start_secs=ActivitySettings.min_speech_s)
        self.tap = SpeechTap(engine, _settings_of(params), **tap_options)
        super().__init__(sample_rate=sample_rate, params=params)

    def set_params(self, params: VADParams) -> None:
        self.tap.configure(_settings_of(params))
        super().set_params(params)

    def num_frames_required(self) -> int:
        """A telephone packet, though any amount will do."""
        return self.sample_rate // 50

    def voice_confidence(self, buffer: bytes) -> float:
        """1 from the start of speech to its end, and else 0."""
        self.tap.hear(buffer, self.sample_rate)
        return float(self.tap.is_speaking)

    async def analyze_audio(self, buffer: bytes) -> VADState:
        """In the event loop: that costs less than handing the work to a thread would."""
        return VADState.SPEAKING if self.voice_confidence(buffer) else VADState.QUIET


def _settings_of(params: VADParams) -> ActivitySettings:
    return ActivitySettings(params.confidence, params.start_secs, params.stop_secs)


class VoiceHintProcessor(FrameProcessor):
    """Goes right after `transport.input()`, and passes every frame on untouched.

    When the hint settles, or the pipeline ends first, it pushes one `VoiceHintFrame` and calls the `on_hint` handlers.
    It follows the bot's own speech, whose echo gets no label.
    A room's transport interleaves its participants' frames, so it hears only `user_id`, or else the first to send any.
    Given the pipeline's `VoiceActivityAnalyzer` in place of a tap, it leaves the hearing to that.
    """

    def __init__(
        self, tap: Tap | VoiceActivityAnalyzer | None = None, *, user_id: str | None = None, **processor_options: Any
    ) -> None:
        super().__init__(**processor_options)
        self.tap = tap.tap if isinstance(tap, VoiceActivityAnalyzer) else tap or Tap()
        self._announced: Decision | None = None
        self._user_id = user_id
        self._track: tuple[str | None, str | None] | None = None
        self._observer = _PromptObserver(self.tap)
        self._register_event_handler("on_hint")

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        self._observer.note_signal(frame)
        if isinstance(frame, StartFrame):
            self.pipeline_worker.add_observer(self._observer)
        elif isinstance(frame, InterruptionFrame):
            self.tap.clear_prompt()
        elif isinstance(frame, (EndFrame, CancelFrame)):
            await self._announce(self.tap.finish())
        is_input = isinstance(self.tap, Tap) and direction is FrameDirection.DOWNSTREAM
        if is_input and isinstance(frame, InputAudioRawFrame) and self._is_ours(frame):
            self.tap.hear(frame.audio, frame.sample_rate, channels=frame.num_channels)
        await self.push_frame(frame, direction)
        if self.tap.hint:
            await self._announce(self.tap.hint)

    def _is_ours(self, frame: InputAudioRawFrame) -> bool:
        user_id = frame.user_id if isinstance(frame, UserAudioRawFrame) else None
        track = user_id, frame.transport_source
        if self._track is None and self._user_id in (None, user_id):
            self._track = track
        return track == self._track

    async def _announce(self, hint: Decision) -> None:
        if hint is not self._announced:
            self._announced = hint
            await self.push_frame(VoiceHintFrame(hint))
            await self._call_event_handler("on_hint", hint)
