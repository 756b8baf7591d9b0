"""Timelines and speaking shares as text, for people and for other programs."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from pathlib import PurePath
from typing import Any

from rtmeta.core.decision import UNKNOWN
from rtmeta.core.errors import OptionError
from rtmeta.output import csv_lines, percent, printable
from rtmeta.tasks.segments import NON_SPEECH, Segment, Share, by_channel, speaking_shares, speaking_turns

_Record = dict[str, Any]
_MAX_PATH_WIDTH = 80
_TOTAL = "total"


class TimelineFormat:
    """Gives the `lines` of each recording as it comes, and then an `ending`.

    `kind` is table, json, csv, rttm or textgrid. `with_paths` adds a path column, and the shares of all together.
    """

    def __init__(
        self,
        kind: str,
        paths: Sequence[str],
        labels: Sequence[str],
        *,
        only_shares: bool,
        with_paths: bool,
        with_speakers: bool = False,
    ) -> None:
        if only_shares and kind not in ("table", "json", "csv"):
            raise OptionError(f"shares come as table, json or csv, not {kind!r}")
        if kind == "textgrid" and len(paths) > 1:
            raise OptionError(f"a TextGrid holds one recording, not {len(paths)}")
        self._kind, self._only_shares, self._with_paths = kind, only_shares, with_paths
        self._left_out = () if with_speakers or kind == "json" else ("speaker", "overlap")
        self._path_width = min(_MAX_PATH_WIDTH, max(map(len, [*paths, _TOTAL])))
        self._label_width = max(map(len, [*labels, UNKNOWN, NON_SPEECH]))
        self._stems = Counter(PurePath(path).stem for path in paths if kind == "rttm")
        self._shares: list[_Record] = []
        self._columns: list[str] = []

    def lines(self, path: str, segments: Sequence[Segment]) -> str:
        if self._kind == "rttm":
            return _as_rttm(segments, stem if self._stems[stem := PurePath(path).stem] == 1 else path)
        if self._kind == "textgrid":
            return _as_textgrid(segments)
        shares = speaking_shares(segments)
        if self._with_paths and not shares:  # Or the recording would seem to have been left out.
            shares = [Share(0, NON_SPEECH, 0.0, 0.0)]
        self._shares += (share_records := self._records(path, shares))
        return self._text(share_records if self._only_shares else self._records(path, segments))

    def ending(self) -> str:
        if self._kind == "csv" and not self._columns:
            columns = [field.name for field in fields(Share if self._only_shares else Segment)]
            return csv_lines([[column for column in columns if column not in self._left_out]])
        if self._only_shares:
            text = self._text(self._totals())
        else:
            text = "\n" + self._text(self._shares + self._totals()) if self._kind == "table" else ""
        return text + "No speech.\n" * (self._kind == "table" and not self._shares)

    def _records(self, path: str, items: Iterable[Segment | Share]) -> list[_Record]:
        cells = ({key: value for key, value in asdict(item).items() if key not in self._left_out} for item in items)
        return [({"path": path} if self._with_paths else {}) | record for record in cells]

    def _totals(self) -> list[_Record]:
        seconds: dict[str, float] = defaultdict(float)
        for share in self._shares:
            if self._with_paths and share["speech_s"]:
                seconds[share["label"]] += share["speech_s"]
        total_s = sum(seconds.values())
        totals = (Share(0, label, round(time_s, 3), time_s / total_s) for label, time_s in sorted(seconds.items()))
        return [record | {"channel": None} for record in self._records(_TOTAL, totals)]

    def _text(self, records: Sequence[_Record]) -> str:
        """Under a header, if these are the first of their kind."""
        if self._kind == "json":
            return "".join(json.dumps(record) + "\n" for record in records)
        if not records:
            return ""
        if self._kind == "table":
            records = list(map(_readable, records))
        rows: list[list[Any]] = [
            [round(v, 4) if isinstance(v, float) else v for v in record.values()] for record in records
        ]
        if (columns := list(records[0])) != self._columns:
            self._columns, rows = columns, [columns, *rows]
        return csv_lines(rows) if self._kind == "csv" else "".join(map(self._table_line, rows))

    def _table_line(self, cells: Sequence[Any]) -> str:
        specs = {
            "path": f"<{self._path_width}",
            "label": f"<{self._label_width}",
            "channel": ">7",
            "speaker": "<12",
            "share": ">6",
        }
        texts = (format(cell, specs.get(column, ">10")) for column, cell in zip(self._columns, cells, strict=True))
        return printable("  ".join(texts)).rstrip() + "\n"


def _readable(record: _Record) -> _Record:
    """A table's cells, by its headings."""
    cells = {"path": record["path"]} if "path" in record else {}
    cells["channel"], label = "" if record["channel"] is None else record["channel"], record["label"]
    voice = ({"speaker": record["speaker"] or ""} if "speaker" in record else {}) | {"label": label}
    if "share" in record:
        return cells | voice | {"speaking": _clock(record["speech_s"]), "share": f"{record['share']:.1%}"}
    times = {"start": _clock(record["start_s"]), "end": _clock(record["end_s"])}
    overlap = {"overlap": record["overlap"] or ""} if "overlap" in record else {}
    confidence, sound = ("", record["sound"]) if label == NON_SPEECH else (percent(record["confidence"]), "")
    return cells | times | voice | {"confidence": confidence, "sound": sound} | overlap


def _clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes // 60}:{minutes % 60:02}:{hundredths / 100:05.2f}"


def _as_rttm(segments: Sequence[Segment], recording: str) -> str:
    """NIST's RTTM lists speech only, counts channels from 1, and has no way to quote a space."""
    return "".join(
        f"SPEAKER {_one_word(recording)} {s.channel + 1} {s.start_s:.3f} {s.end_s - s.start_s:.3f} "
        f"<NA> <NA> {_one_word(s.speaker or s.label)} {s.confidence:.4f} <NA>\n"
        for s in speaking_turns(segments)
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
            text = f"{segment.speaker} ({segment.label})" if segment.speaker else segment.label
            text = (f"{text} + {segment.overlap}" if segment.overlap else text).replace('"', '""')
            about = [f"xmin = {segment.start_s}", f"xmax = {segment.end_s}", f'text = "{text}"']
            lines += [f"        intervals [{number}]:", *(" " * 12 + line for line in about)]
    return "\n".join(lines) + "\n"
