"""List and open files behind any URL that fsspec knows."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO, Any, cast

from rtmeta.audio.files import AUDIO_SUFFIXES
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.extras import needs_extra

CHAIN = "::"  # as in zip://call.wav::s3://bucket/calls.zip
_SIGNS_OF_CHANGE = ("mtime", "created", "updated", "LastModified", "last_modified", "ETag", "etag", "CRC", "modify")


def is_url(place: str) -> bool:
    return "://" in place


def without_password(text: str) -> str:
    """
    >>> without_password("zip://a@b.wav::ftp://ann:p@ss@host:21/calls.zip")
    'zip://a@b.wav::ftp://ann@host:21/calls.zip'
    """
    return re.sub(r"(://[^/:]*):(?!:)[^/]*@", r"\1@", text)


def _file_system(url: str) -> tuple[Any, str]:
    with needs_extra("cluster"):
        import fsspec
    return fsspec.url_to_fs(url)  # type: ignore[no-any-return]


def _joined(url: str, inner: str) -> str:
    """From the user's URL, since fsspec's own names for files leave out the host and the login."""
    links = url.split(CHAIN)
    at = next(number for number, link in enumerate(links) if is_url(link))
    links[at] = f"{links[at].removesuffix('/')}/{inner}"
    return CHAIN.join(links)


def remote_files(url: str, on_skipped: Callable[[str], object]) -> Iterator[tuple[str, int, str]]:
    """Each audio file's address, its size in bytes, and a stamp if the server says when contents change.

    Files are told by their names, since trying each would mean fetching it.
    """
    try:
        system, root = _file_system(url)
        system.invalidate_cache()  # fsspec keeps listings for as long as the process lives.
        listing = system.find(root, detail=True)
    except Exception as error:  # Each of fsspec's back ends has errors of its own.
        raise OptionError(without_password(f"{url}: {error}")) from error
    for name, facts in sorted(listing.items()):
        inner = "" if name == root else name.removeprefix(root.rstrip("/") + "/")
        if any(part.startswith(".") for part in inner.split("/")):
            continue
        if inner and PurePosixPath(name).suffix.lower() not in AUDIO_SUFFIXES:
            on_skipped(name)
        else:
            size, signs = facts.get("size") or 0, [facts[key] for key in _SIGNS_OF_CHANGE if key in facts]
            yield _joined(url, inner) if inner else url, size, f"{size} {signs}" if signs else ""


class _RemoteFile:
    """A decoder takes a failed read for the end of the file, so the failure is kept until it has finished."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name  # Audio with no header is known by its extension.
        self.seek, self.tell, self.seekable, self._read = file.seek, file.tell, file.seekable, file.read
        self.failure: Exception | None = None

    def read(self, size: int = -1) -> bytes:
        try:
            return self._read(size)
        except Exception as error:
            self.failure = error
            return b""


class Opener(threading.local):
    """Each thread keeps its last zip or tar open, or fsspec would read the whole index again for every member."""

    _container: tuple[str, str] | None = None
    _system: Any

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Opener, ()

    def _locate(self, address: str) -> tuple[Any, str]:
        member, _, container = address.partition(CHAIN)
        protocol, _, name = member.partition("://")
        if not (container and name):
            return _file_system(address)
        if self._container != (protocol, container):
            self._system, self._container = _file_system(address)[0], (protocol, container)
        return self._system, name

    @contextmanager
    def reach(self, address: str) -> Iterator[str | IO[bytes]]:
        """What `open_audio` takes for this path or URL."""
        if not is_url(address):
            yield address
            return
        with ExitStack() as cleanup:
            try:
                system, name = self._locate(address)
                file = _RemoteFile(cleanup.enter_context(system.open(name, "rb")), name)
            except Exception as error:
                raise AudioError(without_password(f"cannot be opened: {error!r}")) from error
            try:
                yield cast(IO[bytes], file)
            finally:
                if file.failure:
                    self._container = None  # Its connection may be lost for good.
                    raise AudioError(without_password(f"cannot be read to its end: {file.failure!r}"))
