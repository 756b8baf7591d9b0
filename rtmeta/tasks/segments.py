"""What a timeline is made of."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from rtmeta.audio.channels import similar_speech

NON_SPEECH = "non-speech"
Sound = Literal["speech", "music", "noise", "silence"]


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of one channel. A channel's segments follow each other with no gap, from its start to its end."""

    start_s: float
    end_s: float
    label: str
    """One of the model's labels, "unknown" or "non-speech"."""
    confidence: float
    """That the leading one of the model's labels is right. As in a `Decision`, no speech leaves it at chance."""
    channel: int = 0
    sound: Sound = field(default="speech", compare=False, kw_only=True)
    """What a "non-speech" stretch holds. Silence is under -50 dBFS, and noise is any other sound but music."""
    speaker: str | None = field(default=None, kw_only=True)
    """With `diarize`: "speaker_1" and so on, in order of speaking, or an enrolled name. None for non-speech."""
    overlap: str | None = field(default=None, kw_only=True)
    """With `diarize`: the second speaker, where two speak at once. The label is `speaker`'s."""


@dataclass(frozen=True)
class Share:
    channel: int
    label: str
    speech_s: float
    share: float
    """Of the channel's speaking time, which includes "unknown"."""
    speaker: str | None = None


def _in_order(total: tuple[tuple[str | None, str], float]) -> str:
    """Speakers stay in order of speaking."""
    speaker, label = total[0]
    return "" if speaker else label


def _with_second_speakers(segments: Sequence[Segment]) -> Iterator[Segment]:
    """An overlap comes twice: once for each of its speakers."""
    own = {(segment.channel, segment.speaker): segment for segment in segments}
    for segment in segments:
        yield segment
        if segment.overlap and (other := own.get((segment.channel, segment.overlap))):
            yield replace(other, start_s=segment.start_s, end_s=segment.end_s, overlap=segment.speaker)


def speaking_turns(segments: Sequence[Segment]) -> list[Segment]:
    """The speech, by channel and start. Each speaker's turn is whole, and so two may overlap."""
    turns, latest = list[Segment](), dict[tuple[int, str | None], int]()
    for segment in _with_second_speakers(segments):
        place = latest.get(key := (segment.channel, segment.speaker))
        if segment.speaker and place is not None and turns[place].end_s == segment.start_s:
            turns[place] = replace(turns[place], end_s=segment.end_s)
        elif segment.label != NON_SPEECH:
            latest[key] = len(turns)
            turns.append(replace(segment, overlap=None))
    return turns


def speaking_shares(segments: Iterable[Segment]) -> list[Share]:
    """Each label's part of the speaking time, per channel; or each speaker's, in a timeline that has them.

    An overlap counts for both of its speakers.

    >>> talk = [Segment(0, 3, "female", 0.99), Segment(3, 9, "non-speech", 0.5), Segment(9, 10, "male", 0.97)]
    >>> [(share.label, share.share) for share in speaking_shares(talk)]
    [('female', 0.75), ('male', 0.25)]
    """
    seconds: dict[int, dict[tuple[str | None, str], float]] = defaultdict(lambda: defaultdict(float))
    for segment in _with_second_speakers(list(segments)):
        if segment.label != NON_SPEECH:
            seconds[segment.channel][segment.speaker, segment.label] += segment.end_s - segment.start_s
    return [
        Share(channel, label, round(speech_s, 3), speech_s / sum(by_label.values()), speaker)
        for channel, by_label in sorted(seconds.items())
        for (speaker, label), speech_s in sorted(by_label.items(), key=_in_order)
    ]


def same_timeline(first: Iterable[Segment], second: Iterable[Segment]) -> bool:
    """Whether two channels give each label about the same time."""
    unnamed = ([replace(segment, speaker=None, overlap=None) for segment in side] for side in (first, second))
    one, other = ({share.label: share.speech_s for share in speaking_shares(side)} for side in unnamed)
    return all(similar_speech(one.get(label, 0), other.get(label, 0)) for label in one | other)


def by_channel(segments: Iterable[Segment]) -> dict[int, list[Segment]]:
    timelines: dict[int, list[Segment]] = {}
    for segment in segments:
        timelines.setdefault(segment.channel, []).append(segment)
    return timelines
