"""Read who speaks in which of an archive's files."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rtmeta.data.manifest import SPEAKER_COLUMNS
from rtmeta.data.tables import PATH_COLUMNS, ManifestError, fold, read_table
from rtmeta.output import csv_cell
from rtmeta.overwriting import Place
from rtmeta.triage.remote import CHAIN, is_url, without_password

Labels = Place | Mapping[str, str]
_Parts = tuple[str, ...]


def _rows(labels: Labels) -> Iterator[tuple[str, str, str]]:
    if isinstance(labels, Mapping):
        yield from (("the labels", os.fspath(path), speaker or "") for path, speaker in labels.items())
        return
    for line, cells in read_table(Path(labels)):
        if not (column := next((name for name in SPEAKER_COLUMNS if name in cells), None)):
            raise ManifestError(f"{labels} has no column called speaker")
        yield f"{labels} line {line}", next(cells[name] for name in PATH_COLUMNS if name in cells), cells[column]


def _parts(path: str) -> _Parts:
    member, _, container = without_password(path).partition(CHAIN)
    path = f"{container}/{member}" if is_url(member) else path
    path = unicodedata.normalize("NFC", path)  # macOS stores accents apart from their letters, and people do not.
    return tuple(part for part in path.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def _tails(parts: _Parts) -> list[_Parts]:
    return [parts[start:] for start in range(len(parts))]


def _spelling(name: str) -> str:
    """A spreadsheet saves speaker 007 as 7, and our own tables put an apostrophe before some names."""
    return name.lstrip("0") or "0" if name.isdecimal() else fold(csv_cell(name))


def match_labels(labels: Labels, paths: Sequence[str], names: Sequence[str]) -> dict[int, str]:
    """By the number of each labelled path: its speaker as spelled in `names`, or nothing for anyone else.

    A label's path and its file's need only agree as far back as the shorter goes. The longest agreement wins.
    """
    rows = [(place, path, _parts(path), spelled) for place, path, spelled in _rows(labels)]
    wanted = {tail for _, _, parts, _ in rows for tail in _tails(parts)}
    called, ending_in = defaultdict[_Parts, list[int]](list), defaultdict[_Parts, list[int]](list)
    for number, parts in enumerate(map(_parts, paths)):
        for tail in wanted.intersection(_tails(parts)):
            (called if tail == parts else ending_in)[tail].append(number)
    spellings, speakers = {_spelling(name): name for name in names} | {name: name for name in names}, dict[int, str]()
    for place, path, parts, spelled in rows:
        found = called[parts] or ending_in[parts] or next(filter(None, map(called.get, _tails(parts))), [])
        if len(found) != 1:
            raise ManifestError(f"{place}: {len(found) or 'no'} files of the archive match {without_password(path)!r}")
        speaker = spellings.get(spelled) or spellings.get(_spelling(spelled), "")
        if speakers.setdefault(found[0], speaker) != speaker:
            raise ManifestError(f"{place}: {without_password(path)} was listed before, with another speaker")
    return speakers
