"""Which rows are the caller's: not the prompt's echo, and not a faint or distant voice.

A *voice* is speech at about one level. Its running level and nearness say whether it is the caller, and speech far
over that level begins another.
"""

import math

import numpy as np

from rtmeta.core.buffer import Chunk, as_bytes
from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.decision import DEFAULT_MIN_LEVEL_DB, Decision, Reason
from rtmeta.core.errors import OptionError
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.runner import Runner
from rtmeta.core.sampling import Marks
from rtmeta.core.spec import Head
from rtmeta.tasks.decision import StoppingRule, decide
from rtmeta.tasks.distance import DistanceMeter
from rtmeta.tasks.prompt import Prompt
from rtmeta.tasks.prompt_timing import PromptTiming
from rtmeta.tasks.votes import Evidence

# The floor rises by `_DISTANT_DB` as a voice's nearness falls from `_NEAR` to `_DISTANT`.
_NEAR, _DISTANT, _DISTANT_DB, _HYSTERESIS_DB = 0.95, 0.6, 16.0, 2.0
_MEASURE_OTHER_EVERY_S, _MEASURE_CALLER_EVERY_S = 0.4, 2.0  # for a model that cannot tell distance itself
_OVER_OTHER_DB, _OVER_CALLER_DB, _UNDER_DB = 12.0, 16.0, 15.0  # A row this far from a voice's level is not that voice.
_SYLLABLE_S, _TAIL_S = 0.2, 0.4  # A soft sound that short may be the start of a word, or that soon after one, its end.
_MEMORY_S = 1.5  # of speech, for the running means
_HOLD_PER_SPEECH_S, _MAX_HOLD_S = 10, 5.0  # A silent voice is forgotten, and a bang sooner than a sentence.
_SPEECH_S, _POWER, _NEARNESS, _LAST_S, _MEASURED_S, _IS_CALLER, _FAINT_S, _IS_MUTING = range(8)


@brief_kernel
def _is_present(voice: Doubles, min_level_db: float, was_caller: bool) -> bool:
    distance = min(max((_NEAR - voice[_NEARNESS]) / (_NEAR - _DISTANT), 0), 1)
    return bool(voice[_POWER] >= 10 ** ((min_level_db + _DISTANT_DB * distance - _HYSTERESIS_DB * was_caller) / 10))


@brief_kernel
def _mute_others(
    marks: Marks,
    logits: Floats,
    first_count: int,
    speech: int,
    near: int,
    min_level_db: float,
    voice: Doubles,
) -> int:
    """Returns the last row before which the caller turned out to be someone else, or -1."""
    new_from = -1
    for row in range(len(marks)):
        mark = marks[row]
        if not mark["is_kept"]:
            mark["is_fit"] = mark["is_fit"] and not voice[_IS_MUTING]
            continue
        outputs, voice[_IS_MUTING] = logits[mark["kept_count"] - first_count], False
        if speech >= 0 and not outputs[speech] >= 0:
            continue
        time_s, span_s = mark["frame"] * HOP_S, min(mark["span_frames"], 4) * HOP_S
        power, was_caller = mark["band_power"] + 1e-20, voice[_IS_CALLER] > 0
        is_forgotten = time_s - voice[_LAST_S] >= min(_MAX_HOLD_S, _HOLD_PER_SPEECH_S * voice[_SPEECH_S])
        rise_db = 0.0 if is_forgotten else 10 * np.log10(power / voice[_POWER])
        if is_forgotten or rise_db > (_OVER_CALLER_DB if was_caller else _OVER_OTHER_DB):
            if was_caller and not is_forgotten and voice[_SPEECH_S] >= _SYLLABLE_S:
                new_from = row
            voice[_SPEECH_S], voice[_NEARNESS], voice[_MEASURED_S], was_caller = 0, 1, -np.inf, False
        if rise_db < -_UNDER_DB:
            is_caller = was_caller and time_s - voice[_LAST_S] <= _TAIL_S
        else:
            voice[_SPEECH_S], voice[_LAST_S] = min(voice[_SPEECH_S] + span_s, _MEMORY_S), time_s
            voice[_POWER] += (power - voice[_POWER]) * span_s / voice[_SPEECH_S]
            if near >= 0:
                voice[_NEARNESS] += (1 / (1 + np.exp(-outputs[near])) - voice[_NEARNESS]) * span_s / voice[_SPEECH_S]
            voice[_IS_CALLER] = is_caller = _is_present(voice, min_level_db, was_caller)
            if was_caller and not is_caller and voice[_SPEECH_S] < _MEMORY_S:
                new_from = row
        if not is_caller:
            mark["is_kept"] = mark["is_fit"] = False
            voice[_IS_MUTING], voice[_FAINT_S] = True, voice[_FAINT_S] + span_s
    return new_from


