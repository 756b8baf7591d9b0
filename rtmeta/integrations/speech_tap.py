"""A tap that also says when the user speaks, from the same pass."""

import numpy as np

from rtmeta.core.buffer import Chunk
from rtmeta.core.decision import DEFAULT_MAX_SPEECH_S, DEFAULT_MIN_LEVEL_DB, Decision
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.engine import Engine
from rtmeta.integrations.tap import BaseTap
from rtmeta.tasks.activity import ActivitySettings
from rtmeta.tasks.monitor import Monitor
from rtmeta.telephony.protocols.events import AudioFormat


class SpeechTap(BaseTap[Monitor]):
    """The layer under the voice activity detectors. Times count from the first audio in the present format."""

    def __init__(
        self,
        engine: Engine | None,
        activity: ActivitySettings,
        *,
        min_confidence: float | None = None,
        max_speech_s: float | None = DEFAULT_MAX_SPEECH_S,
        min_level_db: float | None = DEFAULT_MIN_LEVEL_DB,
    ) -> None:
        self.events: list[Event] = []
        """Those that the last `hear` completed."""
        self._activity = activity
        super().__init__(engine, min_confidence=min_confidence, max_speech_s=max_speech_s, min_level_db=min_level_db)

    def _open(self, heard: AudioFormat) -> Monitor:
        self.probability = self.last_speech_s = 0.0
        """Of speech in the latest row, and when the latest row with speech ended."""
        return self._engine.monitor(
            heard.sample_rate, heard.encoding, on_frames=self._note_rows, **self._options, **vars(self._activity)
        )

    def _note_rows(self, frames: Frames) -> None:
        speech = frames.speech
        self.probability = float(speech[-1])
        if len(rows := np.flatnonzero(speech >= self._activity.threshold)):
            self.last_speech_s = float(frames.time_s[rows[-1]]) + frames.hop_s / 2

    def _push(self, chunk: Chunk) -> Decision | None:
        self.events = self._stream.push(chunk)
        return self._stream.decision

    def _conclude(self) -> Decision:
        """Speech is still followed after it."""
        return self._stream.current

    def _restart(self) -> None:
        self._stream.decide_afresh()

    @property
    def is_speaking(self) -> bool:
        return self._stream.is_speaking

    def configure(self, activity: ActivitySettings) -> None:
        """Other settings start the detector afresh, at the next audio. The hint stays."""
        if activity != self._activity:
            self._activity, self._format = activity, None
