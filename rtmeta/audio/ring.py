"""A fixed-size queue of bytes."""


class RingBuffer:
    """Safe for one writing thread and one reading thread: each moves only its own counter, and moves it last."""

    __slots__ = ("_capacity", "_memory", "_read", "_written")

    def __init__(self, capacity_bytes: int) -> None:
        self._memory = memoryview(bytearray(capacity_bytes))
        self._capacity = capacity_bytes
        self._written = self._read = 0

    def __len__(self) -> int:
        return self._written - self._read

    def write(self, data: bytes | memoryview) -> bool:
        """Append all of `data`, or nothing if it does not fit."""
        size, capacity, written = len(data), self._capacity, self._written
        if written + size - self._read > capacity:
            return False
        start = written % capacity
        if start + size <= capacity:
            self._memory[start : start + size] = data
        else:
            self._memory[start:] = data[: capacity - start]
            self._memory[: start + size - capacity] = data[capacity - start :]
        self._written = written + size
        return True

    def peek(self) -> bytes:
        """All that is waiting, left in place."""
        start = self._read % self._capacity
        end = start + self._written - self._read
        head = self._memory[start:end].tobytes()
        return head if end <= self._capacity else head + self._memory[: end - self._capacity]

    def read(self) -> bytes:
        """Take all that is waiting."""
        data = self.peek()
        self._read += len(data)
        return data
