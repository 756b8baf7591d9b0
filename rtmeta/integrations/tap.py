"""Listen in on audio that is on its way to something else."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress
from typing import TypeVar

import numpy as np

from rtmeta.core.buffer import Chunk
from rtmeta.core.decision import DEFAULT_MAX_SPEECH_S, DEFAULT_MIN_LEVEL_DB, Decision
from rtmeta.engine import Engine, default_engine
from rtmeta.tasks.stream import Stream
from rtmeta.telephony.protocols.events import AudioFormat
from rtmeta.telephony.transcode import Transcoder, open_transcoder
from rtmeta.warmup import warm_up

_Chunk = TypeVar("_Chunk", bound=Chunk)
_MAX_STALL_S = 0.4


class Tap:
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
        self._min_confidence, self._max_speech_s, self._min_level_db = min_confidence, max_speech_s, min_level_db
        self._format: tuple[str, int, int] | None = None
        self._transcode: Transcoder | None = None
        self._stream = self._open(AudioFormat("s16le", 8000))  # Bad options fail here, not in a call.
        self._early_prompts: list[tuple[Chunk, int, str]] = []  # They wait until the voice's format is known.
        self._heard_at_s, self._is_prompt_in_step = 0.0, True
        self._has_hint = asyncio.Event()
        warm_up(self._engine)

    def _open(self, wire: AudioFormat) -> Stream:
        heard, self._transcode = open_transcoder(wire)
        return self._engine.stream(
            heard.sample_rate,
            heard.encoding,
            min_confidence=self._min_confidence,
            max_speech_s=self._max_speech_s,
            no_speech_timeout_s=None,
            min_level_db=self._min_level_db,
        )

    def hear(self, chunk: Chunk, sample_rate: int, *, encoding: str = "s16le", channels: int = 1) -> Decision | None:
        """Returns the hint once, as it settles. Of interleaved channels in bytes, it hears the first."""
        if (wire := (encoding, sample_rate, channels)) != self._format:
            is_playing, self._stream, self._format = self.prompt_playing, self._open(AudioFormat(*wire)), wire
            self._stream.prompt_playing = is_playing
            for prompt, prompt_rate, prompt_encoding in self._early_prompts:
                self._stream.push_prompt(prompt, sample_rate=prompt_rate, encoding=prompt_encoding)
            self._early_prompts.clear()
        if self.prompt_playing:
            self._check_for_stall()
        is_settled = self._stream.push(self._transcode(bytes(chunk)) if self._transcode else chunk)
        return self.finish() if is_settled else None

    def push_prompt(self, chunk: Chunk, sample_rate: int, *, encoding: str = "s16le", channels: int = 1) -> None:
        """What the agent says, as it is played or ahead of that, so that its echo is not taken for the user."""
        if not self._is_prompt_in_step:
            return
        if channels != 1 and (first_channel := open_transcoder(AudioFormat(encoding, sample_rate, channels))[1]):
            chunk = first_channel(bytes(chunk))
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
        self.hint = self._stream.finish()
        self._has_hint.set()
        return self.hint

    def reset(self) -> None:
        """Listen afresh, as when the phone is handed to someone else."""
        self.hint = None
        self._stream.reset()
        self._has_hint.clear()

    async def wait(self, timeout_s: float | None = None) -> Decision:
        """The hint or, after `timeout_s`, the decision so far; listening then goes on."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_hint.wait(), timeout_s)
        return self._stream.current

    async def pass_through(
        self, chunks: AsyncIterable[_Chunk], *, sample_rate: int, encoding: str = "s16le"
    ) -> AsyncIterator[tuple[_Chunk, Decision | None]]:
        """Yield each chunk, untouched and at once, with the hint: None until it settles."""
        try:
            async for chunk in chunks:
                self.hear(chunk, sample_rate, encoding=encoding)
                yield chunk, self.hint
        finally:
            self.finish()
