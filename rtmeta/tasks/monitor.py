"""A whole call: bytes in, events out."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import filterfalse

import numpy as np

from rtmeta.audio.cuts import WholeFrames
from rtmeta.audio.mislabelling import check_level
from rtmeta.core.buffer import Chunk, SampleBuffer, as_bytes
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import UNKNOWN, Decision, Reason
from rtmeta.core.errors import AudioError
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.core.grid import FRAME_SAMPLES, HOP_S
from rtmeta.core.pcm import decode
from rtmeta.core.resample import RATE_HZ, Resampler
from rtmeta.tasks.activity import ActivitySettings, VoiceActivityDetector, rate_rows
from rtmeta.tasks.answering import AnsweredBy, AnsweringMachineDetector
from rtmeta.tasks.caller import Caller
from rtmeta.tasks.changes import SpeakerChangeDetector
from rtmeta.tasks.decision import StoppingRule, decide
from rtmeta.tasks.keys import KeyMerger, key_event
from rtmeta.tasks.onsets import OnsetDetector
from rtmeta.tasks.tones import ToneDetector
from rtmeta.tasks.voices import bundled_voice_space
from rtmeta.tasks.votes import Evidence

NOBODY = ("no_speech", "faint")  # the reasons of a decision on no voice
_MAX_PASS_GAP_S = 0.3
_PACKETS_PER_S = 50  # Checks fall on the 20 ms grid of telephone packets, so that none waits for the next.
_PACKETS_PER_CHECK = 3
_ROW_LAG_S = FRAME_SAMPLES / RATE_HZ  # A row is complete this long after its end.
_ONSET_WATCH_S = 0.09
_ANSWERING_PASS_GAP_S = 0.1
_AFTER_SPEECH_S = 4.0
_UNDECIDED_PAUSE_S = 1.3  # After this, only more speech can settle a decision or who answered.
_MAX_BACKGROUND_SPEECH = 0.5  # of the threshold


class Monitor:
    """Belongs to one call and one thread at a time. Make one with `Engine.monitor`.

    At a *check*, at least every 60 ms, the audio is searched for tones and onsets. At some checks there is also a
    *pass*, in which the network hears all that waits. Their times depend only on the audio before them, so the same
    bytes give the same events however they are cut.
    """

    def __init__(
        self,
        caller: Caller,
        sample_rate: int,
        encoding: str,
        rule: StoppingRule,
        activity: ActivitySettings,
        *,
        outbound: bool = False,
        on_frames: Callable[[Frames], object] | None = None,
    ) -> None:
        """The `caller`'s runner takes 8 kHz."""
        self.caller, self._runner, self._rule, self._on_frames = caller, caller.runner, rule, on_frames
        self._sample_rate, self._encoding, self._buffer = sample_rate, encoding, SampleBuffer(encoding)
        caller.follows_tones = True
        self._resampler = None if sample_rate == RATE_HZ else Resampler(sample_rate)
        self._whole_floats = WholeFrames(4) if encoding == "f32le" else None
        self._tones, self._keys, self._onsets = ToneDetector(), KeyMerger(), OnsetDetector(caller.min_level_db)
        self._activity, self._settings = VoiceActivityDetector(activity), activity
        space = bundled_voice_space()
        is_able = space.suits(self._runner.model.spec)
        self._changes = SpeakerChangeDetector(space, self._runner.model.spec) if is_able else None
        self._answering = AnsweringMachineDetector() if outbound else None
        self._events: list[Event] = []
        self._unheard: list[Floats] = []  # by the network
        self._packets = self._packets_due = self._samples = 0  # The samples are at 8 kHz.
        self._pass_due_s = _MAX_PASS_GAP_S
        self.pass_wanted_at_s = 0.0
        """`on_frames` may set this, to be called again no later than the packet that reaches it."""
        self._rows_end_s, self._watch_until_s, self._last_speech_s = 0.0, 0.0, -math.inf
        self._hop_s = self._runner.model.spec.hops * HOP_S
        self._has_finished = False
        self.decide_afresh()
        self._plan_check()

    def push(self, chunk: Chunk) -> list[Event]:
        """Hear bytes in the monitor's encoding, or an int16 or float array. Returns the events that it completes."""
        buffer = self._buffer
        if type(chunk) is not bytes or self._whole_floats or self._has_finished:
            chunk = self._checked(chunk)
        elif len(chunk) < buffer.room:
            buffer.hold(chunk)
            return []
        for block in buffer.push(chunk):
            self._packets = self._packets_due
            self._check(block)
            self._plan_check()
        events, self._events = self._events, []
        return events

    def push_key(self, key: str) -> list[Event]:
        """A key that the platform sent out of band. Returns its event, unless the audio has given that press."""
        event = key_event(key, (self._samples + self._waiting_in_buffer) / RATE_HZ)
        return [event] if self._keys.is_new(event, is_in_band=False) else []

    def push_prompt(self, chunk: Chunk, *, sample_rate: int | None = None, encoding: str | None = None) -> None:
        """As `Stream.push_prompt`: the prompt's echo is then no speech, key or tone, and gets no label."""
        self.caller.push_prompt(chunk, encoding or self._encoding, sample_rate or self._sample_rate, self._waiting)

    def clear_prompt(self) -> None:
        """The prompt was cut short: what was pushed and has not yet played never will."""
        self.caller.clear_prompt(self._waiting)

    @property
    def prompt_playing(self) -> bool:
        """Set it while a prompt plays whose audio you do not have."""
        return self.caller.prompt_playing

    @prompt_playing.setter
    def prompt_playing(self, is_playing: bool) -> None:
        self.caller.set_prompt_playing(is_playing, self._waiting)

    @property
    def bytes_to_check(self) -> int:
        """No event can come before this many more bytes, so a server need not wake for fewer. 0 if not known."""
        return self._buffer.room

    @property
    def is_speaking(self) -> bool:
        """Between a `speech_start` and its `speech_end`."""
        return self._activity.is_speaking

    @property
    def answered_by(self) -> AnsweredBy | None:
        """None until it has settled, and on an inbound call."""
        return self._answering.answer if self._answering else None

    @property
    def decision(self) -> Decision | None:
        """That of the last `decision` event on this voice."""
        return self._told

    @property
    def current(self) -> Decision:
        """`decision`, or else the one so far. It is `unknown` while the voice is or may be a machine's."""
        if self._may_tell:
            return self._told or self._decide("end")
        return replace(self._decide("end"), label=UNKNOWN)

    def decide_afresh(self) -> None:
        """Forget the voice so far, as when the phone is handed to someone else. A new `decision` will follow."""
        self._evidence = Evidence(self._runner.head)
        self._is_deciding = True
        self._settled: Decision | None = None  # and not yet told
        self._told: Decision | None = None

    def finish(self) -> list[Event]:
        """End the audio. Speech ends, and what has not settled is decided on what there is."""
        if self._has_finished:
            return []
        self._pass_due_s, self._has_finished = 0.0, True
        self._check(self._buffer.peek())
        self._buffer.discard()
        now_s = self._samples / RATE_HZ
        self._add_tones(self._tones.finish(after_speech=now_s - self._last_speech_s < _AFTER_SPEECH_S))
        self._add(self._activity.finish(now_s))
        if self._answering:
            self._add(self._answering.finish(now_s))
        if self._is_deciding and (decision := self._decide("end")).reason not in NOBODY:
            self._settled = decision
        self._tell_decision()
        return self._events

    @property
    def _waiting_in_buffer(self) -> int:
        return self._buffer.waiting * RATE_HZ // self._sample_rate

    @property
    def _waiting(self) -> int:
        return self._samples - self._runner.samples_heard + self._waiting_in_buffer

    def _checked(self, chunk: Chunk) -> Chunk:
        """Floats are refused before anything hears them, so that the call can go on."""
        if self._has_finished:
            raise AudioError("the monitor has finished: make a new one for more audio")
        data, encoding = as_bytes(chunk, self._encoding)
        if encoding != "f32le":
            return chunk
        is_wire = not isinstance(chunk, np.ndarray) or chunk.dtype == np.uint8
        samples = decode(self._whole_floats(bytes(data)) if self._whole_floats and is_wire else bytes(data), encoding)
        check_level(samples)
        return samples

    def _plan_check(self) -> None:
        packets, rate = self._packets, self._sample_rate
        pass_due = math.ceil(self._pass_due_s * _PACKETS_PER_S - 1e-6)
        self._packets_due = due = max(packets + 1, min(packets + _PACKETS_PER_CHECK, pass_due))
        self._buffer.expect(-packets * rate // _PACKETS_PER_S - -due * rate // _PACKETS_PER_S)

    def _check(self, samples: Floats) -> None:
        if self._resampler:
            samples = self._resampler.process(samples)
        elif not samples.flags.carray:  # Each other layout would be compiled anew.
            samples = samples.copy()
        start_s, now_s = self._samples / RATE_HZ, self._packets / _PACKETS_PER_S
        self._samples += len(samples)
        self._unheard.append(samples)
        if not self._activity.is_speaking and (index := self._onsets.find(samples)) >= 0:
            onset_s = start_s + index / RATE_HZ
            self._watch_until_s = onset_s + _ONSET_WATCH_S
            self._pass_due_s = min(self._pass_due_s, self._row_due_s(onset_s + self._settings.min_speech_s - HOP_S / 2))
        tones = self._tones.process(samples, after_speech=now_s - self._last_speech_s < _AFTER_SPEECH_S)
        if self._answering and not tones:  # One that was just named still stands over the rows before it.
            self._answering.tone_since_s = self._tones.sounding_since_s
        if tones or now_s >= self._pass_due_s - 1e-6:
            self._pass()
            self._add_tones(tones)
            self._tell_decision()
            self._pass_due_s = self._next_pass_s(now_s)

    def _row_due_s(self, end_s: float) -> float:
        """When the first row that ends at or after this time will be complete."""
        return math.ceil(end_s / self._hop_s - 1e-6) * self._hop_s + _ROW_LAG_S

    def _pass(self) -> None:
        unheard, self._unheard, caller = self._unheard, [], self.caller
        caller.push(unheard[0] if len(unheard) == 1 else np.concatenate(unheard))
        if self._is_deciding:
            frames, self._evidence = caller.add_to(self._evidence)
        else:
            frames = caller.pull()
            if caller.new_from is not None:  # The voice that was labelled was not the caller's.
                self._evidence, self._settled, self._is_deciding = Evidence(self._runner.head), None, True
                self._evidence.add(frames[caller.new_from :])
        if len(frames):
            self._follow_speech(frames)
            if self._last_speech_s > self._rows_end_s - (len(frames) - 0.5) * self._hop_s:
                self._follow_speakers(frames)
        if self._is_deciding and (reason := self._rule.reason_to_stop(self._evidence, self._runner.time_s)):
            self._settled = self._decide(reason)
            self._is_deciding = self._settled.label == UNKNOWN  # Later speech may be clearer.
            if self._is_deciding:
                self._evidence = Evidence(self._runner.head)
        if self._on_frames is not None and len(frames):
            self._tell_decision()
            self._on_frames(frames)

    def _follow_speech(self, frames: Frames) -> None:
        activity, threshold, hop_s = self._activity, self._settings.threshold, self._hop_s
        answering = self._answering if self.answered_by is None else None
        row, background = self._runner.rows_seen - len(frames), 0.0
        if answering:
            answering.hear_ringing(self._tones.ringing_until_s)
        is_music = (frames.music >= 0.5).tolist() if answering else []
        for index, (speech, power, is_in_doubt) in enumerate(rate_rows(frames, self.caller.min_level_db)):
            end_s = (row + index + 1) * hop_s
            if event := activity.hear(end_s - hop_s, end_s, speech, is_in_doubt > 0):
                self._events.append(event)
            if speech >= threshold:
                self._last_speech_s = end_s
            elif power > background and speech < threshold * _MAX_BACKGROUND_SPEECH and not activity.is_speaking:
                background = power
            if answering:
                if is_music[index]:
                    answering.hear_ringing(end_s)
                self._add(answering.hear(end_s, hop_s, speech >= threshold))
        self._onsets.add_background(background, len(frames) * hop_s)
        self._rows_end_s = self._runner.rows_seen * hop_s

    def _follow_speakers(self, frames: Frames) -> None:
        for time_s in self._changes.add(frames) if self._changes else ():
            self._events.append(Event("speaker_change", time_s))
            self.decide_afresh()

    def _next_pass_s(self, now_s: float) -> float:
        activity, due_s = self._activity, now_s + _MAX_PASS_GAP_S
        if now_s < self.pass_wanted_at_s:
            due_s = min(due_s, self.pass_wanted_at_s)
        if activity.change_due_s is not None:
            due_s = min(due_s, self._row_due_s(max(activity.change_due_s, self._rows_end_s + self._hop_s)))
        elif activity.is_speaking:
            due_s = min(due_s, self._row_due_s(self._rows_end_s + max(self._settings.min_silence_s, self._hop_s)))
        elif self._rows_end_s < self._watch_until_s:
            due_s = min(due_s, self._row_due_s(self._rows_end_s + max(self._settings.min_speech_s, self._hop_s)))
        if now_s - self._last_speech_s < _UNDECIDED_PAUSE_S:
            if self._is_deciding and not (self._told or self._settled):
                due_s = min(due_s, now_s + self._rule.next_check_in_s(self._evidence, now_s))
            if self._answering and not self._answering.answer:
                due_s = min(due_s, now_s + _ANSWERING_PASS_GAP_S)
        return due_s

    def _add(self, event: Event | None) -> None:
        if event:
            self._events.append(event)

    def _add_tones(self, events: list[Event]) -> None:
        for event in filterfalse(self.caller.is_echo, events):
            if event.type != "dtmf" or self._keys.is_new(event, is_in_band=True):
                self._events.append(event)
            if self._answering:
                self._add(self._answering.hear_tone(event, self._samples / RATE_HZ))

    @property
    def _may_tell(self) -> bool:
        return self._answering is None or self._answering.answer in ("human", "unknown")

    def _decide(self, reason: Reason) -> Decision:
        return decide(self._evidence, self._runner, reason, self._rule.min_confidence, self.caller.faint_s)

    def _tell_decision(self) -> None:
        if self._settled and self._may_tell:
            decision, self._settled = self._settled, None
            if not self._told or decision.label not in (UNKNOWN, self._told.label):
                self._told = decision
                self._events.append(Event("decision", round(decision.time_s, 3), decision.label, decision.confidence))
