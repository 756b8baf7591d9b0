"""Fuzz the wire parsers, and the decoders behind them, with atheris (pip install atheris).

    python -m tools.telephony.fuzz -max_total_time=60

An input is one byte that picks the protocol, then its messages. Only `rtmeta.Error` may come out. Add whatever it
finds to tests/telephony/test_protocols.py.
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from uuid import UUID

import atheris

from rtmeta import Engine, Error  # First, because numba cannot compile instrumented code.
from tools.telephony import harness

with atheris.instrument_imports(include=["rtmeta.telephony"]):
    from rtmeta.telephony.options import CallOptions
    from rtmeta.telephony.protocols import agi, rtp
    from rtmeta.telephony.protocols.audiosocket import AudioSocket
    from rtmeta.telephony.protocols.events import AudioFormat, Start, WireProtocol
    from rtmeta.telephony.protocols.websockets import WEBSOCKET_PROTOCOLS
    from rtmeta.telephony.results import checked_call_id, make_result
    from rtmeta.telephony.transcode import open_transcoder

SEPARATOR = b"\xfe\xfe"
NAMES = ["agi", "audiosocket", "rtp", *(protocol.name for protocol in WEBSOCKET_PROTOCOLS)]
RTP_FORMATS = rtp.payload_formats(["10=L16/44100/2"])
ENGINE = Engine()
NOTHING_HEARD = {"gender": ENGINE.stream().finish()}


def converse(protocol: WireProtocol, messages: list[object]) -> None:
    transcode = None
    events = [*protocol.connect(), *(e for message in messages for e in protocol.receive(message)), *protocol.flush()]
    for event in events:
        if isinstance(event, Start):
            checked_call_id(event.call_id).encode()
            CallOptions().updated(event.parameters)
        elif isinstance(event, AudioFormat):
            _, transcode = open_transcoder(event)
        elif isinstance(event, bytes) and transcode:
            assert type(transcode(event)[0]) is bytes


@atheris.instrument_func
def try_input(data: bytes) -> None:
    choice, parts = sum(data[:1]) % len(NAMES), data[1:].split(SEPARATOR)
    with suppress(Error):
        if NAMES[choice] == "agi":
            result = make_result(checked_call_id(agi.parse_request(parts[0]).call_id), "final", NOTHING_HEARD)
            assert all(line.count(b"\n") == 1 and line.count(b'"') == 2 for line in agi.set_variables(result))
        elif NAMES[choice] == "audiosocket":
            converse(AudioSocket(), list(parts))
        elif NAMES[choice] == "rtp":
            converse(rtp.Rtp(Start("id"), RTP_FORMATS), [rtp.parse_packet(part) for part in parts])
        else:
            query = {"sample_rate": "8000", "channels": "2"}
            messages = [part if part.startswith(b"\0") else part.decode(errors="replace") for part in parts]
            converse(WEBSOCKET_PROTOCOLS[choice - 3](query), list(messages))


def seeds() -> dict[str, list[bytes | str]]:
    call_id, audio = str(UUID(int=1)), [bytes(8)] * 3
    return {
        "agi": [f"agi_network_script: result?wait=1\nagi_arg_1: {call_id}\n\n"],
        "audiosocket": [*harness.audiosocket_call(call_id, audio), harness.END_FRAME],
        "rtp": [harness.rtp_packet(kind, n, bytes(8)) for n, kind in enumerate([0, 0, 101, 9, 9, 10])],
        "stream": [*audio, json.dumps({"type": "stop"})],
        **{name: call(call_id, audio, deadline_s="5") for name, call in harness.WEBSOCKET_CALLS.items()},
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as corpus:
        for name, messages in seeds().items():
            parts = (message.encode() if isinstance(message, str) else message for message in messages)
            Path(corpus, name).write_bytes(bytes([NAMES.index(name)]) + SEPARATOR.join(parts))
        atheris.Setup([*sys.argv, "-max_len=2048", corpus], try_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
