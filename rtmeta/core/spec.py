"""All that a model file tells the engine, as JSON under one key of its ONNX metadata."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, Self, get_args

import numpy as np

from rtmeta.core.compiled import Doubles
from rtmeta.core.decision import UNKNOWN
from rtmeta.core.errors import ModelError
from rtmeta.core.features import FEATURE_KINDS
from rtmeta.core.sampling import Sampling

METADATA_KEY = "rtmeta"
FORMAT_VERSION = 2
PITCH_RANGE_HZ = 55.0, 600.0
HeadKind = Literal["labels", "probability", "pitch", "embedding"]
MAX_DELAY_ROWS = 3
_LARGEST = 100_000


@dataclass(frozen=True)
class Calibration:
    """A label's score is proportional to `(its weighted sum + prior_weight) ** exponent`."""

    prior_weight: float = 1.0
    exponent: float = 1.0


@dataclass(frozen=True)
class Stopping:
    """A plateau: the leading share has moved at most `tolerance` over the last `stretch_frames` kept rows of speech."""

    stretch_frames: int = 4
    tolerance: float = 0.1
    min_confidence: float = 0.9
    min_speech_s: float = 0.2
    """Less speech than this is never given a label."""
    check_every_s: float = 0.08
    early_odds: float = 1.0
    """A voice that goes on may yet show more, so at first it needs this many times the odds of `min_confidence`."""
    min_peak_speech: float = 0.5
    """A decision needs a row that is this surely speech. Animals and tunes pass for speech, but seldom surely."""


@dataclass(frozen=True)
class Head:
    """What `size` columns of the model's output mean, from `column` on.

    - `labels`: a logit per label, then optionally the logit of the row's weight.
    - `probability`: one logit.
    - `pitch`: the logit of being voiced, then one per pitch, evenly spaced in log frequency over `PITCH_RANGE_HZ`.
    - `embedding`: a vector whose sum over a stretch of speech points to its speaker.
    """

    name: str
    kind: HeadKind
    column: int
    size: int
    labels: tuple[str, ...] = ()
    power_diff_weights: tuple[float, ...] = (1.0,)
    """A row's weight by its PowerDiff; the last also serves larger values."""
    calibration: Calibration = Calibration()
    stopping: Stopping = Stopping()
    delay_rows: int = 0
    """It describes the row this many before. `Engine.frames` reads it in place of a less delayed one of its name."""

    def __post_init__(self) -> None:
        labels, stopping = self.labels, self.stopping
        if self.kind not in get_args(HeadKind) or type(self.name) is not str:
            raise ModelError(f"the model has a head of the kind {self.kind!r}, which rtmeta does not know")
        is_distinct = len(set(labels)) >= max(2, len(labels)) and UNKNOWN not in labels
        if self.kind == "labels" and not (is_distinct and all(type(label) is str for label in labels)):
            raise ModelError(f"a model needs two or more different labels other than {UNKNOWN!r}, not {labels}")
        least, most = {"labels": (len(labels), len(labels) + 1), "probability": (1, 1)}.get(self.kind, (3, _LARGEST))
        counts = (self.size, stopping.stretch_frames, len(self.power_diff_weights))
        positive = (*vars(self.calibration).values(), *vars(stopping).values())
        if not (
            all(type(count) is int and 0 < count <= _LARGEST for count in counts)
            and least <= self.size <= most
            and type(self.column) is int
            and 0 <= self.column < _LARGEST
            and type(self.delay_rows) is int
            and 0 <= self.delay_rows <= MAX_DELAY_ROWS
            and all(0 < value <= _LARGEST for value in positive)
            and all(0 <= weight <= _LARGEST for weight in self.power_diff_weights)
        ):
            raise ModelError("the model's columns, weights, calibration or stopping rule are out of range")

    @property
    def columns(self) -> slice:
        return slice(self.column, self.column + self.size)

    @cached_property
    def weight_table(self) -> Doubles:
        return np.array(self.power_diff_weights, float)

    @property
    def is_weighted(self) -> bool:
        return self.size > len(self.labels)


@dataclass(frozen=True)
class ModelSpec:
    features: str
    sampling: Sampling
    heads: tuple[Head, ...]
    """The first gives labels, and answers unless another is asked for."""
    memory_frames: int | None = None
    """A recurrent model starts afresh after this many kept rows, so that no voice colours a whole recording."""
    extends: tuple[str, ...] = ()
    """The digests of the model files whose columns this one's begin with, so that it can be run in their place."""

    def __post_init__(self) -> None:
        if self.features not in FEATURE_KINDS:
            raise ModelError(f"the model wants features called {self.features!r}, which rtmeta does not compute")
        distinct = {(head.name, head.kind, head.delay_rows) for head in self.heads}
        if not self.heads or self.heads[0].kind != "labels" or len(distinct) < len(self.heads):
            raise ModelError("a model's heads need different names, and the first must give labels")
        if (rows := self.memory_frames) is not None and not (type(rows) is int and 0 < rows <= _LARGEST):
            raise ModelError("the model's memory_frames is out of range")

    @cached_property
    def _index(self) -> dict[tuple[str, HeadKind], Head]:
        return {(head.name, head.kind): head for head in sorted(self.heads, key=lambda head: -head.delay_rows)}

    @cached_property
    def hops(self) -> int:
        """Frames of 10 ms from one row to the next."""
        return FEATURE_KINDS[self.features].hops

    @cached_property
    def speech_column(self) -> int:
        """-1 if the model takes every kept row for speech."""
        return head.column if (head := self.find("speech", "probability")) else -1

    @cached_property
    def near_column(self) -> int:
        """-1 if the model cannot tell a near voice from a distant one."""
        return head.column if (head := self.find("near", "probability")) else -1

    def find(self, name: str, kind: HeadKind) -> Head | None:
        """Of two with one name, the less delayed."""
        return self._index.get((name, kind))

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str, columns: int | None = None) -> Self:
        """Format 1 does not say whether a weight and a speech gate follow the labels, but the output's `columns` do."""
        try:
            fields = json.loads(text)
            if (version := fields.pop("format_version")) == 1:
                fields = _from_format_1(fields, columns)
            elif version != FORMAT_VERSION:
                raise ModelError(f"the model has format version {version}, and this rtmeta reads 1 to {FORMAT_VERSION}")
            fields |= {"sampling": Sampling(**fields["sampling"]), "heads": tuple(map(_head, fields["heads"]))}
            return cls(**fields | {"extends": tuple(fields.get("extends", ()))})
        except ModelError:
            raise
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ModelError(f"the model's metadata is damaged ({error!r})") from error


def _head(fields: dict[str, Any]) -> Head:
    parts: dict[str, Any] = {"calibration": Calibration, "stopping": Stopping}
    fields |= {name: part(**fields[name]) for name, part in parts.items() if name in fields}
    fields |= {name: tuple(fields[name]) for name in ("labels", "power_diff_weights") if name in fields}
    return Head(**fields)


def _from_format_1(fields: dict[str, Any], columns: int | None) -> dict[str, Any]:
    shared = {name: fields.pop(name) for name in ("features", "sampling")}
    shared["memory_frames"] = fields.pop("memory_frames", 128)
    labels = len(fields["labels"])
    is_gated = columns == labels + 2
    heads = [fields | {"kind": "labels", "column": 0, "size": labels + is_gated}]
    if is_gated:
        heads.append({"name": "speech", "kind": "probability", "column": labels + 1, "size": 1})
    return shared | {"heads": heads}
