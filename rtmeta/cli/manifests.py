"""What `rtmeta train` and `rtmeta evaluate` share."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rtmeta import OptionError
from rtmeta.cli.console import progress_bar
from rtmeta.output import printable

if TYPE_CHECKING:
    from rtmeta.training.evaluation.summary import Table

Manifest = Annotated[
    Path, typer.Argument(help="A CSV or TSV file with a path column, a Common Voice folder, or one folder per class.")
]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=VALUE,...", help="Keep only the rows with one of these values. Can be repeated."),
]
Noise = Annotated[list[Path] | None, typer.Option(help="A file or folder of sounds in which nobody speaks.")]
_UNWRAPPED_WIDTH = 1000


def parse_where(filters: Iterable[str] | None) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for text in filters or ():
        column, equals, values = text.partition("=")
        if not equals:
            raise OptionError(f"--where takes COLUMN=VALUE, not {text!r}")
        wanted.setdefault(column, []).extend(values.split(","))
    return wanted


@contextmanager
def stage_bars() -> Iterator[Callable[[str, int, int], None]]:
    """Yields an `on_progress` that shows a bar for each stage on a terminal, and a line for each in a log."""
    current, reached = "", 0
    advance: Callable[[float], None]

    def show(stage: str, done: int, total: int) -> None:
        nonlocal current, reached, advance
        if stage != current:
            bars.close()
            current, reached, advance = stage, 0, bars.enter_context(progress_bar(stage, total))
            if not sys.stderr.isatty():
                print(f"{stage}...", file=sys.stderr, flush=True)
        advance(done - reached)
        reached = done

    with ExitStack() as bars:
        yield show


def print_tables(tables: Iterable[Table], notes: Iterable[str] = ()) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH, highlight=False)
    for table in tables:
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for number, heading in enumerate(table.header):
            grid.add_column(Text(printable(heading)), justify="right" if number else "left", overflow="fold")
        for row in table.rows:
            grid.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(printable(table.title), style="bold"), grid, "", sep="\n")
    for note in notes:
        console.print(Text(printable(note)))
