"""A call's result, as it is stored and sent."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from rtmeta.core.decision import Decision
from rtmeta.core.errors import Error, OptionError
from rtmeta.telephony.refusals import error_code

FORMAT_VERSION = 1
MAX_ID_CHARACTERS = 256
UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

Status = Literal["final", "pending", "not_found"]
Result = dict[str, Any]


def describe(decisions: Mapping[str, Decision]) -> dict[str, Any]:
    """The first model's decision, with the others' by name beside it."""
    (_, first), *others = decisions.items()
    return {**vars(first), "other_models": {name: vars(decision) for name, decision in others}}


def make_result(
    call_id: str, status: Status, decisions: Mapping[str, Decision], error: Error | None = None, key: str | None = None
) -> Result:
    call = {"version": FORMAT_VERSION, "call_id": call_id, "status": status}
    fault = {"error": error and str(error), "error_code": error and error_code(error)}
    return {**call, **describe(decisions), "key": key, **fault}


def upgraded(stored: Result) -> Result:
    """With the fields that an earlier release did not write."""
    return {"key": None, "error_code": "other" if stored.get("error") else None, **stored}


def checked_call_id(call_id: object) -> str:
    """AudioSocket sends a UUID as bytes, so letter case must not matter in one."""
    if not isinstance(call_id, str) or not 0 < len(call_id) <= MAX_ID_CHARACTERS or not call_id.isprintable():
        raise OptionError(f"a call id must be 1 to {MAX_ID_CHARACTERS} printable characters")
    return call_id.lower() if UUID_PATTERN.fullmatch(call_id) else call_id
