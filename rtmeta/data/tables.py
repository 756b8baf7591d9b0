"""Read a table of recordings as people and spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from rtmeta.audio.files import AUDIO_SUFFIXES
from rtmeta.core.errors import Error
from rtmeta.output import printable

PATH_COLUMNS = (
    "path",
    "file",
    "filename",
    "file_name",
    "filepath",
    "file_path",
    "audio",
    "audio_file",
    "audio_filepath",
    "wav",
)
COMMON_VOICE_SPEAKER = "client_id"
_SEPARATORS = "\t,;|"
_MAX_LINES_ABOVE_HEADER = 50
_OPEN_QUOTE = re.compile(r'\t"(?:[^\t"]|"")*(?:\t|$)')


class ManifestError(Error, ValueError):
    """A manifest that cannot be read, or cannot serve its purpose."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


def fold(text: str) -> str:
    """What two spellings of one value have in common."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def column_key(name: str) -> str:
    """
    >>> column_key(" Age Group"), column_key("ageGroup")
    ('age_group', 'age_group')
    """
    return re.sub(r"[\W_]+", "_", fold(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name))).strip("_")


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header is the line that names the recordings' column, and so it also shows the separator."""
    found = []
    for number, line in enumerate(lines[:_MAX_LINES_ABOVE_HEADER]):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            columns = [column_key(cell) for cell in cells]
            # A row can hold such a word too, as under a column of formats.
            is_row = any(Path(cell.strip()).suffix.lower() in AUDIO_SUFFIXES for cell in cells)
            if set(columns) & set(PATH_COLUMNS) and not is_row:
                found.append((number, separator, columns))
    if not found:
        raise ManifestError(f"{path}: found no header with a column called path (or {', '.join(PATH_COLUMNS[1:4])})")
    return max(found, key=lambda header: sum(map(bool, header[2])))


def _has_bare_quotes(lines: list[str]) -> bool:
    """Common Voice leaves the quotation marks in its sentences bare, unless they are around a tab or a line break."""
    tabs = lines[0].count("\t")
    is_common_voice = COMMON_VOICE_SPEAKER in lines[0].rstrip().split("\t")
    return is_common_voice and not any(line.count("\t") != tabs and _OPEN_QUOTE.search(line) for line in lines)


def read_table(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and its cells, by `column_key`."""
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    except UnicodeDecodeError:
        raise ManifestError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
    except OSError as error:
        raise ManifestError(f"{path}: {error.strerror}") from error
    above, separator, columns = _find_header(path, lines)
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise ManifestError(f"{path}: two columns are called {twice[0]}")
    is_bare = separator == "\t" and _has_bare_quotes(lines[above:])
    rows = csv.reader(
        lines[above + 1 :],
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL,
    )
    line = above + 2
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            start, line = line, above + 2 + rows.line_num
            is_comment = bool(cells) and cells[0].startswith("#") and not Path(cells[0]).suffix[1:].isalnum()
            if not any(cells) or is_comment or [column_key(cell) for cell in cells[:2]] == columns[:2] != ["", ""]:
                continue
            if any(cells[len(columns) :]):
                raise ManifestError(
                    f"{path} line {start}: {len(cells)} cells under {len(columns)} columns; "
                    f"quote any cell that holds {separator!r}"
                )
            if line - start > 1 and sum(text.count('"') for text in lines[start - 1 : line - 1]) % 2:
                raise ManifestError(f"{path} line {start}: a quotation mark is never closed")
            cells += [""] * (len(columns) - len(cells))
            yield start, {name: cell for name, cell in zip(columns, cells, strict=False) if name}
    except csv.Error as error:
        raise ManifestError(f"{path} line {line}: {error}") from error
