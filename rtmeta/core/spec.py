"""All that a model file tells the engine, as JSON under one key of its ONNX metadata."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from rtmeta.core.decision import UNKNOWN
from rtmeta.core.errors import ModelError
from rtmeta.core.features import FEATURE_SIZES
from rtmeta.core.sampling import Sampling

METADATA_KEY = "rtmeta"
FORMAT_VERSION = 1
_LARGEST = 100_000


@dataclass(frozen=True)
class Calibration:
    """A label's score is proportional to `(its weighted sum + prior_weight) ** exponent`."""

    prior_weight: float = 1.0
    exponent: float = 1.0


@dataclass(frozen=True)
class Stopping:
    """A plateau: the leading share has moved at most `tolerance` over the last `stretch_frames` frames of speech."""

    stretch_frames: int = 4
    tolerance: float = 0.1
    min_confidence: float = 0.9
    min_speech_s: float = 0.2
    """Less speech than this is never given a label."""
    check_every_s: float = 0.08


@dataclass(frozen=True)
class ModelSpec:
    name: str
    labels: tuple[str, ...]
    features: str
    sampling: Sampling
    power_diff_weights: tuple[float, ...] = (1.0,)
    """A frame's weight by its PowerDiff; the last also serves larger values."""
    memory_frames: int = 128
    """A model with state starts afresh after this many kept frames, so that no voice colours a whole recording."""
    calibration: Calibration = Calibration()
    stopping: Stopping = Stopping()

    def __post_init__(self) -> None:
        labels, stopping = self.labels, self.stopping
        if len(set(labels)) < max(2, len(labels)) or UNKNOWN in labels or not all(type(x) is str for x in labels):
            raise ModelError(f"a model needs two or more different labels other than {UNKNOWN!r}, not {labels}")
        if self.features not in FEATURE_SIZES:
            raise ModelError(f"the model wants features called {self.features!r}, which rtmeta does not compute")
        counts = (self.memory_frames, stopping.stretch_frames, len(self.power_diff_weights))
        positive = (*asdict(self.calibration).values(), *asdict(stopping).values())
        if not (
            all(type(count) is int and 0 < count <= _LARGEST for count in counts)
            and all(0 < value <= _LARGEST for value in positive)
            and all(0 <= weight <= _LARGEST for weight in self.power_diff_weights)
        ):
            raise ModelError("the model's weights, calibration or stopping rule are out of range")

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            fields = json.loads(text)
            if (version := fields.pop("format_version")) != FORMAT_VERSION:
                raise ModelError(f"the model has format version {version}, and this rtmeta reads {FORMAT_VERSION}")
            parts = {"sampling": Sampling, "calibration": Calibration, "stopping": Stopping}
            fields |= {name: part(**fields[name]) for name, part in parts.items()}
            fields |= {name: tuple(fields[name]) for name in ("labels", "power_diff_weights")}
            return cls(**fields)
        except ModelError:
            raise
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ModelError(f"the model's metadata is damaged ({error!r})") from error
