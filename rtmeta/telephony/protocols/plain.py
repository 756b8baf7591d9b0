"""Our own WebSocket protocol: the address names the format, binary audio goes in, and JSON comes out."""

import json
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from rtmeta.tasks.votes import Evidence, Trace
from rtmeta.telephony.options import flag
from rtmeta.telephony.protocols.events import AudioFormat, Event, Message, PromptMark, ProtocolError, Stop, keys
from rtmeta.telephony.protocols.json_protocol import JsonProtocol, whole_number
from rtmeta.telephony.results import Result


class Plain(JsonProtocol):
    name = "stream"
    wants_frames = True
    _evidence: Evidence | None = None

    def connect(self) -> Sequence[Event]:
        rate_hz = whole_number(self.query.get("sample_rate"), "sample_rate")
        channels = whole_number(self.query.get("channels", 1), "channels")
        return self.start(str(uuid4()), {}), AudioFormat(self.query.get("encoding", "s16le"), rate_hz, channels)

    def on_json(self, fields: dict[str, Any]) -> Sequence[Event]:
        if fields.get("type") == "prompt":
            return (PromptMark(flag("playing", fields["playing"])),)
        if fields.get("type") == "dtmf":
            return keys(fields["key"])
        if fields.get("type") != "stop":
            raise ProtocolError('the type of a text message is "stop", "prompt" or "dtmf"')
        return (Stop(),)

    def progress(self, frames: Trace) -> Sequence[Message]:
        evidence = self._evidence = self._evidence or Evidence(frames.head)
        rows, kept = [], frames.frames[frames.frames.is_kept]
        for row, (time_s, speech_s) in enumerate(zip(frames.time_s.tolist(), frames.speech_s.tolist(), strict=True)):
            evidence.add(kept[row : row + 1])
            scores = {label: round(p, 4) for label, p in zip(frames.head.labels, evidence.scores(), strict=True)}
            rows.append({"time_s": round(time_s, 2), "is_speech": speech_s > 0, "scores": scores})
        so_far = {"scores": rows[-1]["scores"], "speech_s": round(evidence.speech_s, 3)}
        return (json.dumps({"type": "estimate", **so_far, "frames": rows}),)

    def relay(self, message: str) -> Sequence[Message]:
        return (message,)

    def farewell(self, result: Result) -> Sequence[Message]:
        return (json.dumps({"type": "decision", **result}),)
