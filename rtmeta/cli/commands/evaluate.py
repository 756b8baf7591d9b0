"""`rtmeta evaluate`: how well models do on labelled recordings."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from rtmeta import OptionError
from rtmeta.bundled import DEFAULT_MODEL
from rtmeta.cli import manifests, options
from rtmeta.cli.console import quiet_libraries
from rtmeta.core.decision import DEFAULT_MAX_SPEECH_S
from rtmeta.output import atomic_write
from rtmeta.overwriting import Kind

_CONDITION_HELP = (
    "recorded (the default), phone or noisy; or a scene: word, speakerphone, tones, faint-echo, loud-echo, "
    "echo-only or television. Repeat it for several."
)


def command(
    manifest: manifests.Manifest,
    model: Annotated[list[str] | None, typer.Option(help=f"{options.MODEL_HELP} Repeat it to compare.")] = None,
    label: Annotated[str | None, typer.Option(help="The column of true labels, if several hold the model's.")] = None,
    by: Annotated[
        list[str] | None, typer.Option(help="Break the figures down by this column; age:18,40 makes bands.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="The split to use, or all. By default test, if any.")] = None,
    where: manifests.Where = None,
    condition: Annotated[list[str] | None, typer.Option(help=_CONDITION_HELP)] = None,
    noise: manifests.Noise = None,
    other_voice: Annotated[
        list[Path] | None, typer.Option(help="A file or folder of prompts or other speech, for echoes and television.")
    ] = None,
    channel: options.Channel = None,
    min_confidence: options.MinConfidence = None,
    max_speech_s: Annotated[float, typer.Option(help="Give up after this much speech.")] = DEFAULT_MAX_SPEECH_S,
    json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the tables.")] = False,
    out: Annotated[
        list[Path] | None, typer.Option(help="Also write a .json file, or an .html page with plots.")
    ] = None,
) -> None:
    """Measure models on labelled recordings: errors, unknowns, calibration, and what each setting trades."""
    from rtmeta.training.evaluation import Evaluation, evaluate, summary

    with ExitStack() as stack:
        writers = []
        for path in out or ():
            if (suffix := path.suffix.lower()) not in (".json", ".html", ".htm"):
                raise OptionError(f"--out takes a name that ends in .json or .html, not {path}")
            if suffix != ".json":
                from rtmeta.training.page import to_html
            kind, render = (Kind.TEXT, Evaluation.to_json) if suffix == ".json" else (Kind.PAGE, to_html)
            writers.append((stack.enter_context(atomic_write(path, kind, inputs=[manifest, *(model or ())])), render))
        with quiet_libraries(), manifests.stage_bars() as on_progress:
            evaluation = evaluate(
                manifest,
                list(dict.fromkeys(model or [DEFAULT_MODEL])),
                label=label,
                by=by or (),
                split=split,
                where=manifests.parse_where(where),
                conditions=condition or ("recorded",),
                noise=noise or (),
                other_voices=other_voice or (),
                channel=channel,
                min_confidence=min_confidence,
                max_speech_s=max_speech_s,
                on_progress=on_progress,
            )
        for file, render in writers:
            file.write(render(evaluation))
    if json:
        print(evaluation.to_json())
        return
    tables = [
        replace(table, title=f"{summary.name_of(report)}: {table.title}")
        for report in evaluation.reports
        for table in (*summary.group_tables(report), *summary.curve_tables(report), summary.settings_table(report))
    ]
    if len(evaluation.reports) > 1:
        tables.append(summary.comparison(evaluation))
    settings = " ".join(f"{name}: {value}." for name, value in evaluation.settings.items())
    manifests.print_tables(tables, [summary.LEGEND, settings, *evaluation.notes])
