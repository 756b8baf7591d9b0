"""The one rule for what an output may replace: an earlier result of its own kind, judged by its contents."""

import os
import re
import stat
from collections.abc import Iterable
from enum import Enum
from pathlib import Path

from rtmeta.core.errors import OptionError

Place = str | os.PathLike[str]
Inputs = Iterable[Place | None]
STDIN = "-"

_HEAD_BYTES = 1 << 16
_NOT_TEXT = re.compile("[\x01-\x08\x0e-\x1f\x7f\ufffd]")
_MOST_NOT_TEXT = 0.1  # A table may hold file names that are not UTF-8. Bare µ-law and A-law are about half.


class Kind(Enum):
    """What a file holds: its description, how its contents begin, and the suffixes that name it."""

    FUSION = "fitted triage", rb'\{\s*"version": \d+,\s*"made_with"', (".json",)
    PAGE = "an HTML page", rb"(?i)\s*<!doctype html", (".html", ".htm")
    PLOT = "a plot", rb"\x89PNG|%PDF|<\?xml[^>]*>\s*<!DOCTYPE svg", (".png", ".svg", ".pdf")
    MODEL = "a model", rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a]", (".onnx",)
    SPEAKERS = "enrolled speakers", rb"(?s)PK\x03\x04.{26}version\.npy", (".npz",)
    TEXT = "text", None, ()

    def __init__(self, description: str, signature: bytes | None, suffixes: tuple[str, ...]) -> None:
        self.description, self.signature, self.suffixes = description, signature, suffixes


def kind_of(path: Place) -> Kind | None:
    """Whatever is not known may be a recording, since bare samples have no signature."""
    with Path(path).open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for kind in Kind:
        if kind.signature and re.match(kind.signature, head):
            return kind
    text = head.decode(errors="replace")
    has_lines = "\n" in text or len(head) < _HEAD_BYTES  # A-law silence is an endless run of one letter.
    is_text = has_lines and "\0" not in text and len(_NOT_TEXT.findall(text)) <= _MOST_NOT_TEXT * len(text)
    return Kind.TEXT if is_text else None


def _identity(path: Place | int) -> object:
    """Equal for all names of one file, whether or not it exists yet."""
    try:
        facts = os.stat(path)  # noqa: PTH116  It may be a descriptor.
    except OSError, ValueError:
        return path if isinstance(path, int) else os.path.realpath(path)
    return (facts.st_dev, facts.st_ino) if stat.S_ISREG(facts.st_mode) else object()


def is_standard_output(path: Place) -> bool:
    """As /dev/stdout is when the shell has sent it to a file."""
    return _identity(path) in (_identity(1), _identity(2))


def check_output(path: Place, kind: Kind | None, inputs: Inputs = ()) -> None:
    """Raise unless a result of this `kind` may go to `path`. With no `kind`, the caller judges the contents.

    `inputs` are the other files of the same run, whether read or written, with "-" for standard input.
    """
    from rtmeta.audio.files import AUDIO_SUFFIXES  # It loads the decoders, which --help must not wait for.

    target = Path(os.path.realpath(path))
    if _identity(path) in (_identity(0 if other == STDIN else other) for other in inputs if other):
        objection = "is given for two purposes"
    elif target.suffix.lower() in AUDIO_SUFFIXES:
        objection = "is named like a recording"
    elif not target.parent.is_dir() and not os.path.exists(path):  # noqa: PTH110  It never raises.
        raise OptionError(f"cannot write {path}: No such folder")
    elif not os.path.isfile(target) or is_standard_output(path):  # noqa: PTH113  It never raises.
        return
    elif not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):  # Root has access whatever the mode.
        objection = "is read-only"
    elif kind is None or not target.stat().st_size:
        return
    elif (found := kind_of(path)) is kind or (found is Kind.TEXT and target.suffix.lower() in kind.suffixes):
        return  # Text that is named like the result is a placeholder for it.
    else:
        objection = f"holds {found.description if found else 'a recording or other data'}, not {kind.description}"
    raise OptionError(f"{path} {objection}: write the result somewhere else")
