"""One call's audio on its way to each model: the caller, and the prompt that is played to the caller."""

from collections.abc import Callable, Iterable
from functools import partial

from rtmeta.core.decision import UNKNOWN, Decision
from rtmeta.core.pcm import BYTES_PER_SAMPLE, decode
from rtmeta.engine import Engine
from rtmeta.tasks.monitor import Monitor
from rtmeta.tasks.stream import Stream
from rtmeta.tasks.votes import Trace
from rtmeta.telephony.encoding_check import EncodingCheck
from rtmeta.telephony.measures import VoiceMeasures
from rtmeta.telephony.options import CallOptions
from rtmeta.telephony.protocols.events import AudioFormat
from rtmeta.telephony.server.monitoring import Monitoring
from rtmeta.telephony.transcode import Transcoder, open_transcoder

_SILENT_SAMPLES = {"mulaw": b"\xff", "alaw": b"\xd5"}
_MIN_PROMPT_POWER = 1e-5  # -50 dBFS: above comfort noise


class CallAudio:
    """The first engine's decision is the call's. `on_prompt` is called with each packet in which the prompt sounds."""

    def __init__(
        self,
        engines: Iterable[Engine],
        wire: AudioFormat,
        options: CallOptions,
        on_prompt: Callable[[], object],
        on_frames: Callable[[Trace], object] | None,
        monitoring: Monitoring | None,
    ) -> None:
        self.wire, self._on_prompt = wire, on_prompt
        self._format, self._transcode = open_transcoder(wire)
        self._transcode_prompt: Transcoder | None = None
        self._has_prompted = False
        self._encoding_check: EncodingCheck | None = EncodingCheck(self._format.encoding)
        self._measures, self._monitoring = VoiceMeasures(), monitoring
        first, *others = engines
        open_stream = partial(
            Engine.stream,
            sample_rate=self._format.sample_rate,
            encoding=self._format.encoding,
            max_speech_s=options.max_speech_s,
            no_speech_timeout_s=options.no_speech_timeout_s,
            min_level_db=options.min_level_db,
        )
        self._streams = [open_stream(engine) for engine in others if not first.serves(engine)]
        self._listeners: list[Stream | Monitor]
        if monitoring:
            self._listeners = [monitoring.open(first, self._format, self._measures.add), *self._streams]
        else:
            self._streams.insert(0, open_stream(first, min_confidence=options.min_confidence, on_frames=on_frames))
            self._streams[0].on_rows = self._measures.add
            self._listeners = [*self._streams]
        deadlines_s = {"max_speech_s": options.max_speech_s, "no_speech_timeout_s": options.no_speech_timeout_s}
        caller = self._listeners[0].caller
        self._side_heads = {
            place: engine.side_head(caller, **deadlines_s)
            for place, engine in enumerate(others, 0 if monitoring else 1)
            if first.serves(engine)
        }
        """By their places among the streams' decisions."""

    def push(self, audio: bytes) -> bool:
        """Whether the decision has settled. A second channel is the prompt, unless it is a copy of the first."""
        if self._transcode is not None:
            audio, prompt = self._transcode(audio)
            if prompt and prompt != audio:
                self._hear_prompt(prompt)
        if self._encoding_check:
            self._encoding_check.add(audio)
        return self._hear(audio)

    def push_silence(self, length_s: float) -> bool:
        sample = _SILENT_SAMPLES.get(self._format.encoding) or bytes(BYTES_PER_SAMPLE[self._format.encoding])
        return self._hear(sample * round(length_s * self._format.sample_rate))

    def _hear(self, audio: bytes) -> bool:
        decision = None
        for stream in reversed(self._streams):
            decision = stream.push(audio)
        if self._monitoring:
            if self._has_prompted:
                self._has_prompted = self._listeners[0].prompt_playing
                self._monitoring.note_prompt()
            return self._monitoring.push(audio)
        if decision is not None and not decision.speech_s and self._has_prompted:
            # The wait for speech ran out, but the prompt took some of it.
            self._has_prompted = self._listeners[0].prompt_playing
            self._measures.clear()
            for stream in self._streams:
                stream.reset()
            return False
        return decision is not None

    def push_prompt(self, audio: bytes) -> None:
        """From a track of its own, in the caller's format."""
        if self._transcode is not None:
            self._transcode_prompt = self._transcode_prompt or open_transcoder(self.wire)[1]
        self._hear_prompt(self._transcode_prompt(audio)[0] if self._transcode_prompt else audio)

    def _hear_prompt(self, audio: bytes) -> None:
        samples = decode(audio, self._format.encoding)
        if samples @ samples > _MIN_PROMPT_POWER * len(samples):
            self._has_prompted = True
            self._on_prompt()
        for listener in self._listeners:
            listener.push_prompt(audio)

    def mark_prompt(self, *, is_playing: bool) -> None:
        self._has_prompted |= is_playing
        for listener in self._listeners:
            listener.prompt_playing = is_playing

    def expect_echo(self) -> None:
        """Of a prompt that has just ended."""
        for listener in self._listeners:
            listener.prompt_playing = True
            listener.prompt_playing = False

    def audio_until_check(self) -> tuple[int, float]:
        """The bytes and seconds of audio before which there can be no decision; zero if that is not known."""
        size_bytes = 0 if self._transcode is not None else self._listeners[0].bytes_to_check
        return size_bytes, size_bytes / BYTES_PER_SAMPLE[self._format.encoding] / self._format.sample_rate

    def finish(self) -> tuple[list[Decision], dict[str, object]]:
        """Each model's decision, and the result's other findings. A monitor goes on."""
        decisions, findings = [stream.finish() for stream in self._streams], dict[str, object](self._measures.summary())
        for place, side in self._side_heads.items():
            decisions.insert(place, side.finish(self._listeners[0].caller))
        if self._monitoring:
            decisions, findings = self._monitoring.conclude(decisions, findings)
        if self._encoding_check:
            self._encoding_check.finish(has_label=decisions[0].label != UNKNOWN)
        self.keep_only_monitor()
        return decisions, findings

    def keep_only_monitor(self) -> None:
        self._streams, self._listeners, self._encoding_check = [], self._listeners[:1], None
        self._measures.stop()
