"""Write results safely: whole files or none, and users' text as text."""

import csv
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from rtmeta.core.errors import Error
from rtmeta.overwriting import Inputs, Kind, Place, check_output, is_standard_output

OWNER_ONLY = 0o600
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# With them go line separators, bytes that were not UTF-8, and the marks that reverse the rest of a line.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class OutputError(Error):
    """A result that could not be written."""


@contextmanager
def atomic_write(
    path: Place, kind: Kind = Kind.TEXT, *, inputs: Inputs = (), private: bool = False
) -> Iterator[IO[Any]]:
    """Open a file that replaces `path` only if `check_output` allows it and the block ends well.

    Enter it before a long job, and a bad path is reported at once. Plots, models and speakers are written as bytes, the
    rest as UTF-8 with newlines as written. A `private` file is its owner's alone from the moment it exists.
    """
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "surrogateescape", "newline": ""}
    binary, text = ("b", {}) if kind in (Kind.PLOT, Kind.MODEL, Kind.SPEAKERS) else ("", text)
    target, is_callers_turn = Path(os.path.realpath(path)), False
    try:
        check_output(path, kind, inputs)
        is_stream = Path(path).exists() and (not Path(path).is_file() or is_standard_output(path))
        # The file has no name while the job runs, so a killed run leaves nothing behind.
        with (
            Path(path).open(f"a{binary}", **text)
            if is_stream
            else TemporaryFile(f"w+{binary}", dir=target.parent, **text) as file
        ):
            is_callers_turn = True
            yield file
            is_callers_turn = False
            if not is_stream:
                check_output(path, kind)  # Something else may have been put there meanwhile.
                file.seek(0)
                _replace(target, file if binary else file.buffer, private)  # type: ignore[attr-defined]
    except OSError as error:
        if isinstance(error, BrokenPipeError) or (is_callers_turn and error.filename is not None):
            raise
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def _replace(target: Path, contents: IO[bytes], private: bool) -> None:
    draft = target.with_name(f".rtmeta-{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=OWNER_ONLY if private else 0o666)) as file:
            if not private and target.exists():
                shutil.copymode(target, draft)
            shutil.copyfileobj(contents, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def csv_cell[Cell](value: Cell) -> Cell | str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers pass unchanged.

    >>> csv_cell("=1+1.wav"), csv_cell(-3.5)
    ("'=1+1.wav", -3.5)
    """
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name stays on one line and cannot drive a terminal.

    Every kind of space stays as typed, and so do the joiners that Persian and emoji need.
    """
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def listed(names: Sequence[str], most: int = 5) -> str:
    """
    >>> listed(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def percent(probability: float) -> str:
    """Never rounded up to a certainty."""
    return f"{min(probability, 0.999):.1%}"


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    """Rows as CSV text, each cell through `csv_cell`."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(csv_cell, row) for row in rows)
    return text.getvalue()
