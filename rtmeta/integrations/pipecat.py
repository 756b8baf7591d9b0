"""A Pipecat processor that says how the user's voice sounds."""

from dataclasses import dataclass
from typing import Any

from rtmeta.core.decision import Decision
from rtmeta.extras import needs_extra
from rtmeta.integrations.tap import Tap

with needs_extra("pipecat"):
    from pipecat.frames.frames import CancelFrame, EndFrame, Frame, InputAudioRawFrame, SystemFrame, UserAudioRawFrame
    from pipecat.processors.frame_processor import FrameDirection, FrameProcessor


@dataclass
class VoiceHintFrame(SystemFrame):
    """A system frame, because an interruption discards the other kinds."""

    hint: Decision


class VoiceHintProcessor(FrameProcessor):
    """Goes right after `transport.input()`, and passes every frame on untouched.

    When the hint settles, or the pipeline ends first, it pushes one `VoiceHintFrame` and calls the `on_hint` handlers.
    A room's transport interleaves its participants' frames, so it hears only `user_id`, or else the first to send any.
    """

    def __init__(self, tap: Tap | None = None, *, user_id: str | None = None, **processor_options: Any) -> None:
        super().__init__(**processor_options)
        self.tap = tap or Tap()
        self._user_id = user_id
        self._track: tuple[str | None, str | None] | None = None
        self._register_event_handler("on_hint")

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, (EndFrame, CancelFrame)) and self.tap.hint is None:
            await self._announce(self.tap.finish())
        hint = None
        if isinstance(frame, InputAudioRawFrame) and direction is FrameDirection.DOWNSTREAM and self._is_ours(frame):
            hint = self.tap.hear(frame.audio, frame.sample_rate, channels=frame.num_channels)
        await self.push_frame(frame, direction)
        if hint:
            await self._announce(hint)

    def _is_ours(self, frame: InputAudioRawFrame) -> bool:
        user_id = frame.user_id if isinstance(frame, UserAudioRawFrame) else None
        track = user_id, frame.transport_source
        if self._track is None and self._user_id in (None, user_id):
            self._track = track
        return track == self._track

    async def _announce(self, hint: Decision) -> None:
        await self.push_frame(VoiceHintFrame(hint))
        await self._call_event_handler("on_hint", hint)
