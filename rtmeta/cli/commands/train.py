"""`rtmeta train`: a model of any label, from a manifest."""

from pathlib import Path
from typing import Annotated

import typer

from rtmeta import OptionError
from rtmeta.bundled import DEFAULT_MODEL
from rtmeta.cli import manifests, options
from rtmeta.cli.console import quiet_libraries


def command(
    manifest: manifests.Manifest,
    out: Annotated[Path, typer.Option(help="The .onnx file to write.")],
    label: Annotated[str | None, typer.Option(help="The column to learn. Folders of classes need none.")] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", help=f"The model to fine-tune, whatever its labels: {options.MODEL_HELP}")
    ] = None,
    scratch: Annotated[bool, typer.Option("--scratch", help="Start from random weights.")] = False,
    where: manifests.Where = None,
    noise: manifests.Noise = None,
    channel: options.Channel = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Steps of fitting; by default set by the data.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides the splits, the augmentation and the fitting.")] = 0,
) -> None:
    """Train a model of any label with two or more classes, and test it on speakers that it has not met."""
    if scratch and start_from:
        raise OptionError("choose one of --from and --scratch")
    wanted = manifests.parse_where(where)
    from rtmeta.training.evaluation import summary
    from rtmeta.training.trainer import train

    with quiet_libraries(), manifests.stage_bars() as on_progress:
        training = train(
            manifest,
            label,
            out,
            start_from=None if scratch else start_from or DEFAULT_MODEL,
            where=wanted,
            noise=noise or (),
            channel=channel,
            steps=steps,
            seed=seed,
            on_progress=on_progress,
        )
    evaluation = training.evaluation
    sizes = [
        (name, str(len(rows.entries)), str(len(rows.labels) if rows.is_of_speakers else rows.unit_count))
        for name, rows in training.splits.items()
    ]
    tables = [
        summary.Table("Splits", ("Split", "Files", "Speakers"), [*sizes]),
        *summary.group_tables(evaluation.reports[0]),
    ]
    if len(evaluation.reports) > 1:
        tables.append(summary.comparison(evaluation))
    notes = [f"The figures are those of the test split. {summary.LEGEND}", *evaluation.notes]
    manifests.print_tables(tables, [*notes, f"Wrote {out}. Use it with --model {out}"])
