"""jambonz's `listen` verb: one JSON message that describes the call, then binary PCM."""

from collections.abc import Sequence
from typing import Any

from rtmeta.telephony.protocols.events import AudioFormat, Event, Message, keys
from rtmeta.telephony.protocols.json_protocol import JsonProtocol, channels_of_mix, whole_number
from rtmeta.telephony.results import Result


class Jambonz(JsonProtocol):
    name = "jambonz"

    def on_json(self, fields: dict[str, Any]) -> Sequence[Event]:
        if "sampleRate" not in fields:
            return keys(fields.get("dtmf"))
        rate_hz, channels = whole_number(fields["sampleRate"], "sampleRate"), channels_of_mix(fields["mixType"])
        return self.start(fields["callSid"], fields), AudioFormat("s16le", rate_hz, channels)

    def farewell(self, result: Result) -> Sequence[Message]:
        return ('{"type": "disconnect"}',)
