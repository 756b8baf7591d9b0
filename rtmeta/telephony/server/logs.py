"""One JSON object a line on standard error, with no audio, phone numbers or secrets."""

import json
import logging
import os
import queue
import re
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from prometheus_client import Counter

from rtmeta.telephony.results import UUID_PATTERN

_MAX_WAITING_LINES = 10_000
_LAST_WRITES_S = 1.0
_BUSY_LINES_PER_S, _GATHER_S = 100, 0.05
_ASTERISK_ID = r"([a-z][\w.-]*-)?\d{10}\.\d+"
_PLATFORM_ID = re.compile(
    rf"{UUID_PATTERN.pattern}|{_ASTERISK_ID}|(CA)?[0-9a-f]{{32}}|v\d:[\w=-]{{20,}}|rtp-\d+-\d+", re.IGNORECASE
)
_MIN_PHONE_DIGITS = 7

DROPPED_LINES = Counter("rtmeta_log_lines_dropped", "Lines that standard error did not take", registry=None)
_lines: queue.SimpleQueue[tuple[float, dict[str, object]] | None] = queue.SimpleQueue()


def log_event(event: str, call_id: str | None = None, *, exception: Exception | None = None, **fields: object) -> None:
    """Written directly: a `logging` record per call would take a twentieth of a busy server's time."""
    if call_id:
        fields["call_id"] = _masked(call_id)
    _write("error" if exception else "warning" if "cause" in fields else "info", event, fields, exception)


def _masked(call_id: str) -> str:
    """Operators may choose their own ids, and may choose a phone number or an address."""
    if _PLATFORM_ID.fullmatch(call_id):
        return call_id
    call_id = re.sub(r".*@", "*@", call_id)
    return re.sub(r"\d", "#", call_id) if sum(map(str.isdigit, call_id)) >= _MIN_PHONE_DIGITS else call_id


def _write(level: str, event: str, fields: dict[str, object], exception: BaseException | None) -> None:
    line = {"level": level, "event": event, **fields}
    if exception:  # Its text may quote a request, so only its kind and its place are kept.
        line["exception"] = type(exception).__name__
        line["at"] = [f"{Path(at.filename).name}:{at.lineno}" for at in traceback.extract_tb(exception.__traceback__)]
    if _lines.qsize() < _MAX_WAITING_LINES:
        _lines.put((time.time(), line))
    else:
        DROPPED_LINES.inc()


def _write_lines(descriptor: int) -> None:
    """Past Python's buffer, whose lock a stuck write would hold against the program's exit."""
    written_at = deque[float](maxlen=_BUSY_LINES_PER_S)
    while True:
        lines = [_lines.get(), *(_lines.get() for _ in range(_lines.qsize()))]
        data = "".join(_format(*line) for line in lines if line).encode()
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        except OSError:
            DROPPED_LINES.inc(data.count(b"\n"))
        if None in lines:
            return
        written_at.extend([time.monotonic()] * len(lines))
        if len(written_at) == _BUSY_LINES_PER_S and written_at[-1] - written_at[0] < 1:
            time.sleep(_GATHER_S)  # Each wake of this thread takes the GIL from the calls.


def _format(at: float, fields: dict[str, object]) -> str:
    line = {"time": datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds"), **fields}
    return json.dumps(line, default=str) + "\n"


class _LibraryLogs(logging.Handler):
    """Libraries quote requests in their messages' arguments, so those are left out."""

    def emit(self, record: logging.LogRecord) -> None:
        event = str(record.msg).partition("\n")[0].partition("<")[0]
        _write(
            record.levelname.lower(), event, {"logger": record.name}, record.exc_info[1] if record.exc_info else None
        )


@contextmanager
def writing_logs() -> Iterator[None]:
    """From a thread, so that a reader who stops reading holds up no call."""
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryLogs()], force=True)
    logging.captureWarnings(True)
    writer = threading.Thread(target=_write_lines, args=(sys.stderr.fileno(),), daemon=True)
    writer.start()
    try:
        yield
    finally:
        _lines.put(None)
        writer.join(_LAST_WRITES_S)
