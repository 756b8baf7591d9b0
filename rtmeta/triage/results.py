"""What a search or a triage gives back: every file, with its measures and its fate."""

import csv
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, ClassVar, Literal

from rtmeta.output import atomic_write, csv_cell
from rtmeta.overwriting import Place
from rtmeta.triage.measures import Measures
from rtmeta.triage.running import Cost

Status = Literal["scored", "kept", "discarded", "unreadable"]
_MEASURES_FORMAT = "%.2f " * len(Measures._fields)
_NO_MEASURES = [None] * len(Measures._fields)


@dataclass(slots=True)
class Entry:
    path: str
    status: Status
    reason: str = ""
    """Why the file was discarded or could not be read."""
    measures: Measures | None = None
    address: str = field(default="", repr=False, compare=False, kw_only=True)
    """What was opened. Unlike `path`, it may hold a URL's password."""


@dataclass(slots=True)
class Hit(Entry):
    priority: float | None = None
    """What triage went by: log odds if learned, the fast recogniser's score for the box."""
    speaker: str = ""
    score: float | None = None
    probability: float | None = None
    """That `speaker` is right. Only a calibrated recogniser gives it, and its score is the log odds."""
    channel: int | None = None
    time_s: float | None = None
    """Where the window that matched best starts."""
    stretches: Sequence[tuple[float, float]] = ()
    """The starts and ends, in seconds on that channel, of what the voice that matched says."""


@dataclass(slots=True)
class Choice(Entry):
    label: str = ""
    """The engine's. Where channels with speech differ, it is theirs joined by "and"."""
    confidence: float | None = None
    """The lowest among those channels."""
    channel: int | None = None
    """The one with most speech, which the measures and the bandwidth describe."""
    bandwidth_hz: int | None = None
    speakers: int | None = None
    """How many voices were told apart, on the channel that has most. None if the model has no embedding."""
    overlap: float | None = None
    """The share of `channel`'s speech in which two people talk at once. None if the model cannot tell."""


def _number(value: float | None, digits: int) -> float | None:
    return None if value is None or not math.isfinite(value) else round(value, digits)


def implies_json(path: Place) -> bool:
    return Path(path).suffix.lower() in (".json", ".jsonl")


@dataclass(frozen=True)
class _Listing[Row: Entry]:
    entries: Sequence[Row]
    costs: Sequence[Cost]
    settings: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    """What was run, in words."""
    notes: Sequence[str] = ()
    """They count the files that have no entry because they are not audio, and tell of an outdated cache."""
    _COLUMNS: ClassVar[tuple[str, ...]]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def having(self, status: Status) -> list[Row]:
        return [entry for entry in self.entries if entry.status == status]

    def tally(self) -> str:
        """As in "2 scored, 17 discarded"."""
        return ", ".join(f"{count:,} {status}" for status, count in Counter(e.status for e in self.entries).items())

    def _cells(self, entry: Row) -> tuple[object, ...]:
        raise NotImplementedError

    def _row(self, entry: Row) -> tuple[object, ...]:
        return entry.path, *self._cells(entry), entry.status, entry.reason

    def write(self, file: IO[str], *, as_json: bool = False) -> None:
        """As CSV, or as a JSON object a line."""
        columns = ["path", *self._COLUMNS, "status", "reason", *Measures._fields]
        if as_json:
            for entry in self.entries:
                figures = [_number(value, 2) for value in entry.measures] if entry.measures else _NO_MEASURES
                print(json.dumps(dict(zip(columns, [*self._row(entry), *figures], strict=True))), file=file)
            return
        table = csv.writer(file)
        table.writerow(columns)
        for entry in self.entries:
            cells = (str(cell).lower() if isinstance(cell, bool) else csv_cell(cell) for cell in self._row(entry))
            table.writerow([*cells, *((_MEASURES_FORMAT % entry.measures).split() if entry.measures else _NO_MEASURES)])

    def save(self, path: Place) -> None:
        """As JSON if the name ends in .json or .jsonl, and else as CSV."""
        with atomic_write(path) as file:
            self.write(file, as_json=implies_json(path))


class Queue(_Listing[Hit]):
    """The scored files, best first; then the discarded, nearest misses first; then the unreadable."""

    _COLUMNS = ("speaker", "score", "probability", "channel", "time_s", "stretches", "priority")

    def _cells(self, entry: Hit) -> tuple[object, ...]:
        scores = _number(entry.score, 5), _number(entry.probability, 4)
        stretches = " ".join(f"{start_s:.2f}-{end_s:.2f}" for start_s, end_s in entry.stretches)
        return entry.speaker, *scores, entry.channel, entry.time_s, stretches, _number(entry.priority, 3)


class Ranking(_Listing[Choice]):
    """The kept files, then the discarded, each by usable speech; then the unreadable."""

    _COLUMNS = ("kept", "usable_s", "label", "confidence", "channel", "bandwidth_hz", "speakers", "overlap")

    def _cells(self, entry: Choice) -> tuple[object, ...]:
        usable_s = entry.measures.usable_s if entry.measures else None
        voice = entry.label, _number(entry.confidence, 4), entry.channel, entry.bandwidth_hz, entry.speakers
        return entry.status == "kept", _number(usable_s, 2), *voice, entry.overlap
