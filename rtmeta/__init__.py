"""Hear a voice and say, early, whether it sounds female or male, or that it cannot tell."""

import importlib
import os
from typing import TYPE_CHECKING

from rtmeta.core.decision import Decision
from rtmeta.core.errors import AudioError, AudioWarning, Error, ModelError, OptionError
from rtmeta.core.event import Event

# ONNX Runtime reports usage to its maker unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from rtmeta.core.frames import Frames
    from rtmeta.engine import Engine, analyze
    from rtmeta.tasks.monitor import Monitor
    from rtmeta.tasks.segments import Segment, speaking_shares
    from rtmeta.tasks.stream import Stream
    from rtmeta.tasks.tracker import Tracker, Turn
    from rtmeta.tasks.votes import Trace
    from rtmeta.training.evaluation import evaluate
    from rtmeta.training.trainer import train
else:
    # numba and ONNX Runtime load on first use, so that `rtmeta --help` and an early Ctrl-C need not wait for them.
    _HOMES = {
        "Engine": "engine",
        "analyze": "engine",
        "Monitor": "tasks.monitor",
        "Stream": "tasks.stream",
        "Frames": "core.frames",
        "Trace": "tasks.votes",
        "Segment": "tasks.segments",
        "speaking_shares": "tasks.segments",
        "Tracker": "tasks.tracker",
        "Turn": "tasks.tracker",
        "evaluate": "training.evaluation",
        "train": "training.trainer",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "AudioError",
    "AudioWarning",
    "Decision",
    "Engine",
    "Error",
    "Event",
    "Frames",
    "ModelError",
    "Monitor",
    "OptionError",
    "Segment",
    "Stream",
    "Trace",
    "Tracker",
    "Turn",
    "analyze",
    "evaluate",
    "speaking_shares",
    "train",
]
