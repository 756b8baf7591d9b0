"""Fuzz what reads users' files, with atheris (pip install atheris): audio, manifests and models.

    python -m tools.fuzz_files audio -max_total_time=30

Only `rtmeta.Error` may come out, and nothing may be printed. Add whatever it finds to the reader's tests.
"""

import io
import sys
import tempfile
from contextlib import redirect_stdout, suppress
from pathlib import Path

import atheris
import onnx
import soundfile

# First, because numba cannot compile instrumented code.
import rtmeta.audio.leaks
import rtmeta.audio.mislabelling
import rtmeta.tasks.stream

with atheris.instrument_imports(include=["rtmeta.audio", "rtmeta.training"]):
    from rtmeta.audio.files import open_audio, read_audio
    from rtmeta.audio.headerless import FORMAT_BY_SUFFIX
    from rtmeta.bundled import model_path
    from rtmeta.core.spec import ModelSpec
    from rtmeta.data.manifest import read_manifest
    from rtmeta.data.splits import split_manifest

for check in (ModelSpec.from_json.__func__, ModelSpec.__post_init__):
    atheris.instrument_func(check)

SUFFIXES = ("", ".raw", *sorted(FORMAT_BY_SUFFIX))
VOICE = read_audio(Path(__file__).parents[1] / "examples/clips/male.wav", max_s=1)[0][:, 0]
SMALL_MODEL = model_path("lin2003").read_bytes()
MAX_SAMPLES = 1 << 20  # A few bytes can hold hours of silence.


class Upload(io.BytesIO):
    name, is_pipe = "", False

    def seekable(self) -> bool:
        return not self.is_pipe


def try_audio(data: bytes, folder: Path) -> None:
    """The first byte picks the name, and whether it is a pipe."""
    file, choice = Upload(data[1:]), sum(data[:1])
    file.name, file.is_pipe = f"a{SUFFIXES[choice // 2 % len(SUFFIXES)]}", bool(choice % 2)
    with open_audio(file, sample_rate=8000 if file.name == "a.raw" else None) as recording:
        samples = 0
        for block in recording.blocks:
            assert block.dtype == "float32" and block.shape[1] == recording.channels
            if (samples := samples + block.size) > MAX_SAMPLES:
                break


def audio_seeds() -> list[bytes]:
    seeds = [bytes([choice]) + b"\xd5" * 99 for choice in range(2, 2 * len(SUFFIXES))]
    for kind in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC", "MP3", "OGG"):
        soundfile.write(file := io.BytesIO(), VOICE[-200:], 8000, format=kind)
        seeds += [bytes([is_pipe]) + file.getvalue() for is_pipe in (0, 1)]
    return seeds


def try_manifest(data: bytes, folder: Path) -> None:
    (folder / "m.csv").write_bytes(data)
    split_manifest(read_manifest(folder / "m.csv").labelled("gender"))


def manifest_seeds() -> list[bytes]:
    rows = "".join(f'{n}.wav,"s {n}",{"FM"[n % 2]},train,0\n' for n in range(6))
    table = f"Title\npath,speaker,gender,split,channel\n# remark\n{rows}"
    return [text.encode() for text in (table, table.replace(",", "\t").replace("speaker", "client_id"))]


def try_model(data: bytes, folder: Path) -> None:
    (folder / "m.onnx").write_bytes(data)
    engine = rtmeta.Engine(folder / "m.onnx")
    stream = engine.stream(16000)
    for decision in (stream.push(VOICE) or stream.finish(), engine.analyze(VOICE, sample_rate=16000)):
        assert 0 < decision.confidence <= 1
    engine.segment(VOICE, sample_rate=16000)


def try_metadata(data: bytes, folder: Path) -> None:
    model = onnx.load_from_string(SMALL_MODEL)
    onnx.helper.set_model_props(model, {"rtmeta": data.decode(errors="replace")})
    try_model(model.SerializeToString(), folder)


TARGETS = {
    "audio": (try_audio, audio_seeds),
    "manifest": (try_manifest, manifest_seeds),
    "metadata": (try_metadata, lambda: [onnx.load_from_string(SMALL_MODEL).metadata_props[0].value.encode()]),
    "model": (try_model, lambda: [SMALL_MODEL]),
}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"name one of {', '.join(TARGETS)}")
    attempt, seeds = TARGETS[sys.argv.pop(1)]
    ignored: list[object] = []
    sys.unraisablehook = ignored.append  # Errors in a C library's callbacks would be printed as tracebacks.

    @atheris.instrument_func
    def try_input(data: bytes) -> None:
        with redirect_stdout(io.StringIO()) as printed, suppress(rtmeta.Error):
            attempt(data, Path(folder))
        assert not printed.getvalue() and not ignored, (printed.getvalue(), ignored)

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as corpus:
        for number in range(10):
            Path(folder, f"{number}.wav").write_bytes(bytes(number))
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, "-timeout=20", corpus], try_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
