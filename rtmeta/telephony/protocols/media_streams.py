"""Twilio's Media Streams and its kin: `start`, `media` and `stop` events, with base64 audio inside the JSON."""

from binascii import a2b_base64
from collections.abc import Sequence
from typing import Any

from rtmeta.telephony.protocols.events import AudioFormat, Event, Parameters, Prompt, ProtocolError, Stop, keys
from rtmeta.telephony.protocols.json_protocol import JsonProtocol, whole_number
from rtmeta.telephony.protocols.reorder import Reorderer

_ENCODINGS = {"mulaw": "mulaw", "pcmu": "mulaw", "alaw": "alaw", "pcma": "alaw", "l16": "s16le", "g722": "g722"}
_CALLER_TRACKS = ("inbound", "inbound_track")
_PROMPT_TRACKS = ("outbound", "outbound_track")


class Twilio(JsonProtocol):
    name = "twilio"
    _stops_forks = True

    def on_json(self, fields: dict[str, Any]) -> Sequence[Event]:
        event = fields["event"]
        if event == "media":
            media = fields["media"]
            track, audio = media.get("track", "inbound"), a2b_base64(media["payload"], strict_mode=True)
            if track in _CALLER_TRACKS:
                return self.on_audio(audio, media)
            return (Prompt(audio),) if track in _PROMPT_TRACKS else ()
        if event == "dtmf":
            dtmf = fields["dtmf"]
            return keys(dtmf.get("digit")) if dtmf.get("track", "inbound") in _CALLER_TRACKS else ()
        if event == "start":
            return self.on_start(fields["start"])
        return (Stop(),) if event == "stop" else ()

    def on_binary(self, audio: bytes) -> Sequence[Event]:
        raise ProtocolError(f"{self.name} sends no binary messages")

    def on_start(self, start: dict[str, Any]) -> Sequence[Event]:
        media, tracks = start["mediaFormat"], start.get("tracks") or ()
        # Only a fork has both tracks. It holds no call, and Twilio logs error 31921 if we close it.
        self.closes_itself = self._stops_forks and any(track in _PROMPT_TRACKS for track in tracks)
        call = self.start(start.get("callSid", start.get("callId")), start.get("customParameters") or {})
        return call, _format(media["encoding"], media["sampleRate"], media.get("channels", 1), len(tracks))

    def on_audio(self, audio: bytes, media: dict[str, Any]) -> Sequence[Event]:
        return (audio,)


class SignalWire(Twilio):
    name = "signalwire"


class Plivo(Twilio):
    name = "plivo"
    _stops_forks = False


class Telnyx(Twilio):
    """Its messages may come out of order."""

    name = "telnyx"
    suppresses_silence = True  # It passes on the RTP payloads as they come.

    def __init__(self, query: Parameters | None = None) -> None:
        super().__init__(query)
        self._chunks = Reorderer(first_sequence=1)

    def on_start(self, start: dict[str, Any]) -> Sequence[Event]:
        media = start["media_format"]
        call = self.start(start["call_control_id"], start.get("custom_parameters") or {})
        return call, _format(media["encoding"], media["sample_rate"], media.get("channels", 1))

    def on_audio(self, audio: bytes, media: dict[str, Any]) -> Sequence[Event]:
        return self._chunks.add(whole_number(media["chunk"], "chunk"), audio)

    def flush(self) -> Sequence[bytes]:
        return self._chunks.flush()


def _format(name: str, sample_rate: object, channels: object, tracks: int = 1) -> AudioFormat:
    encoding = _ENCODINGS.get(name.lower().partition(";")[0].removeprefix("audio/x-"))
    if encoding is None:
        raise ProtocolError("the codec must be PCMU, PCMA, L16 or G722")
    if whole_number(channels, "channels") not in (1, tracks):  # It may count the tracks.
        raise ProtocolError("each track must have one channel")
    return AudioFormat(encoding, whole_number(sample_rate, "the sample rate"))
