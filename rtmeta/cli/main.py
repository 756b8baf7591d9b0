"""Gather the commands, and turn errors into one line."""

import atexit
import gc
import importlib
import io
import os
import pkgutil
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated

import typer

from rtmeta import AudioWarning, Error
from rtmeta.cli import commands
from rtmeta.cli.console import INTERRUPTED, complain


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version  # Its import is slow.

        print(f"rtmeta {version('rtmeta')}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def build_app(wanted: str | None = None) -> typer.Typer:
    """The whole program or, to start sooner, just the command called `wanted` if there is one."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Estimate how a voice sounds, live or from recordings.")(_options)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [wanted] if wanted in names else names:
        app.command(name)(importlib.import_module(f"{commands.__name__}.{name}").command)
    return app


def main() -> None:
    # Loading numba makes objects by the hundred thousand. Searching them for garbage takes a quarter of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    _stand_in_for_closed_streams()
    warnings.showwarning = partial(_show_warning, cache(complain), warnings.showwarning)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For file names that its encoding cannot spell.
    try:
        try:
            build_app(*sys.argv[1:2])(prog_name="rtmeta")
        finally:
            _flush_output()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except (Error, OSError, MemoryError) as error:
        if not isinstance(error, BrokenPipeError):
            complain(_cause(error))
        sys.exit(1)


def _show_warning(
    show_once: Callable[[str], None], show_other: Callable[..., None], message: Warning | str, *details: object
) -> None:
    if isinstance(message, AudioWarning):
        show_once(str(message))  # A command may open a file several times.
    else:
        show_other(message, *details)


def _stand_in_for_closed_streams() -> None:
    """A service manager may close one, and its descriptor would then go to the next file that is opened."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115


def _flush_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more as it exits, and would report a full disk or a closed pipe all over again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else str(error)
