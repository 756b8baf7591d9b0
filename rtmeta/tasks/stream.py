"""A live call: bytes in, one early decision out."""

import copy
import math
from collections.abc import Callable

from rtmeta.core.buffer import Chunk, SampleBuffer
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import Decision
from rtmeta.core.errors import AudioError
from rtmeta.core.runner import Runner
from rtmeta.tasks.decision import StoppingRule, decide
from rtmeta.tasks.votes import Evidence, Trace

_PACKETS_PER_S = 50  # Checks fall on the 20 ms grid of telephone packets, so that none waits for the next.


class Stream:
    """Belongs to one call and one thread at a time. Make one with `Engine.stream`.

    Audio waits in a ring buffer until the next *check*, whose time depends only on the audio before it. So most
    pushes only copy, and the same bytes give the same decision at the same audio time however they are cut.
    """

    def __init__(
        self,
        open_runner: Callable[[int], Runner],
        sample_rate: int,
        encoding: str,
        rule: StoppingRule,
        on_frames: Callable[[Trace], object] | None,
    ) -> None:
        self._open_runner, self._sample_rate, self._rule, self._on_frames = open_runner, sample_rate, rule, on_frames
        self._buffer = SampleBuffer(sample_rate, encoding)
        self._start()

    def _start(self) -> None:
        self._runner = self._open_runner(self._sample_rate)
        self._evidence = Evidence(self._runner.head)
        self._decision: Decision | None = None
        self._plan_check()

    def push(self, chunk: Chunk) -> Decision | None:
        """Hear bytes in the stream's encoding, or an int16 or float array. Returns the decision once, as it settles."""
        buffer = self._buffer
        if type(chunk) is bytes and len(chunk) < buffer.room:
            buffer.hold(chunk)
            return None
        if self._decision:
            buffer.discard(chunk)
            return None
        for block in buffer.push(chunk):
            try:
                self._hear(block)
            except AudioError:
                self.reset()
                raise
            if reason := self._rule.reason_to_stop(self._evidence, self._runner.time_s):
                return self._settle(decide(self._evidence, self._runner, reason, self._rule.min_confidence))
            self._plan_check()
        return None

    def _hear(self, samples: Floats) -> None:
        frames = self._runner.process(samples)
        self._evidence.add(frames)
        if self._on_frames is not None and frames.is_kept.any():
            self._on_frames(Trace(frames))

    def _plan_check(self) -> None:
        heard, rate = self._runner.samples_heard, self._sample_rate
        gap_s = self._rule.next_check_in_s(self._evidence, heard / rate)
        packets = heard * _PACKETS_PER_S // rate + max(1, math.ceil(gap_s * _PACKETS_PER_S - 1e-6))
        self._buffer.expect(-(-packets * rate // _PACKETS_PER_S) - heard)

    def _settle(self, decision: Decision) -> Decision:
        self._buffer.discard()
        self._decision = decision
        return decision

    @property
    def bytes_to_check(self) -> int:
        """No decision can come before this many more bytes, so a server need not wake for fewer. 0 if not known."""
        return self._buffer.room

    @property
    def current(self) -> Decision:
        """What `finish` would answer now. Reading it changes nothing."""
        if self._decision:
            return self._decision
        head = self._runner.head
        runner, evidence = copy.deepcopy((self._runner, self._evidence), {id(head): head})
        evidence.add(runner.process(self._buffer.peek()))
        return decide(evidence, runner, "end", self._rule.min_confidence)

    def finish(self) -> Decision:
        """The decision that settled, or else the best one on all that was pushed. It stays until `reset`."""
        if self._decision:
            return self._decision
        self._hear(self._buffer.peek())
        return self._settle(decide(self._evidence, self._runner, "end", self._rule.min_confidence))

    def reset(self) -> None:
        """Listen afresh, as after the IVR's own prompt. A sample cut by the last chunk is completed by the next."""
        self._buffer.discard()
        self._start()
