"""Enrolled speakers on a call: name their turns, or leave them out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rtmeta.audio.files import Source
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import Decision
from rtmeta.core.resample import RATE_HZ, Resampler
from rtmeta.engine import Engine, default_engine
from rtmeta.overwriting import Place
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.parties import Span, diarized, party_of
from rtmeta.speakers.scoring import SURE_LOG_RATIO, PartyScorer
from rtmeta.speakers.windows import Window, joined, pieces
from rtmeta.tasks.recordings import open_source
from rtmeta.tasks.segments import Segment
from rtmeta.tasks.timeline import DEFAULTS
from rtmeta.tasks.turns import diarize_channels

_MOST_NAMING_S = 120
_LEAST_AGENT_LOG_RATIO, _SAME_AGENT_RANGE = 0.5, 1.0


def _others(channels: Sequence[Sequence[Window]], excluded: PartyScorer) -> Floats:
    """One excluded speaker is expected on a call: the best match, with any as good. Another must be a sure one."""
    found = [party for piece in channels for party in diarized(piece)]
    ratios = list(map(excluded.log_ratio, found))
    least = np.clip(max(ratios, default=0) - _SAME_AGENT_RANGE, _LEAST_AGENT_LOG_RATIO, SURE_LOG_RATIO)
    samples = np.column_stack(list(map(joined, channels)))
    kept = np.zeros_like(samples)
    for party, ratio in zip(found, ratios, strict=True):
        for span in party.spans if ratio < least else ():
            start, end = (round((time_s - channels[0][0].start_s) * RATE_HZ) for time_s in span)
            kept[start:end, party.channel] = samples[start:end, party.channel]
    return kept


def without(recording: Recording, excluded: PartyScorer, channel: int | None) -> Recording:
    """At 8 kHz, and silent except where someone else speaks. `channel` is the one that will be read, if not all."""
    recording.select(channel)
    return Recording(RATE_HZ, recording.channels, (_others(channels, excluded) for channels in pieces(recording)))


def analyze(
    source: Source,
    *,
    exclude: Speakers | Place,
    engine: Engine | None = None,
    sample_rate: int | None = None,
    encoding: str | None = None,
    channel: int | None = None,
    min_confidence: float | None = None,
) -> Decision:
    """`Engine.analyze` on all who are not among the enrolled speakers of `exclude`."""
    engine, excluded = engine or default_engine(), PartyScorer(Speakers.of(exclude))
    with open_source(source, sample_rate, encoding) as recording:
        return engine.analyze_recording(
            without(recording, excluded, channel), channel, engine.min_confidence(min_confidence)
        )


def _keeping(recording: Recording, kept: dict[int, list[NDArray[np.float16]]]) -> Iterator[Floats]:
    """A pipe can be read only once, and who spoke when is known only at its end."""
    rate = recording.sample_rate
    resamplers = {channel: Resampler(rate) for channel in kept if rate != RATE_HZ}
    for block in recording.blocks:
        yield block
        for channel, parts in kept.items():
            samples = resamplers[channel].process(block[:, channel]) if resamplers else block[:, channel]
            parts.append(samples.astype(np.float16))


def _names(timeline: Sequence[Segment], samples: Floats, scorer: PartyScorer) -> dict[str | None, str]:
    """For one channel's speakers. A name goes to the one who matches it best."""
    spans: dict[str, list[Span]] = {}
    for stretch in timeline:
        if stretch.speaker is not None:
            own = spans.setdefault(stretch.speaker, [])
            if (left_s := _MOST_NAMING_S - sum(end_s - start_s for start_s, end_s in own)) > 0.01:
                own.append((stretch.start_s, min(stretch.end_s, stretch.start_s + left_s)))
    matches = []
    for speaker, own in spans.items():
        if party := party_of(samples, own, 0):
            odds = scorer.log_odds(party)
            matches.append((odds.max(), scorer.speakers.names[odds.argmax()], speaker))
    owners = {name: speaker for odds, name, speaker in sorted(matches) if odds > SURE_LOG_RATIO}
    return {speaker: name for name, speaker in owners.items()}


def segment(
    source: Source,
    speakers: Speakers | Place,
    *,
    engine: Engine | None = None,
    sample_rate: int | None = None,
    encoding: str | None = None,
    channel: int | None = None,
    downmix: bool = False,
    min_confidence: float | None = None,
    max_speakers: int | None = None,
) -> list[Segment]:
    """`Engine.segment` with `diarize`, where a speaker who sounds like an enrolled one gets that name."""
    engine, scorer = engine or default_engine(), PartyScorer(Speakers.of(speakers))
    confidence = DEFAULTS.min_confidence if min_confidence is None else engine.min_confidence(min_confidence)
    with open_source(source, sample_rate, encoding, downmix) as recording:
        kept: dict[int, list[NDArray[np.float16]]] = {number: [] for number in recording.select(channel)}
        heard = replace(recording, blocks=_keeping(recording, kept))
        segments = diarize_channels(heard, channel, engine.runner, max_speakers, confidence)
    names: dict[str | None, str] = {}
    for number, parts in kept.items():
        if timeline := [each for each in segments if each.channel == number]:
            names |= _names(timeline, np.concatenate(parts), scorer)
    return [
        replace(each, speaker=names.get(each.speaker, each.speaker), overlap=names.get(each.overlap, each.overlap))
        for each in segments
    ]
