"""Options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from rtmeta import OptionError
from rtmeta.overwriting import STDIN

MODEL_HELP = "gender (the default), lin2003, age, or the path of an ONNX file."

Model = Annotated[str, typer.Option(help=MODEL_HELP, show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Channel = Annotated[int | None, typer.Option(min=0, help="Only this channel, counted from 0.")]
Exclude = Annotated[
    Path | None, typer.Option(help="Leave out these speakers, such as agents: a file from rtmeta enroll.")
]
Downmix = Annotated[bool, typer.Option("--downmix", help="Mix the channels into one.")]
Rate = Annotated[int | None, typer.Option(help="Sample rate in Hz of audio with no header.")]
Encoding = Annotated[
    str | None, typer.Option(help="Encoding of audio with no header: s16le (the default), s16be, f32le, mulaw or alaw.")
]
Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Audio files, folders, or - for a pipe.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes to use; by default one per core.")]
MinConfidence = Annotated[float | None, typer.Option(help="Answer unknown below this probability.")]
MinLevel = Annotated[float, typer.Option(help="A live voice under this level, in dBFS, is not the caller's.")]


def chosen_format(default: str = "table", **flags: bool) -> str:
    chosen = [name for name, is_set in flags.items() if is_set]
    if len(chosen) > 1:
        raise OptionError(f"choose one of {' and '.join(f'--{name}' for name in chosen)}")
    return chosen[0] if chosen else default


def source_arguments(path: str, rate: int | None, encoding: str | None) -> dict[str, Any]:
    """For the API. A pipe has no extension to say that it lacks a header; either option says so."""
    if path != STDIN:
        return {"source": path, "sample_rate": rate, "encoding": encoding}
    return {
        "source": sys.stdin.buffer,
        "sample_rate": rate,
        "encoding": encoding or (None if rate is None else "s16le"),
    }
