"""Files that cannot be rewound, or that give their bytes as they arrive."""

from typing import IO

_READ_BYTES = 1 << 18


def read_fully(file: IO[bytes], size: int) -> bytes:
    """Fewer bytes than `size` only at the end of the file."""
    data = b""
    while len(data) < size and (more := file.read(size - len(data))):
        data += more
    return data


class Pipe:
    """Gives back the bytes that were looked at, then whatever has arrived, with no wait for a full buffer."""

    def __init__(self, head: bytes, file: IO[bytes]) -> None:
        self._head, self._read = head, getattr(file, "read1", file.read)

    def read(self, size: int) -> bytes:
        head, self._head = self._head[:size], self._head[size:]
        return head or self._read(size)

    def peek(self, size: int) -> bytes:
        """The next bytes, which stay to be read. Fewer than `size` only at the end."""
        while len(self._head) < size and (more := self._read(_READ_BYTES)):
            self._head += more
        return self._head[:size]

    def unread(self, data: bytes) -> None:
        self._head = data + self._head


def peek(file: IO[bytes], size: int) -> bytes:
    """The next bytes of a `Pipe` or of a file that can be rewound, which stay to be read."""
    if isinstance(file, Pipe):
        return file.peek(size)
    start = file.tell()
    data = read_fully(file, size)
    file.seek(start)
    return data
