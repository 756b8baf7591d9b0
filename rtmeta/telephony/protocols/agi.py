"""Asterisk's FastAGI: a request of `agi_name: value` lines, answered with commands that set channel variables."""

from dataclasses import dataclass
from urllib.parse import parse_qsl

from rtmeta.telephony.protocols.dialplan import channel_variables
from rtmeta.telephony.protocols.events import ProtocolError
from rtmeta.telephony.results import Result

END_OF_REQUEST = b"\n\n"


@dataclass(frozen=True)
class AgiRequest:
    """`AGI(agi://host/script?query,call_id)` in the dialplan."""

    script: str
    query: dict[str, str]
    call_id: str


def parse_request(request: bytes) -> AgiRequest:
    lines = (line.partition(": ") for line in request.decode(errors="replace").split("\n"))
    fields = {name: value for name, _, value in lines}
    if "agi_network_script" not in fields or "agi_arg_1" not in fields:
        raise ProtocolError("the request needs a script and a call id, as in agi://host/result,ID")
    script, _, query = fields["agi_network_script"].partition("?")
    return AgiRequest(script, dict(parse_qsl(query)), fields["agi_arg_1"])


def set_variables(result: Result) -> list[bytes]:
    """One command per variable. Asterisk answers each with a line."""
    return [f'SET VARIABLE {name} "{value}"\n'.encode() for name, value in channel_variables(result).items()]
