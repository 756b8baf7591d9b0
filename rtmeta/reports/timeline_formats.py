"""A timeline as text, for people and for other programs."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import PurePath

from rtmeta.core.errors import OptionError
from rtmeta.output import csv_lines, percent, printable
from rtmeta.tasks.segments import NON_SPEECH, Segment, Share, by_channel, speaking_shares


def format_timeline(segments: Sequence[Segment], kind: str, audio_path: str = "audio") -> str:
    """`kind` is table, json, csv, rttm or textgrid. RTTM names the recording after `audio_path`."""
    match kind:
        case "table":
            return _as_table(segments)
        case "json":
            return _as_json(segments)
        case "csv":
            return _as_csv(segments, Segment)
        case "rttm":
            return _as_rttm(segments, audio_path)
        case "textgrid":
            return _as_textgrid(segments)
    raise OptionError(f"a timeline comes as table, json, csv, rttm or textgrid, not {kind!r}")


def format_shares(segments: Sequence[Segment], kind: str) -> str:
    """Each label's share of the speaking time, as table, json or csv."""
    shares = speaking_shares(segments)
    match kind:
        case "table":
            return _shares_table(shares)
        case "json":
            return _as_json(shares)
        case "csv":
            return _as_csv(shares, Share)
    raise OptionError(f"shares come as table, json or csv, not {kind!r}")


def _as_json(records: Sequence[Segment] | Sequence[Share]) -> str:
    return "".join(json.dumps(asdict(record)) + "\n" for record in records)


def _as_csv(records: Sequence[Segment] | Sequence[Share], kind: type[Segment | Share]) -> str:
    names = [field.name for field in fields(kind)]
    rows = ([round(v, 4) if isinstance(v, float) else v for v in asdict(record).values()] for record in records)
    return csv_lines([names]) + csv_lines(rows)


def _as_table(segments: Sequence[Segment]) -> str:
    width = max(len(label) for label in [NON_SPEECH, *(segment.label for segment in segments)])
    lines = [f"channel  {'start':>10}  {'end':>10}  {'label':<{width}}  confidence"]
    for s in segments:
        confidence = "" if s.label == NON_SPEECH else percent(s.confidence)
        lines.append(
            f"{s.channel:>7}  {_clock(s.start_s):>10}  {_clock(s.end_s):>10}  {s.label:<{width}}  {confidence:>10}"
        )
    return "".join(f"{printable(line).rstrip()}\n" for line in lines) + "\n" + _shares_table(speaking_shares(segments))


def _shares_table(shares: Sequence[Share]) -> str:
    if not shares:
        return "No speech.\n"
    width = max(len(label) for label in ["label", *(share.label for share in shares)])
    lines = [f"channel  {'label':<{width}}  {'speaking':>10}   share"]
    lines += [f"{s.channel:>7}  {s.label:<{width}}  {_clock(s.speech_s):>10}  {s.share:>6.1%}" for s in shares]
    return "".join(f"{printable(line)}\n" for line in lines)


def _clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{hundredths / 100:05.2f}"


def _as_rttm(segments: Sequence[Segment], audio_path: str) -> str:
    """NIST's RTTM lists speech only, counts channels from 1, and has no way to quote a space."""
    recording = _one_word(PurePath(audio_path).stem)
    return "".join(
        f"SPEAKER {recording} {s.channel + 1} {s.start_s:.3f} {s.end_s - s.start_s:.3f} "
        f"<NA> <NA> {_one_word(s.label)} {s.confidence:.4f} <NA>\n"
        for s in segments
        if s.label != NON_SPEECH
    )


def _one_word(text: str) -> str:
    return printable(re.sub(r"\s", "_", text))


def _as_textgrid(segments: Sequence[Segment]) -> str:
    """Praat's long text format, with an interval tier per channel."""
    timelines = by_channel(segments)
    span = ["xmin = 0", f"xmax = {max((segment.end_s for segment in segments), default=0)}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span]
    lines += ["tiers? <exists>", f"size = {len(timelines)}", "item []:"]
    for tier, (channel, timeline) in enumerate(timelines.items(), 1):
        about = ['class = "IntervalTier"', f'name = "channel {channel}"', *span, f"intervals: size = {len(timeline)}"]
        lines += [f"    item [{tier}]:", *(" " * 8 + line for line in about)]
        for number, segment in enumerate(timeline, 1):
            text = segment.label.replace('"', '""')
            about = [f"xmin = {segment.start_s}", f"xmax = {segment.end_s}", f'text = "{text}"']
            lines += [f"        intervals [{number}]:", *(" " * 12 + line for line in about)]
    return "\n".join(lines) + "\n"
