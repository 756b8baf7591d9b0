"""Labelled recordings, from a table, a Common Voice release or one folder per class."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from rtmeta.audio.files import describe_skipped, find_audio
from rtmeta.core.decision import UNKNOWN
from rtmeta.data.tables import COMMON_VOICE_SPEAKER, PATH_COLUMNS, ManifestError, column_key, fold, read_table

Where = Mapping[str, str | Iterable[str]]
SPLITS = ("train", "dev", "test")
SPEAKER_COLUMNS = ("speaker", "speaker_id", "speakerid", "spk", "spk_id", COMMON_VOICE_SPEAKER, "caller", "caller_id")
FOLDER_LABEL = "label"
_SPLIT_SPELLINGS = {"training": "train", "testing": "test", "eval": "test", "unassigned": ""} | dict.fromkeys(
    ("val", "valid", "validation", "development"), "dev"
)
_GENDER_SPELLINGS = dict.fromkeys(("f", "woman", "women", "female", "female_feminine"), "female") | dict.fromkeys(
    ("m", "man", "men", "male", "male_masculine"), "male"
)
_NO_LABEL = {"", UNKNOWN, "n/a", "#n/a", "null", "nan", "-", "?", "do_not_wish_to_say"}
_COMMON_VOICE_FOLDERS = ("clips", "audios")  # of scripted and of spontaneous speech


def _split_name(text: str) -> str:
    return _SPLIT_SPELLINGS.get(fold(text), fold(text))


@dataclass(frozen=True, slots=True)
class Entry:
    """One recording."""

    path: str
    cells: dict[str, str]
    place: str
    """Where it is listed, for messages."""
    label: str = ""

    @property
    def split(self) -> str:
        return _split_name(self.cells.get("split", ""))

    @property
    def speaker(self) -> str:
        """Empty when not known. Corpora number their speakers independently."""
        name = next((self.cells[column] for column in SPEAKER_COLUMNS if self.cells.get(column)), "")
        return fold(f"{self.cells['corpus']}/{name}" if name and self.cells.get("corpus") else name)


@dataclass(frozen=True)
class Manifest:
    name: str
    entries: Sequence[Entry]
    label_column: str = ""
    notes: tuple[str, ...] = ()
    """What was left out or assumed on the way here."""

    @property
    def labels(self) -> list[str]:
        return sorted({entry.label for entry in self.entries})

    @property
    def is_of_speakers(self) -> bool:
        return self.label_column in SPEAKER_COLUMNS

    def unit(self, entry: Entry) -> str:
        """What splits keep whole, and intervals count as one: the speaker, or the recording if that is the label."""
        return entry.path if self.is_of_speakers else entry.speaker or entry.path

    @property
    def unit_count(self) -> int:
        return len(set(map(self.unit, self.entries)))

    def column(self, name: str) -> str:
        columns = self.entries[0].cells
        if (key := column_key(name)) not in columns:
            raise ManifestError(f"{self.name} has no column {name!r}, only {', '.join(columns)}")
        return key

    def values(self, name: str) -> list[str]:
        """A column's cells. Those that are the same under `fold` get their commonest spelling."""
        column = self.column(name)
        cells = [entry.cells.get(column, "") for entry in self.entries]
        spellings = {fold(cell): cell for cell, _ in reversed(Counter(cells).most_common())}
        return [spellings[fold(cell)] for cell in cells]

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def where(self, wanted: Where) -> Self:
        """The rows that have one of the given values in each given column."""
        entries = self.entries
        for name, values in wanted.items():
            column, allowed = self.column(name), [values] if isinstance(values, str) else list(values)
            folded = set(map(fold, allowed))
            entries = [entry for entry in entries if folded & _readings(entry, column)]
            if not entries:
                raise ManifestError(f"{self.name}: no row is left with {column} {' or '.join(allowed)}")
        return replace(self, entries=entries)

    def read_labels(self, name: str, known: Sequence[str] = ()) -> list[str]:
        """A label per row, spelled as in `known` where it is one of those, and empty where the row has none."""
        is_gender = self.column(name) in ("gender", "sex") or {"female", "male"} <= set(known)
        spellings = dict.fromkeys(_NO_LABEL, "") | (_GENDER_SPELLINGS if is_gender else {})
        spellings |= {fold(label): label for label in known}
        return [spellings.get(fold(value), value) for value in self.values(name)]

    def labelled(self, name: str, known: Sequence[str] = (), *, known_only: bool = False) -> Self:
        """The rows with a label in this column, each recording once, checked to exist."""
        column, left_out = self.column(name), Counter[str]()
        entries: dict[tuple[str, str], Entry] = {}
        for entry, label in zip(self.entries, self.read_labels(name, known), strict=True):
            if not label or (known_only and label not in known):
                left_out[f"with {column} {label!r}, which the model lacks" if label else f"with no {column}"] += 1
            elif (first := entries.get(key := (entry.path, entry.cells.get("channel", "")))) is None:
                entries[key] = replace(entry, label=label)
            elif first.label != label or first.split != entry.split:
                both = f"{first.label} and {label}" if first.label != label else f"{first.split} and {entry.split}"
                raise ManifestError(f"{entry.path} is listed as both {both} ({first.place}, {entry.place})")
            else:
                left_out["that repeat an earlier row"] += 1
        if not entries:
            wanted = f"one of {', '.join(known)}" if known_only else "a value"
            raise ManifestError(f"{self.name}: no row has {wanted} in column {column}")
        if missing := [entry for entry in entries.values() if not os.path.isfile(entry.path)]:  # noqa: PTH113
            more = f" ({len(missing) - 1} more are missing)" if len(missing) > 1 else ""
            raise ManifestError(f"{missing[0].place}: no such file: {missing[0].path}{more}")
        counts = [f"{count} {why}" for why, count in left_out.most_common()]
        notes = [f"Rows left out: {'; '.join(counts[:6])}{'; and more' * (len(counts) > 6)}."] if counts else []
        return replace(self, entries=list(entries.values()), label_column=column, notes=(*self.notes, *notes))


