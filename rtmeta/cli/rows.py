"""Decisions as lines of a table, of JSON or of CSV."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rtmeta import Decision
from rtmeta.output import csv_lines, percent, printable

_MAX_PATH_WIDTH = 80


@dataclass(frozen=True)
class Row:
    path: str
    channel: int
    model: str
    decision: Decision


class RowFormat:
    """Widths and columns are fixed beforehand, so that rows can be printed as they come."""

    def __init__(self, kind: str, paths: Sequence[str], models: Sequence[str], labels: Iterable[str]) -> None:
        self._kind, self._labels = kind, list(dict.fromkeys(labels))
        self._path_width = min(_MAX_PATH_WIDTH, max(map(len, [*paths, "path"])))
        self._model_width = max(map(len, [*models, "model"])) if len(models) > 1 else 0
        self._label_width = max(map(len, [*self._labels, "unknown"]))

    def header(self) -> str:
        if self._kind == "csv":
            fields = ["path", "channel", "model", "label", "confidence", "reason", "time_s", "speech_s", "kept_share"]
            return csv_lines([fields + [f"score_{label}" for label in self._labels]])
        if self._kind == "table":
            return self._table_line("path", "channel", "model", "label", "confidence", "speech", "audio", "reason")
        return ""

    def lines(self, rows: Iterable[Row]) -> str:
        if self._kind == "csv":
            return csv_lines(map(self._cells, rows))
        return "".join(map(self._json_line if self._kind == "json" else self._readable_line, rows))

    def _cells(self, row: Row) -> list[object]:
        d = row.decision
        figures = [round(d.confidence, 4), d.reason, round(d.time_s, 3), d.speech_s, round(d.kept_share, 4)]
        scores = [round(d.scores[label], 4) if label in d.scores else "" for label in self._labels]
        return [row.path, row.channel, row.model, d.label, *figures, *scores]

    def _json_line(self, row: Row) -> str:
        return json.dumps({"path": row.path, "channel": row.channel, "model": row.model, **vars(row.decision)}) + "\n"

    def _readable_line(self, row: Row) -> str:
        d = row.decision
        figures = (
            "" if d.reason in ("no_speech", "faint") else percent(d.confidence),
            f"{d.speech_s:.1f} s",
            f"{d.time_s:.1f} s",
        )
        return self._table_line(row.path, str(row.channel), row.model, d.label, *figures, d.reason)

    def _table_line(self, path: str, channel: str, model: str, label: str, *figures: str) -> str:
        model = f"{model:<{self._model_width}}  " if self._model_width else ""
        start = f"{path:<{self._path_width}}  {channel:>7}  {model}{label:<{self._label_width}}"
        return printable("{}  {:>10}  {:>9}  {:>9}  {}".format(start, *figures)) + "\n"
