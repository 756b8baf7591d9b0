"""What a search or a triage gives back: every file, with its measures and its fate."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, ClassVar, Generic, Literal, TypeVar

from rtmeta.output import atomic_write, csv_cell
from rtmeta.overwriting import Place
from rtmeta.triage.measures import Measures
from rtmeta.triage.running import Cost

Status = Literal["scored", "kept", "discarded", "unreadable"]
_MEASURES_FORMAT = "%.2f " * len(Measures._fields)
_NO_MEASURES = [""] * len(Measures._fields)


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


@dataclass(slots=True)
class Choice(Entry):
    label: str = ""
    """The engine's, if it was asked."""


_Row = TypeVar("_Row", bound=Entry)


def _number(value: float | None, digits: int) -> float | str:
    return "" if value is None else round(value, digits)


@dataclass(frozen=True)
class _Listing(Generic[_Row]):
    entries: Sequence[_Row]
    costs: Sequence[Cost]
    _COLUMNS: ClassVar[tuple[str, ...]]

    def __iter__(self) -> Iterator[_Row]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def having(self, status: Status) -> list[_Row]:
        return [entry for entry in self.entries if entry.status == status]

    def _cells(self, entry: _Row) -> tuple[object, ...]:
        raise NotImplementedError

    def write(self, file: IO[str]) -> None:
        """As CSV."""
        table = csv.writer(file)
        table.writerow(["path", *self._COLUMNS, "status", "reason", *Measures._fields])
        for entry in self.entries:
            measures = (_MEASURES_FORMAT % entry.measures).split() if entry.measures else _NO_MEASURES
            table.writerow([csv_cell(entry.path), *self._cells(entry), entry.status, csv_cell(entry.reason), *measures])

    def save(self, path: Place) -> None:
        with atomic_write(path) as file:
            self.write(file)


class Queue(_Listing[Hit]):
    """The scored files, best first; then the discarded, nearest misses first; then the unreadable."""

    _COLUMNS = ("speaker", "score", "probability", "channel", "time_s", "priority")

    def _cells(self, entry: Hit) -> tuple[object, ...]:
        scores = _number(entry.score, 5), _number(entry.probability, 4)
        return csv_cell(entry.speaker), *scores, entry.channel, entry.time_s, _number(entry.priority, 3)


class Ranking(_Listing[Choice]):
    """The kept files, then the discarded, each by usable speech; then the unreadable."""

    _COLUMNS = ("kept", "usable_s", "label")

    def _cells(self, entry: Choice) -> tuple[object, ...]:
        usable_s = entry.measures.usable_s if entry.measures else None
        return "true" if entry.status == "kept" else "false", _number(usable_s, 2), csv_cell(entry.label)
