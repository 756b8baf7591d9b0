"""FreeSWITCH's mod_audio_stream and mod_audio_fork: the operator's metadata, if any, then binary PCM."""

import json
from collections.abc import Sequence
from typing import Any

from rtmeta.telephony.protocols.events import AudioFormat, Event, Message
from rtmeta.telephony.protocols.json_protocol import JsonProtocol, channels_of_mix, whole_number
from rtmeta.telephony.results import Result


class FreeSwitch(JsonProtocol):
    """The modules announce neither id nor rate, so the metadata or the address must."""

    name = "freeswitch"
    _has_started = False

    def on_json(self, fields: dict[str, Any]) -> Sequence[Event]:
        if self._has_started:
            return ()
        self._has_started = True
        call = self.start(None, fields)
        rate_hz = whole_number(call.parameters.get("sample_rate"), "sample_rate")
        return call, AudioFormat("s16le", rate_hz, channels_of_mix(call.parameters.get("mix", "mono")))

    def on_binary(self, audio: bytes) -> Sequence[Event]:
        return (*self.on_json({}), audio)

    def relay(self, message: str) -> Sequence[Message]:
        return (f'{{"type": "json", "data": {message}}}',)

    def farewell(self, result: Result) -> Sequence[Message]:
        return self.relay(json.dumps(result))
