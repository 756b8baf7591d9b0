"""What is told of a followed call: to its own peer, and to those who read its events by call id."""

from dataclasses import replace

from rtmeta.core.errors import Error
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.telephony.frame_rows import FrameRows
from rtmeta.telephony.options import CallOptions
from rtmeta.telephony.protocols.events import WireProtocol
from rtmeta.telephony.results import Result, event_fields
from rtmeta.telephony.server.event_log import EventLog, as_message, end_message
from rtmeta.telephony.server.outbox import Outbox


class Following:
    def __init__(
        self, call_id: str, options: CallOptions, log: EventLog, protocol: WireProtocol, outbox: Outbox
    ) -> None:
        self._id, self._log, self._protocol, self._outbox = call_id, log, protocol, outbox
        self._share_keys, self._rows = options.share_keys, FrameRows() if options.frames else None
        log.open(call_id)
        self._tell(as_message("start", {"call_id": call_id}))

    def tell_event(self, event: Event) -> None:
        """A key may be part of a PIN. The peer that sent it knows it anyway, but the log is kept, perhaps in Redis."""
        message = as_message(event.type, event_fields(event))
        if event.type == "dtmf" and not self._share_keys:
            self._tell(message, as_message(event.type, event_fields(replace(event, value=None))))
        else:
            self._tell(message)

    def tell_frames(self, frames: Frames, start_s: float) -> None:
        """They are many, so only the peer gets them."""
        if self._rows:
            message = as_message("frames", {"frames": self._rows.read(frames, start_s)})
            self._outbox.put_if_keeping_up(self._protocol.relay(message))

    def tell_result(self, result: Result) -> None:
        self._tell(as_message("result", result))

    def end(self, error: Error | None) -> None:
        self._tell(end_message(error))
        self._log.close(self._id)

    def _tell(self, message: str, logged: str | None = None) -> None:
        self._outbox.put(self._protocol.relay(message))
        self._log.append(self._id, logged or message)
