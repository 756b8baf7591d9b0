"""Vonage: one JSON message with the NCCO's headers flattened in, then binary PCM."""

from collections.abc import Sequence
from typing import Any

from rtmeta.telephony.protocols.events import AudioFormat, Event, ProtocolError, keys
from rtmeta.telephony.protocols.json_protocol import JsonProtocol, whole_number


class Vonage(JsonProtocol):
    name = "vonage"

    def on_json(self, fields: dict[str, Any]) -> Sequence[Event]:
        if fields.get("event") != "websocket:connected":
            return keys(fields.get("digit"))
        kind, _, rate = fields["content-type"].lower().replace(" ", "").partition(";rate=")
        if kind != "audio/l16":
            raise ProtocolError("the content-type must be audio/l16")
        return self.start(None, fields), AudioFormat("s16le", whole_number(rate, "the sample rate"))
