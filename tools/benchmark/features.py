"""Each feature on files, as each interface offers it."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from rtmeta import Engine, Frames, triage
from rtmeta.audio.files import Source, find_audio, open_audio
from rtmeta.bundled import BUNDLED_MODELS, model_path
from tools.benchmark import clocks
from tools.benchmark.clocks import Cost
from tools.benchmark.inputs import CLIP_S, Inputs
from tools.telephony.harness import Server


class Feature(NamedTuple):
    call: Callable[[Path], object]
    """Takes a file or a folder."""
    command: tuple[object, ...]
    upload_query: str | None = None
    command_takes_folders: bool = True


def _upload(server: Server, path: str | Path, query: str = "") -> None:
    status, reply = server.request(f"/analyze?{query}", Path(path).read_bytes(), headers={"Content-Type": "audio/*"})
    if status != 200:
        raise RuntimeError(f"{path}: {reply}")


def read_columns(frames: Frames) -> object:
    """They are computed when they are read."""
    return frames.speech, frames.pitch_hz, frames.level_db, frames.music, frames.scores


def read_frames(engine: Engine, source: Source, sample_rate: int | None = None) -> object:
    return read_columns(engine.frames(source, sample_rate=sample_rate))


def _follow(engine: Engine, path: str) -> object:
    with open_audio(path) as recording:
        monitor = engine.monitor(recording.sample_rate)
        return [monitor.push(block[:, 0]) for block in recording.blocks], monitor.finish()


def each_file(work: Callable[[str], object]) -> Callable[[Path], object]:
    return lambda source: [work(path) for path in find_audio([source])]


class Bench:
    def __init__(self, inputs: Inputs, scratch: Path) -> None:
        self.inputs, self.sizes, self.scratch = inputs, inputs.sizes, scratch

    @cached_property
    def engines(self) -> dict[str, Engine]:
        return {name: Engine(name) for name in BUNDLED_MODELS if model_path(name).exists()}

    @cached_property
    def features(self) -> dict[str, Feature]:
        engines, speakers, path = self.engines, triage.enroll(self.inputs.people()), self.scratch / "speakers.npz"
        speakers.save(path)
        default = engines["gender"]
        return {
            "analyze": Feature(each_file(default.analyze), ("analyze", "--json"), ""),
            "frames": Feature(each_file(partial(read_frames, default)), ("frames",), command_takes_folders=False),
            "events": Feature(each_file(partial(_follow, default)), ("events", "--json"), "timeline=1", False),
            "segment": Feature(each_file(default.segment), ("segment", "--json")),
            "diarize": Feature(each_file(partial(default.segment, diarize=True)), ("segment", "--diarize", "--json")),
            "triage": Feature(triage.rank, ("triage", "--no-cache")),
            "search": Feature(
                lambda source: triage.search(source, speakers), ("search", "--no-cache", "--speakers", path)
            ),
        }

    def api(self, name: str, source: Path) -> Cost:
        call = self.features[name].call
        call(self.inputs.file(CLIP_S))
        return clocks.typical(lambda: clocks.once(lambda: call(source)), self.sizes.patience_s)

    def command(self, name: str, source: Path) -> Cost | None:
        feature = self.features[name]
        if source.is_dir() and not feature.command_takes_folders:
            return None
        feature.call(self.inputs.file(CLIP_S))  # Leaves the compiled code on disk.
        options = ["--jobs=1"] if feature.command_takes_folders else []
        return clocks.python("-m", "rtmeta", *feature.command, *options, source)

    def upload(self, name: str, source: Path) -> Cost | None:
        if (query := self.features[name].upload_query) is None:
            return None
        with Server("--max-upload-mb=500") as server:
            send = each_file(lambda path: _upload(server, path, query))
            send(self.inputs.file(CLIP_S))
            cost = clocks.typical(lambda: clocks.once(lambda: send(source), server.cpu_s), self.sizes.patience_s)
            (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
        return cost._replace(peak_mb=int(peak_kib) * 1024 / 1e6)