def checked_level(min_level_db: float | None) -> float:
    if min_level_db is None:
        return -math.inf
    if not isinstance(min_level_db, (int, float, np.number)) or not min_level_db <= 0:
        raise OptionError(f"min_level_db must be a level in dBFS, 0 or less, or None, not {min_level_db!r}")
    return float(min_level_db)


class SideHead:
    """A further head's decision, from the rows that a stream or a monitor works out anyway and at the same checks."""

    def __init__(self, head: Head, rule: StoppingRule) -> None:
        self.evidence, self.rule = Evidence(head), rule
        self.decision: Decision | None = None

    def add(self, frames: Frames, caller: Caller) -> None:
        if self.decision is None:
            self.evidence = caller.added(frames, self.evidence)
            if reason := self.rule.reason_to_stop(self.evidence, caller.runner.time_s):
                self.finish(caller, reason)

    def finish(self, caller: Caller, reason: Reason = "end") -> Decision:
        self.decision = self.decision or decide(
            self.evidence, caller.runner, reason, self.rule.min_confidence, caller.faint_s
        )
        return self.decision


class Caller:
    """Stands before a runner, and gives its rows with all that is not the caller muted.

    `waiting` is how many samples have been heard and not yet pushed here: it places a prompt in time.
    """

    def __init__(self, runner: Runner, min_level_db: float | None = DEFAULT_MIN_LEVEL_DB) -> None:
        self.min_level_db = checked_level(min_level_db)
        self.prompt_playing = False
        self.follows_tones = False
        """Set it before any prompt, for `is_echo`."""
        self._prompt: Prompt | None = None
        self._timing: PromptTiming | None = None
        self._heard = 0
        self.side_heads: list[SideHead] = []
        self.restart(runner)

    def restart(self, runner: Runner) -> None:
        """With a fresh runner. What is known of the prompt and its echo stays."""
        self.runner, self._start_s = runner, self._heard / runner.sample_rate
        for side in self.side_heads:
            side.evidence, side.decision = Evidence(side.evidence.head), None
        self.new_from: int | None = None
        """The row of the last pull before which the caller turned out to be someone else."""
        self._voice = np.zeros(_IS_MUTING + 1)
        needs_meter = runner.model.spec.near_column < 0 and self.min_level_db > -math.inf
        self._meter = DistanceMeter(runner.sample_rate) if needs_meter else None

    @property
    def faint_s(self) -> float:
        """Speech that was too faint or distant."""
        return float(self._voice[_FAINT_S])

    @property
    def has_prompt(self) -> bool:
        """If so, audio that is not pushed must be skipped, to keep the prompt in step."""
        return self._prompt is not None or self._timing is not None

    def push(self, samples: Floats) -> None:
        self.runner.push(samples)
        self._heard += len(samples)
        if self._prompt is not None:
            self._prompt.hear(samples)
        if self._meter is not None:
            self._meter.push(samples)

    def skip(self, samples: Floats) -> None:
        """Let time pass, until a `restart`."""
        self._heard += len(samples)
        if self._prompt is not None:
            self._prompt.skip(samples)

    def pull(self) -> Frames:
        frames, voice, self.new_from = self.runner.pull(), self._voice, None
        echo_rows = self._prompt.mute_echo(frames, self._start_s) if self._prompt else 0
        if self._timing is not None:
            echo_rows += self._timing.mute_echo(frames, self._start_s)
        if not len(frames.logits):
            return frames
        if self.min_level_db == -math.inf:  # Every voice is the caller's.
            if echo_rows and not frames.is_kept.any():
                self.runner.forget()
            return frames
        columns, last_s = (frames.spec.speech_column, frames.spec.near_column), voice[_LAST_S]
        row = _mute_others(frames.marks, frames.logits, frames.first_count, *columns, self.min_level_db, voice)
        if self._meter and voice[_LAST_S] > last_s and self._is_found_distant(self._meter):
            frames, row = frames.muted(np.ones(len(frames), bool)), len(frames)
        if row >= 0:
            self.new_from = row
        # The network's memory of another voice would colour the caller's first words. One that tells distance needs
        # that memory of a faint voice, and is trained to put it aside.
        if echo_rows or self._meter:
            has_voice = voice[_LAST_S] > last_s
            if (has_voice and not voice[_IS_CALLER]) or (echo_rows and not has_voice):
                self.runner.forget()
        return frames

    def add_to(self, evidence: Evidence) -> tuple[Frames, Evidence]:
        """Pull, and add the rows to `evidence` and to each side head's."""
        frames = self.pull()
        for side in self.side_heads:
            side.add(frames, self)
        return frames, self.added(frames, evidence)

    def added(self, frames: Frames, evidence: Evidence) -> Evidence:
        """`evidence` with the last pull's rows, or a fresh one if the voice in that was not the caller's."""
        if self.new_from is not None:
            evidence, frames = Evidence(evidence.head), frames[self.new_from :]
        evidence.add(frames)
        return evidence

    def _is_found_distant(self, meter: DistanceMeter) -> bool:
        """Whether a voice that passed for the caller is not. It is measured only at levels where that matters."""
        speech_s, power, _, last_s, measured_s, is_caller = self._voice[:_FAINT_S].tolist()
        is_due = last_s - measured_s >= (_MEASURE_CALLER_EVERY_S if is_caller else _MEASURE_OTHER_EVERY_S)
        is_long_enough = speech_s >= self.runner.head.stopping.min_speech_s / 2
        if not (
            is_due and is_long_enough and 0 <= 10 * math.log10(power) - self.min_level_db < _DISTANT_DB - _HYSTERESIS_DB
        ):
            return False
        voice = self._voice
        voice[_NEARNESS], voice[_MEASURED_S] = meter.measure(), last_s
        if not is_caller or _is_present(voice, self.min_level_db, False):
            return False
        voice[_IS_CALLER], voice[_FAINT_S] = False, voice[_FAINT_S] + speech_s
        return True

    def push_prompt(self, chunk: Chunk, encoding: str, sample_rate: int, waiting: int) -> None:
        if self._prompt is None:
            self._prompt = Prompt(self.runner.sample_rate, self._heard, with_tones=self.follows_tones)
        if self._timing is not None and self._timing.is_playing:  # Its audio is known after all.
            self._prompt.start(round(self._timing.start_s * self.runner.sample_rate) - self._heard)
            self._timing = None
        if type(chunk) is not bytes:
            chunk, encoding = as_bytes(chunk, encoding)
        self._prompt.push(chunk, encoding, sample_rate, waiting)

    def is_echo(self, tone: Event) -> bool:
        """Of a key, tone or beep in the audio that has been pushed. Ask once for each."""
        return self._prompt is not None and self._prompt.explains(tone)

    def clear_prompt(self, waiting: int) -> None:
        if self._prompt is not None:
            self._prompt.clear(waiting)

    def set_prompt_playing(self, is_playing: bool, waiting: int) -> None:
        if bool(is_playing) == self.prompt_playing:
            return
        self.prompt_playing, timing, rate = bool(is_playing), self._timing, self.runner.sample_rate
        if not is_playing:
            if timing is not None and timing.is_playing:
                timing.end((self._heard + waiting) / rate)
        elif self._prompt is None or not self._prompt.is_ahead(waiting):
            if timing is not None and timing.may_echo_after(self._heard / rate):
                timing.end(math.inf)
            else:
                self._timing = PromptTiming((self._heard + waiting) / rate)
