"""Listen in on audio that is on its way to something else."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress
from typing import Any

import numpy as np

from rtmeta.core.buffer import Chunk
from rtmeta.core.decision import DEFAULT_MAX_SPEECH_S, DEFAULT_MIN_LEVEL_DB, Decision
from rtmeta.engine import Engine, default_engine
from rtmeta.tasks.monitor import Monitor
from rtmeta.tasks.stream import Stream
from rtmeta.telephony.protocols.events import AudioFormat
from rtmeta.telephony.transcode import Transcoder, open_transcoder
from rtmeta.warmup import warm_up

_MAX_STALL_S = 0.4


class BaseTap[AnyStream: (Stream, Monitor)](ABC):
    """What is common to a tap on a stream and one on a monitor."""

    def __init__(
        self,
        engine: Engine | None = None,
        *,
        min_confidence: float | None = None,
        max_speech_s: float | None = DEFAULT_MAX_SPEECH_S,
        min_level_db: float | None = DEFAULT_MIN_LEVEL_DB,
    ) -> None:
        self.hint: Decision | None = None
        """The decision, once it has settled or the audio has ended."""
        self._engine = engine or default_engine()
        self._options: dict[str, Any] = {
            "min_confidence": min_confidence,
            "max_speech_s": max_speech_s,
            "min_level_db": min_level_db,
        }
        self._format: tuple[str, int, int] | None = None
        self._transcode: Transcoder | None = None
        self._stream: AnyStream = self._open(AudioFormat("s16le", 8000))  # Bad options fail here, not in a call.
        self._early_prompts: list[tuple[Chunk, int, str]] = []  # They wait until the voice's format is known.
        self._heard_at_s, self._is_prompt_in_step = 0.0, True
        self._has_hint = asyncio.Event()
        warm_up(self._engine)

    @abstractmethod
    def _open(self, heard: AudioFormat) -> AnyStream: ...

    @abstractmethod
    def _push(self, chunk: Chunk) -> Decision | None: ...

    @abstractmethod
    def _conclude(self) -> Decision: ...

    @abstractmethod
    def _restart(self) -> None: ...

    def hear(self, chunk: Chunk, sample_rate: int, *, encoding: str = "s16le", channels: int = 1) -> Decision | None:
        """Returns the hint once, as it settles. Of interleaved channels in bytes, it hears the first."""
        if (wire := (encoding, sample_rate, channels)) != self._format:
            heard, self._transcode = open_transcoder(AudioFormat(*wire))
            is_playing, self._stream, self._format = self.prompt_playing, self._open(heard), wire
            self._stream.prompt_playing = is_playing
            for prompt, prompt_rate, prompt_encoding in self._early_prompts:
                self._stream.push_prompt(prompt, sample_rate=prompt_rate, encoding=prompt_encoding)
            self._early_prompts.clear()
        if self.prompt_playing:
            self._check_for_stall()
        decision = self._push(self._transcode(bytes(chunk))[0] if self._transcode else chunk)
        return self._settle(decision) if decision and not self.hint else None

    def push_prompt(self, chunk: Chunk, sample_rate: int, *, encoding: str = "s16le", channels: int = 1) -> None:
        """What the agent says, as it is played or ahead of that, so that its echo is not taken for the user."""
        if not self._is_prompt_in_step:
            return
        if channels != 1 and (split := open_transcoder(AudioFormat(encoding, sample_rate, channels))[1]):
            chunk = split(bytes(chunk))[0]
        if self._format:
            self._stream.push_prompt(chunk, sample_rate=sample_rate, encoding=encoding)
        else:
            self._early_prompts.append(
                (chunk.copy() if isinstance(chunk, np.ndarray) else bytes(chunk), sample_rate, encoding)
            )

    def clear_prompt(self) -> None:
        """The agent was interrupted: what was pushed and not yet played never will be."""
        self._early_prompts.clear()
        self._stream.clear_prompt()

    @property
    def prompt_playing(self) -> bool:
        """Set it while the agent speaks."""
        return self._stream.prompt_playing

    @prompt_playing.setter
    def prompt_playing(self, is_playing: bool) -> None:
        if is_playing == self.prompt_playing:
            return
        if not is_playing:
            self._early_prompts.clear()
            self._check_for_stall()
        self._heard_at_s, self._is_prompt_in_step = time.monotonic(), True
        self._stream.prompt_playing = is_playing

    def _check_for_stall(self) -> None:
        """The prompt plays on while a microphone sends nothing, so the two can then no longer be lined up."""
        stall_s, self._heard_at_s = time.monotonic() - self._heard_at_s, time.monotonic()
        if stall_s > _MAX_STALL_S:
            self._is_prompt_in_step = False
            self.clear_prompt()
            self._stream.prompt_playing = False  # Begin again, with only the timing known.
            self._stream.prompt_playing = True

    def finish(self) -> Decision:
        """The hint, on what has been heard if it has not settled."""
        return self.hint or self._settle(self._conclude())

    def _settle(self, decision: Decision) -> Decision:
        self.hint = decision
        self._has_hint.set()
        return decision

    def reset(self) -> None:
        """Listen afresh, as when the phone is handed to someone else."""
        self.hint = None
        self._restart()
        self._has_hint.clear()

    async def wait(self, timeout_s: float | None = None) -> Decision:
        """The hint or, after `timeout_s`, the decision so far; listening then goes on."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_hint.wait(), timeout_s)
        return self.hint or self._stream.current

    async def pass_through[AnyChunk: Chunk](
        self, chunks: AsyncIterable[AnyChunk], *, sample_rate: int, encoding: str = "s16le"
    ) -> AsyncIterator[tuple[AnyChunk, Decision | None]]:
        """Yield each chunk, untouched and at once, with the hint: None until it settles."""
        try:
            async for chunk in chunks:
                self.hear(chunk, sample_rate, encoding=encoding)
                yield chunk, self.hint
        finally:
            self.finish()


class Tap(BaseTap[Stream]):
    """Hears one voice inside an event loop. It waits for speech for ever, since an agent often speaks first.

    Make the first tap before calls arrive: that one loads the model and compiles the front end.

    >>> async def silence():
    ...     yield bytes(640)
    >>> async def main():
    ...     tap = Tap()
    ...     heard = [(len(chunk), hint) async for chunk, hint in tap.pass_through(silence(), sample_rate=16000)]
    ...     return heard, (await tap.wait()).label
    >>> asyncio.run(main())
    ([(640, None)], 'unknown')
    """

    def _open(self, heard: AudioFormat) -> Stream:
        return self._engine.stream(heard.sample_rate, heard.encoding, no_speech_timeout_s=None, **self._options)

    def _push(self, chunk: Chunk) -> Decision | None:
        return self._stream.push(chunk)

    def _conclude(self) -> Decision:
        return self._stream.finish()

    def _restart(self) -> None:
        self._stream.reset()
