"""Read who speaks in which of an archive's files."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

from rtmeta.data.manifest import SPEAKER_COLUMNS
from rtmeta.data.tables import PATH_COLUMNS, ManifestError, fold, read_table
from rtmeta.output import csv_cell, listed
from rtmeta.overwriting import Place
from rtmeta.triage.remote import CHAIN, is_url, without_password

Labels = Place | Mapping[str, str]
_Parts = tuple[str, ...]
_Row = tuple[str, str, str]
_ACCENTS = re.compile("[\u0300-\u036f]")  # Not the marks of Indic scripts or kana, which make another name.


def read_labels(labels: Labels) -> Iterator[_Row]:
    """Each label's place, path and speaker."""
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


def _without_accents(name: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFD", _spelling(name)))


def match_names(spellings: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """For each spelling, the one of `names` that it stands for, or nothing. The closest kind of match wins."""
    indexes = [(key, defaultdict[str, list[str]](list)) for key in (str, _spelling, _without_accents)]
    for (key, index), name in product(indexes, names):
        index[key(name)].append(name)
    matches = {}
    for spelled in spellings:
        found = next(filter(None, (index.get(key(spelled)) for key, index in indexes)), [""])
        if len(found) > 1:
            raise ManifestError(f"the labels' speaker {spelled} could be {' or '.join(found)}: spell it as enrolled")
        matches[spelled] = found[0]
    return matches


def notes_on_names(labels: Iterable[_Row], names: Sequence[str]) -> list[str]:
    """What a user should check: names that match nobody, and names that match only without their accents."""
    counts = Counter(spelled for _, _, spelled in labels if spelled)
    matches, notes = match_names(counts, names), []
    if strangers := [spelled for spelled, _ in counts.most_common() if not matches[spelled]]:
        rows = sum(counts[spelled] for spelled in strangers)
        tally = f"{len(strangers):,}, in {rows:,} of the labels ({listed(strangers)})"
        notes.append(f"Names that match no enrolled speaker, taken for strangers: {tally}.")
    if loose := [
        f"{spelled} as {name}" for spelled, name in matches.items() if name and _spelling(spelled) != _spelling(name)
    ]:
        notes.append(f"Names matched without their accents: {listed(loose)}.")
    return notes


def match_labels(labels: Iterable[_Row], paths: Sequence[str], names: Sequence[str]) -> dict[int, str]:
    """By the number of each labelled path: its speaker as spelled in `names`, or nothing for anyone else.

    A label's path and its file's need only agree as far back as the shorter goes. The longest agreement wins.
    """
    rows = [(place, path, _parts(path), spelled) for place, path, spelled in labels]
    wanted = {tail for _, _, parts, _ in rows for tail in _tails(parts)}
    called, ending_in = defaultdict[_Parts, list[int]](list), defaultdict[_Parts, list[int]](list)
    for number, parts in enumerate(map(_parts, paths)):
        for tail in wanted.intersection(_tails(parts)):
            (called if tail == parts else ending_in)[tail].append(number)
    spellings, speakers = match_names({spelled for *_, spelled in rows}, names), dict[int, str]()
    for place, path, parts, spelled in rows:
        found = called[parts] or ending_in[parts] or next(filter(None, map(called.get, _tails(parts))), [])
        if len(found) != 1:
            raise ManifestError(f"{place}: {len(found) or 'no'} files of the archive match {without_password(path)!r}")
        speaker = spellings[spelled]
        if speakers.setdefault(found[0], speaker) != speaker:
            raise ManifestError(f"{place}: {without_password(path)} was listed before, with another speaker")
    return speakers
