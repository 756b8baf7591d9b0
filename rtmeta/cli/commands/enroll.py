"""`rtmeta enroll`: make the speakers' file for a search."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rtmeta import ModelError, OptionError
from rtmeta.cli import options
from rtmeta.cli.console import complain, progress_bar, quiet_libraries
from rtmeta.output import listed, printable
from rtmeta.overwriting import Kind, check_output, kind_of


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder with a sub-folder of recordings per speaker.")
    ],
    out: Annotated[Path, typer.Option(help="The file to write, readable by you only.")] = Path("speakers.npz"),
    add: Annotated[bool, typer.Option("--add", help="Keep the other speakers that the file holds.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Drop the other speakers that the file holds.")] = False,
    recognizer: Annotated[
        list[str] | None, typer.Option(help="Also enrol for your own, as module:Class or file.py:Class.")
    ] = None,
    channel: Annotated[int | None, typer.Option(min=0, help="The speaker's channel in files with several.")] = None,
    rate: options.Rate = None,
    encoding: options.Encoding = None,
) -> None:
    """Enrol speakers for rtmeta search. The result is biometric data: it needs consent or another legal basis."""
    from rtmeta.audio.files import describe_skipped
    from rtmeta.speakers.enrolment import speaker_folders
    from rtmeta.speakers.recognizers import BUILT_IN, find_recognizer
    from rtmeta.triage import Speakers, enroll

    if add and replace:
        raise OptionError("choose one of --add and --replace")
    check_output(out, Kind.SPEAKERS)
    skipped, earlier = list[str](), None
    recordings = speaker_folders(folder, skipped.append)
    if out.is_file() and kind_of(out) is Kind.SPEAKERS and not replace:
        try:
            earlier = Speakers.load(out)
        except ModelError as error:
            raise ModelError(f"{error}; --replace writes over it") from error
    if earlier and not add:
        if lost := sorted(set(earlier.names) - set(recordings)):
            raise OptionError(f"{out} holds other speakers: {listed(lost)}. --add keeps them, and --replace drops them")
        if lost := sorted(
            set(earlier.models) - {*BUILT_IN, *(find_recognizer(name).name for name in recognizer or ())}
        ):
            raise OptionError(
                f"{out} holds models for {listed(lost)}. --recognizer keeps them, and --replace drops them"
            )
    with quiet_libraries(), progress_bar("Enrolling", None):
        speakers = enroll(
            recordings,
            add_to=earlier if add else None,
            recognizers=recognizer or (),
            channel=channel,
            sample_rate=rate,
            encoding=encoding,
        )
    speakers.save(out)
    if skipped:
        complain(describe_skipped(skipped))
    print(f"Speakers enrolled in {printable(str(out))}: {len(speakers.names)}.", file=sys.stderr)
