"""What every protocol tells the call handler, and what the handler may ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from rtmeta.core.errors import Error
from rtmeta.tasks.votes import Trace
from rtmeta.telephony.results import Result

Message = bytes | str
Parameters = Mapping[str, Any]


class ProtocolError(Error, ValueError):
    """A peer broke its protocol. The message goes to the log, so it never quotes the peer."""


@dataclass(frozen=True)
class Start:
    call_id: str
    parameters: Parameters = field(default_factory=dict)
    """Whatever the operator attached to the call; its options are among them."""


@dataclass(frozen=True)
class AudioFormat:
    encoding: str
    """One of the engine's encodings, "g722" or "g729"."""
    sample_rate: int
    channels: int = 1
    """Interleaved, with the caller first and the prompt second."""


@dataclass(frozen=True)
class Prompt:
    """What is played to the caller, from a track of its own, in the caller's format."""

    audio: bytes


@dataclass(frozen=True)
class PromptMark:
    is_playing: bool


@dataclass(frozen=True)
class Key:
    """A key that was signalled beside the audio, once per press."""

    key: str


KEYS = "0123456789*#ABCD"
"""In the order of RFC 4733's event codes."""


def keys(text: object) -> Sequence[Key]:
    """Nothing, unless `text` names one key."""
    return (Key(key),) if len(key := str(text)) == 1 and key in KEYS else ()


@dataclass(frozen=True)
class Stop:
    """The peer will send no more audio."""


Event = Start | AudioFormat | bytes | Prompt | PromptMark | Key | Stop
"""`Start` and `AudioFormat` come first. Plain bytes are audio."""


class WireProtocol(ABC):
    """One object per connection. `query` holds the parameters of the address that the peer connected to."""

    name: ClassVar[str]
    wants_frames: ClassVar[bool] = False
    ends_on_key: ClassVar[bool] = False
    """Whether a key ends the listening, unless the call's options say otherwise."""
    suppresses_silence: ClassVar[bool] = False
    """Whether packets may stop while the caller is silent."""
    closes_itself = False
    """Whether the peer is to close the stream, because it takes our closing for a fault."""

    def __init__(self, query: Parameters | None = None) -> None:
        self.query = dict(query or {})

    @property
    def may_stay_quiet(self) -> bool:
        """Whether a long time with no message is only a silent caller."""
        return False

    def connect(self) -> Sequence[Event]:
        """What is known before the first message."""
        return ()

    @abstractmethod
    def receive(self, message: Any) -> Sequence[Event]:
        """The events that this message completes. Raises `ProtocolError`, and nothing else, on a malformed one."""

    def flush(self) -> Sequence[Event]:
        """Audio that was held back, now that no more will come."""
        return ()

    def progress(self, frames: Trace) -> Sequence[Message]:
        """What to send about a batch of kept frames, if `wants_frames`."""
        return ()

    def relay(self, message: str) -> Sequence[Message]:
        """How to send one of a followed call's JSON messages, if the peer can take them."""
        return ()

    def farewell(self, result: Result) -> Sequence[Message]:
        """What to send before closing, so that the phone call goes on."""
        return ()
