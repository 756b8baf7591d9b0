"""The work of `rtmeta analyze`: each file is decoded once, for every model and channel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from rtmeta import Engine, Error
from rtmeta.audio.channels import ChannelSimilarity, same_answer
from rtmeta.audio.files import open_audio
from rtmeta.audio.recording import Recording
from rtmeta.cli.options import source_arguments
from rtmeta.cli.rows import Row, RowFormat
from rtmeta.overwriting import STDIN
from rtmeta.tasks.recordings import decide_channels
from rtmeta.workers import LoadsLazily


@dataclass
class Analyzer(LoadsLazily):
    models: Sequence[str]
    sample_rate: int | None = None
    encoding: str | None = None
    channel: int | None = None
    downmix: bool = False
    min_confidence: float | None = None
    sampling_rate: float | None = None
    exclude: Path | None = None

    @cached_property
    def engines(self) -> list[Engine]:
        return [Engine(model, sampling_rate=self.sampling_rate) for model in self.models]

    @cached_property
    def leave_out(self) -> Callable[[Recording], Recording]:
        if self.exclude is None:
            return lambda recording: recording
        from rtmeta.speakers import Speakers
        from rtmeta.speakers.calls import without
        from rtmeta.speakers.scoring import PartyScorer

        return partial(without, excluded=PartyScorer(Speakers.load(self.exclude)), channel=self.channel)

    @contextmanager
    def opened(self, path: str) -> Iterator[Recording]:
        """With the path in any error."""
        is_pipe, source = path == STDIN, source_arguments(path, self.sample_rate, self.encoding)
        try:
            with open_audio(**source, live=is_pipe, downmix=self.downmix) as recording:
                yield self.leave_out(recording)
        except Error as error:
            raise Error(f"{'standard input' if is_pipe else path}: {error}") from error

    def lines(self, row_format: RowFormat, path: str) -> str:
        return row_format.lines(self.whole_file(path))

    def whole_file(self, path: str) -> list[Row]:
        with self.opened(path) as recording:
            channels = recording.select(self.channel)
            similarity = ChannelSimilarity(recording.channels, recording.sample_rate)
            classifiers = [(engine, engine.min_confidence(self.min_confidence)) for engine in self.engines]
            found = decide_channels(recording, channels, classifiers, similarity.add)
        decisions = dict(zip(channels, found, strict=True))
        return [
            Row(path, channel, model, decision)
            for channel in similarity.distinct(
                channels, lambda a, b: all(map(same_answer, decisions[a], decisions[b], strict=True))
            )
            for model, decision in zip(self.models, decisions[channel], strict=True)
        ]

    def pipe(self) -> Iterator[Row]:
        """Each answer as soon as it is known. Reading stops with the last."""
        with self.opened(STDIN) as recording:
            similarity, told = ChannelSimilarity(recording.channels, recording.sample_rate), list[Row]()
            # A stream for each model: a shared pass would end with the first answer, and a pipe is one call.
            streams = {
                (channel, model): engine.stream(recording.sample_rate, "f32le", min_confidence=self.min_confidence)
                for channel in recording.select(self.channel)
                for model, engine in zip(self.models, self.engines, strict=True)
            }
            while streams:
                if (block := next(recording.blocks, None)) is not None:
                    similarity.add(block)
                for (channel, model), stream in list(streams.items()):
                    if decision := stream.finish() if block is None else stream.push(block[:, channel]):
                        del streams[channel, model]
                        twins = [row for row in told if row.model == model and row.decision.label == decision.label]
                        if not any(similarity.are_alike(twin.channel, channel) for twin in twins):
                            told.append(Row(STDIN, channel, model, decision))
                            yield told[-1]
