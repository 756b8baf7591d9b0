"""A call's result, as it is stored and sent."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from rtmeta.core.decision import Decision
from rtmeta.core.errors import Error, OptionError
from rtmeta.core.event import Event
from rtmeta.telephony.refusals import error_code

FORMAT_VERSION = 1
MAX_ID_CHARACTERS = 256
UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

Status = Literal["final", "pending", "not_found"]
Result = dict[str, Any]
FINDINGS = ("key", "answered_by", "tone", "beep_s", "level_db", "snr_db", "pitch_hz")
"""The fields that are null unless something was heard."""
_NO_FINDINGS = dict.fromkeys(FINDINGS)


def describe(decisions: Mapping[str, Decision]) -> dict[str, Any]:
    """The first model's decision, with the others' by name beside it."""
    (_, first), *others = decisions.items()
    return {**vars(first), "other_models": {name: vars(decision) for name, decision in others}}


def make_result(
    call_id: str, status: Status, decisions: Mapping[str, Decision], error: Error | None = None, **findings: object
) -> Result:
    call = {"version": FORMAT_VERSION, "call_id": call_id, "status": status}
    return {**call, **describe(decisions), **_NO_FINDINGS, **findings, **fault_fields(error)}


def fault_fields(error: Error | None) -> dict[str, Any]:
    return {"error": error and str(error), "error_code": error and error_code(error)}


def event_fields(event: Event) -> dict[str, Any]:
    return {"type": event.type, "time_s": event.time_s, "value": event.value, "confidence": round(event.confidence, 4)}


def upgraded(stored: Result) -> Result:
    """With the fields that an earlier release did not write."""
    return {**_NO_FINDINGS, "error_code": "other" if stored.get("error") else None, **stored}


def checked_call_id(call_id: object) -> str:
    """AudioSocket sends a UUID as bytes, so letter case must not matter in one."""
    if not isinstance(call_id, str) or not 0 < len(call_id) <= MAX_ID_CHARACTERS or not call_id.isprintable():
        raise OptionError(f"a call id must be 1 to {MAX_ID_CHARACTERS} printable characters")
    return call_id.lower() if UUID_PATTERN.fullmatch(call_id) else call_id
