"""A live call: bytes in, one early decision out."""

import copy
import math
from collections.abc import Callable

from rtmeta.core.buffer import Chunk, SampleBuffer
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import Decision, Reason
from rtmeta.core.errors import AudioError
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.pcm import energy
from rtmeta.core.runner import Runner
from rtmeta.tasks.caller import Caller
from rtmeta.tasks.decision import StoppingRule, decide
from rtmeta.tasks.votes import Evidence, Trace

_PACKETS_PER_S = 50  # Checks fall on the 20 ms grid of telephone packets, so that none waits for the next.
_MAX_WAIT_S = 0.7
_ONSET_S = 0.06  # Of the sound before a first word, about this much passes PowerDiff and is not speech.


class Stream:
    """Belongs to one call and one thread at a time. Make one with `Engine.stream`.

    Audio waits in a buffer until the next *check*, whose time depends only on the audio before it. So most
    pushes only copy, and the same bytes give the same decision at the same audio time however they are cut.
    """

    def __init__(
        self,
        open_runner: Callable[[int], Runner],
        sample_rate: int,
        encoding: str,
        rule: StoppingRule,
        on_frames: Callable[[Trace], object] | None,
        min_level_db: float | None,
    ) -> None:
        self._open_runner, self._sample_rate, self._rule, self._on_frames = open_runner, sample_rate, rule, on_frames
        self._encoding, self._buffer = encoding, SampleBuffer(encoding)
        self.caller = Caller(open_runner(sample_rate), min_level_db)
        self.on_rows: Callable[[Frames], object] | None = None
        """Called with every batch of rows, the skipped ones too."""
        hops = self.caller.runner.model.spec.hops
        self._row_s = hops * HOP_S * (hops > 1)  # Single frames are thinned, so their count tells nothing.
        self._floor_energy = 10 ** (self.caller.min_level_db / 10) * self._row_s * sample_rate  # of one row
        self._least_speech_s = min(self.caller.runner.head.stopping.min_speech_s, rule.max_speech_s) - 1e-6
        self._start()

    def _start(self) -> None:
        self._runner = self.caller.runner
        self._evidence = Evidence(self._runner.head)
        self._decision: Decision | None = None
        self._waiting_s = self._weighed_at_s = 0.0  # The first is the audible sound that the network has yet to hear.
        self._plan_check()

    def push(self, chunk: Chunk) -> Decision | None:
        """Hear bytes in the stream's encoding, or an int16 or float array. Returns the decision once, as it settles."""
        buffer, caller, settled = self._buffer, self.caller, None
        if type(chunk) is bytes and len(chunk) < buffer.room:
            buffer.hold(chunk)
            return None
        if self._decision and not caller.has_prompt:
            buffer.discard(chunk)
            return None
        for block in buffer.push(chunk):
            if self._decision:  # A prompt must stay in step, for after a reset.
                caller.skip(block)
                continue
            if reason := self._check(block):
                settled = self._decision = self._decide(caller, self._evidence, reason)
                if not caller.has_prompt:
                    buffer.discard()
                    break
            else:
                self._plan_check()
        return settled

    def push_prompt(self, chunk: Chunk, *, sample_rate: int | None = None, encoding: str | None = None) -> None:
        """What is played to the caller, so that its echo gets no label and a caller who barges in still does.

        It plays from now, or when what was pushed before it ends. Its format is the stream's unless given.
        """
        self.caller.push_prompt(
            chunk, encoding or self._encoding, sample_rate or self._sample_rate, self._buffer.waiting
        )

    def clear_prompt(self) -> None:
        """The prompt was cut short: what was pushed and has not yet played never will."""
        self.caller.clear_prompt(self._buffer.waiting)

    @property
    def prompt_playing(self) -> bool:
        """Set it while a prompt plays whose audio you do not have."""
        return self.caller.prompt_playing

    @prompt_playing.setter
    def prompt_playing(self, is_playing: bool) -> None:
        self.caller.set_prompt_playing(is_playing, self._buffer.waiting)

    def _check(self, samples: Floats) -> Reason | None:
        """The network costs more by the call than by the row, so it waits out a sound too young or faint to settle."""
        runner, rule, rows_before = self._runner, self._rule, self._runner.rows_waiting
        self._hear(samples)
        if self._row_s:
            new_s = (runner.rows_waiting - rows_before) * self._row_s * (energy(samples) >= self._floor_energy)
            self._waiting_s += new_s
            is_young = (self._evidence.speech_s or -_ONSET_S) + self._waiting_s < self._least_speech_s
            may_wait = (is_young and new_s) or not (self._waiting_s or self._evidence.speech_s)
            is_recent = runner.time_s - self._weighed_at_s < _MAX_WAIT_S
            if may_wait and is_recent and not rule.reason_to_stop(self._evidence, runner.time_s):
                return None
        self._weigh()
        return rule.reason_to_stop(self._evidence, runner.time_s)

    def _hear(self, samples: Floats) -> None:
        try:
            self.caller.push(samples)
        except AudioError:
            self.caller.skip(samples)
            self.reset()
            raise

    def _weigh(self) -> None:
        self._waiting_s, self._weighed_at_s = 0.0, self._runner.time_s
        frames, self._evidence = self.caller.add_to(self._evidence)
        if self.on_rows is not None:
            self.on_rows(frames)
        if self._on_frames is not None and frames.is_kept.any():
            self._on_frames(Trace(frames))

    def _decide(self, caller: Caller, evidence: Evidence, reason: Reason) -> Decision:
        return decide(evidence, caller.runner, reason, self._rule.min_confidence, caller.faint_s)

    def _plan_check(self) -> None:
        heard, rate = self._runner.samples_heard, self._sample_rate
        gap_s = self._rule.next_check_in_s(self._evidence, heard / rate, self._waiting_s)
        packets = heard * _PACKETS_PER_S // rate + max(1, math.ceil(gap_s * _PACKETS_PER_S - 1e-6))
        self._buffer.expect(-(-packets * rate // _PACKETS_PER_S) - heard)

    @property
    def bytes_to_check(self) -> int:
        """No decision can come before this many more bytes, so a server need not wake for fewer. 0 if not known."""
        return 0 if self._decision else self._buffer.room

    @property
    def current(self) -> Decision:
        """What `finish` would answer now. Reading it changes nothing."""
        if self._decision:
            return self._decision
        head = self._runner.head
        caller, evidence = copy.deepcopy((self.caller, self._evidence), {id(head): head})
        caller.push(self._buffer.peek())
        return self._decide(caller, caller.add_to(evidence)[1], "end")

    def finish(self) -> Decision:
        """The decision that settled, or else the best one on all that was pushed. It stays until `reset`."""
        if not self._decision:
            self._hear(self._take_waiting())
            self._weigh()
            self._decision = self._decide(self.caller, self._evidence, "end")
        return self._decision

    def reset(self) -> None:
        """Listen afresh, as for the next answer. A sample cut by the last chunk is completed by the next."""
        self.caller.skip(self._take_waiting())
        self.caller.restart(self._open_runner(self._sample_rate))
        self._start()

    def _take_waiting(self) -> Floats:
        samples = self._buffer.peek()
        self._buffer.discard()
        return samples
