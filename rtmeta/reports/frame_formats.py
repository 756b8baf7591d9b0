"""`Frames` as CSV or JSON lines."""

import json
from typing import Any

import numpy as np

from rtmeta.core.frames import Frames
from rtmeta.output import csv_lines

_DECIMALS = {"time_s": 4, "speech": 3, "music": 3, "near": 3, "overlap": 3, "pitch_hz": 1, "level_db": 1}


def _rounded(values: Any, decimals: int) -> list[Any]:
    """None where there is no value."""
    rounded: list[Any] = np.where(np.isnan(values), np.array(None), values.astype(float).round(decimals)).tolist()
    return rounded


def _columns(channel: int, frames: Frames, with_embedding: bool) -> dict[str, list[Any]]:
    columns = {"channel": [channel] * len(frames)}
    columns |= {name: _rounded(getattr(frames, name), decimals) for name, decimals in _DECIMALS.items()}
    for head, scores in frames.all_scores.items():
        columns |= {f"{head}.{label}": _rounded(values, 3) for label, values in scores.items()}
    if with_embedding:
        columns |= {f"embedding.{number}": _rounded(values, 3) for number, values in enumerate(frames.embedding.T)}
    return columns


def csv_header(frames: Frames, with_embedding: bool) -> str:
    return csv_lines([_columns(0, frames[:0], with_embedding)])


def frame_lines(channel: int, frames: Frames, kind: str, with_embedding: bool) -> str:
    """`kind` is `csv` or `json`."""
    columns = _columns(channel, frames, with_embedding)
    rows = zip(*columns.values(), strict=True)
    if kind == "csv":
        return csv_lines(rows)
    return "".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