def _readings(entry: Entry, column: str) -> set[str]:
    cell = fold(entry.cells.get(column, ""))
    return {cell, entry.split if column == "split" else _GENDER_SPELLINGS.get(cell, cell)}


def _table_entries(table: Path, extra: dict[str, str]) -> Iterator[Entry]:
    folder = table.parent
    clips = next((folder / name for name in _COMMON_VOICE_FOLDERS if (folder / name).is_dir()), folder)
    for line, cells in read_table(table):
        name, place = next(cells[column] for column in PATH_COLUMNS if column in cells), f"{table} line {line}"
        if not name:
            raise ManifestError(f"{place}: the path is empty")
        home = clips if COMMON_VOICE_SPEAKER in cells and "/" not in name else folder
        yield Entry(os.path.normpath(os.path.join(home, name.replace("\\", "/"))), cells | extra, place)  # noqa: PTH118


def _folder_entries(folder: Path, label: str, skipped: list[str]) -> Iterator[Entry]:
    """`[split/]class/[speaker/]recording`."""
    found = [(path, Path(path).relative_to(folder).parts[:-1]) for path in find_audio([folder], skipped.append)]
    if loose := [path for path, parts in found if not parts]:
        raise ManifestError(f"{loose[0]} is in no class's folder: give one folder per class, or name a table")
    has_splits = all(len(parts) > 1 and _split_name(parts[0]) in SPLITS for _, parts in found)
    for path, parts in found:
        kind, speaker = (*parts[has_splits:], "")[:2]
        cells = {"path": path, "speaker": speaker, label: kind} | ({"split": parts[0]} if has_splits else {})
        yield Entry(path, cells, str(folder))


def read_manifest(source: str | os.PathLike[str] | Manifest, label: str | None = None) -> Manifest:
    """Read a CSV or TSV file, a Common Voice folder, or one folder per class, whose names fill the column `label`."""
    if isinstance(source, Manifest):
        return source
    path, skipped = Path(source), list[str]()
    if not path.is_dir():
        entries = list(_table_entries(path, {}))
    elif (path / "manifest.csv").is_file():
        entries = list(_table_entries(path / "manifest.csv", {}))
    elif tables := [table for split in SPLITS if (table := path / f"{split}.tsv").is_file()]:
        entries = [entry for table in tables for entry in _table_entries(table, {"split": table.stem})]
    elif tables := sorted(path.glob("ss-corpus-*.tsv")):
        entries = [entry for table in tables for entry in _table_entries(table, {})]
    else:
        entries = list(_folder_entries(path, column_key(label or FOLDER_LABEL), skipped))
    if not entries:
        raise ManifestError(f"{path} holds no recordings")
    return Manifest(str(path), entries, notes=(f"In the folders, {describe_skipped(skipped)}.",) if skipped else ())
