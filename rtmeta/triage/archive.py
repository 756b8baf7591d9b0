"""List an archive's files, on a disk or behind a URL."""

import os
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rtmeta.audio.files import describe_skipped, find_audio
from rtmeta.core.errors import OptionError
from rtmeta.output import listed
from rtmeta.overwriting import Place
from rtmeta.triage.lists import is_list, read_list
from rtmeta.triage.remote import is_url, remote_files, without_password

Archive = Place | Sequence[Place]


class File(NamedTuple):
    path: str
    """As the user would spell it, less any password."""
    address: str
    """What is opened. A local one is absolute, so that it means the same in every run and on every worker."""
    size_bytes: int = 0
    stamp: str = ""
    """Changes when the contents do. Without one, nothing about the file is remembered."""
    fault: str = ""


def _local_files(place: str, skipped: list[str]) -> Iterator[File]:
    root = os.path.realpath(place)
    for path in find_audio([place], skipped.append):
        address = root if path == place else f"{root}{os.sep}{path[len(place) :].lstrip(os.sep)}"
        try:
            facts = os.stat(path)  # noqa: PTH116  pathlib is slow
        except OSError as error:
            yield File(path, address, fault=error.strerror or str(error))
            continue
        if stat.S_ISREG(facts.st_mode):
            yield File(path, address, facts.st_size, f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}")
        else:  # Opening a pipe would wait for ever.
            is_folder = stat.S_ISDIR(facts.st_mode)
            yield File(path, address, fault="a folder that cannot be listed" if is_folder else "not a regular file")


def _remote_files(url: str, skipped: list[str]) -> Iterator[File]:
    found = remote_files(url, skipped.append)
    return (File(without_password(address), address, size, stamp) for address, size, stamp in found)


def places_of(archive: Archive) -> list[str]:
    return [os.fspath(place) for place in ([archive] if isinstance(archive, (str, os.PathLike)) else archive)]


def _unlisted(places: Sequence[str]) -> Iterator[str]:
    """With each list in place of its name. What a list names and is missing gets a row, as in a folder."""
    for place in places:
        if is_list(place):
            yield from read_list(place)
        elif is_url(place) or os.path.lexists(place):
            yield place
        else:
            raise OptionError(f"{place}: no such file or folder")


def list_files(archive: Archive) -> tuple[list[File], list[str]]:
    """Each audio file once, a folder's in order of name; and notes that count the other files."""
    places = places_of(archive)
    files: dict[str, File] = {}
    not_audio, not_named_so = list[str](), list[str]()
    for place in _unlisted(places):
        for file in _remote_files(place, not_named_so) if is_url(place) else _local_files(place, not_audio):
            files.setdefault(file.address, file)
    if not files:
        raise OptionError(without_password(f"no audio files in {', '.join(places) or 'an empty list'}"))
    notes = [describe_skipped(not_audio)] if not_audio else []
    if not_named_so:
        notes.append(f"skipped what is behind a URL and not named like audio: {listed(not_named_so, 3)}")
    return list(files.values()), notes
