"""Asterisk's chan_websocket, with JSON control messages."""

from collections.abc import Sequence
from typing import Any

from rtmeta.telephony.protocols.audiosocket import RATES_HZ
from rtmeta.telephony.protocols.events import AudioFormat, Event, Message, ProtocolError, keys
from rtmeta.telephony.protocols.json_protocol import JsonProtocol
from rtmeta.telephony.results import Result

_FORMATS = {
    **{f"slin{rate_hz // 1000}": AudioFormat("s16le", rate_hz) for rate_hz in RATES_HZ.values()},
    "slin": AudioFormat("s16le", 8000),
    "ulaw": AudioFormat("mulaw", 8000),
    "alaw": AudioFormat("alaw", 8000),
    "g722": AudioFormat("g722", 16000),
}
_PREFIX = "rtmeta_"


class ChanWebSocket(JsonProtocol):
    name = "asterisk"
    _hang_up = '{"command": "HANGUP"}'
    ends_on_key = suppresses_silence = True

    @property
    def may_stay_quiet(self) -> bool:
        return True

    def receive(self, message: Message) -> Sequence[Event]:
        if isinstance(message, str) and message.startswith("MEDIA_START"):
            self._hang_up = "HANGUP"
            raise ProtocolError("add f(json) to the dial string: without it Asterisk sends no call id")
        return super().receive(message)

    def on_json(self, fields: dict[str, Any]) -> Sequence[Event]:
        if fields["event"] != "MEDIA_START":
            return keys(fields.get("digit")) if fields["event"] == "DTMF_END" else ()
        variables = {name.lstrip("_").lower(): value for name, value in fields.get("channel_variables", {}).items()}
        ours = {name.removeprefix(_PREFIX): value for name, value in variables.items() if name.startswith(_PREFIX)}
        if fields["format"] not in _FORMATS:
            raise ProtocolError("the codec must be slin, slin16 or another linear one, ulaw, alaw or g722")
        return self.start(None, ours), _FORMATS[fields["format"]]

    def farewell(self, result: Result) -> Sequence[Message]:
        return (self._hang_up,)
