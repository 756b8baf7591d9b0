"""Read a list of recordings that stands for an archive: a path a line, or a table with a column of paths."""

import os
import sys
from pathlib import Path

from rtmeta.data.tables import PATH_COLUMNS, read_table
from rtmeta.overwriting import STDIN, Kind, kind_of
from rtmeta.triage.remote import is_url

_TABLE_SUFFIXES = (".csv", ".tsv")
_LIST_SUFFIXES = (".txt", ".lst", ".list", *_TABLE_SUFFIXES)


def is_list(place: str) -> bool:
    if place == STDIN:
        return True
    return place.lower().endswith(_LIST_SUFFIXES) and Path(place).is_file() and kind_of(place) is Kind.TEXT


def _located(path: str, folders: list[str]) -> str:
    """In the first of the folders that has it."""
    if is_url(path):
        return path
    candidates = [os.path.join(folder, path) for folder in folders]  # noqa: PTH118  It keeps the user's spelling.
    return next(filter(os.path.lexists, candidates), candidates[0])


def read_list(place: str) -> list[str]:
    """A table's paths start from its own folder, as a manifest's do, and plain lines from the working folder.

    What is not found there is looked for in the other of the two.
    """
    data = sys.stdin.buffer.read() if place == STDIN else Path(place).read_bytes()
    text = os.fsdecode(data.removeprefix(b"\xef\xbb\xbf"))
    lines = [
        line for line in (text.split("\0") if "\0" in text else text.replace("\r\n", "\n").split("\n")) if line.strip()
    ]
    folders = ["", os.path.dirname(place)]  # noqa: PTH120
    is_one_bare_column = not lines or (not set("\t,;|") & set(lines[0]) and bool(Path(lines[0]).suffix))
    if place.lower().endswith(_TABLE_SUFFIXES) and not is_one_bare_column:
        rows = (cells for _, cells in read_table(Path(place)))
        lines, folders = [next(row[name] for name in PATH_COLUMNS if name in row) for row in rows], folders[::-1]
    return [_located(line, folders) for line in lines if line]
