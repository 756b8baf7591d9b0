"""Each feature on files, as each interface offers it. A cost is measured once, and serves every table that needs it."""

import re
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import soundfile

from rtmeta import Engine, triage
from rtmeta.audio.files import find_audio
from rtmeta.audio.recording import BLOCK_FRAMES
from rtmeta.bundled import BUNDLED_MODELS, model_path
from tools.benchmark import clocks
from tools.benchmark.clocks import Cost
from tools.benchmark.inputs import CLIP_S, Inputs
from tools.telephony.harness import Server

DECODING = "plain decoding"


class Feature(NamedTuple):
    call: Callable[[Path], object]
    """Takes a file or a folder."""
    command: tuple[object, ...] | None = None
    server_options: tuple[str, ...] | None = None
    command_takes_folders: bool = True


def decode(path: str | Path) -> None:
    with soundfile.SoundFile(path) as sound:
        while len(sound.read(BLOCK_FRAMES, "int16" if sound.subtype == "PCM_16" else "float32")) == BLOCK_FRAMES:
            pass


def upload(server: Server, path: str | Path) -> None:
    status, reply = server.request("/analyze", Path(path).read_bytes(), headers={"Content-Type": "audio/*"})
    if status != 200:
        raise RuntimeError(f"{path}: {reply}")


def _each_file(work: Callable[[str], object]) -> Callable[[Path], object]:
    return lambda source: [work(path) for path in find_audio([source])]


class Bench:
    def __init__(self, inputs: Inputs, scratch: Path) -> None:
        self.inputs, self.sizes, self.scratch = inputs, inputs.sizes, scratch
        self.api, self.command, self.server = cache(self._api), cache(self.run_command), cache(self._server)

    @cached_property
    def engines(self) -> dict[str, Engine]:
        return {name: Engine(name) for name in BUNDLED_MODELS if model_path(name).exists()}

    @cached_property
    def features(self) -> dict[str, Feature]:
        engines, speakers, path = self.engines, triage.enroll(self.inputs.people()), self.scratch / "speakers.npz"
        speakers.save(path)
        models = tuple(f"--model={name}" for name in engines)
        return {
            DECODING: Feature(_each_file(decode)),
            "analyze": Feature(_each_file(engines["gender"].analyze), ("analyze", "--json"), ()),
            f"analyze, {len(engines)} models": Feature(
                _each_file(lambda path: [engine.analyze(path) for engine in engines.values()]),
                ("analyze", "--json", *models),
                models,
            ),
            "segment": Feature(_each_file(engines["gender"].segment), ("segment", "--json"), None, False),
            "triage": Feature(triage.rank, ("triage", "--no-cache")),
            "search": Feature(
                lambda source: triage.search(source, speakers), ("search", "--no-cache", "--speakers", path)
            ),
        }

    def _api(self, name: str, source: Path) -> Cost:
        call = self.features[name].call
        call(self.inputs.file(CLIP_S))
        return clocks.typical(lambda: clocks.once(lambda: call(source)), self.sizes.patience_s)

    def run_command(self, name: str, source: Path, jobs: int = 1) -> Cost | None:
        feature = self.features[name]
        if feature.command is None or (source.is_dir() and not feature.command_takes_folders):
            return None
        feature.call(self.inputs.file(CLIP_S))  # Leaves the compiled code on disk.
        options = [f"--jobs={jobs}"] if feature.command_takes_folders else []
        return clocks.python("-m", "rtmeta", *feature.command, *options, source)

    def _server(self, name: str, source: Path) -> Cost | None:
        if (options := self.features[name].server_options) is None:
            return None
        with Server("--max-upload-mb=500", *options) as server:
            send = _each_file(lambda path: upload(server, path))
            send(self.inputs.file(CLIP_S))
            cost = clocks.typical(lambda: clocks.once(lambda: send(source), server.cpu_s), self.sizes.patience_s)
            (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
        return cost._replace(peak_mb=int(peak_kib) * 1024 / 1e6)
