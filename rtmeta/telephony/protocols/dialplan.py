"""A result as Asterisk's channel variables."""

import re

from rtmeta.telephony.results import FINDINGS, Result


def channel_variables(result: Result) -> dict[str, str]:
    """The reason is empty unless the call was heard, so that a fault is never taken for a silent caller."""
    was_heard = result["status"] == "final" and not result["error"]
    variables = {
        "CALL_ID": result["call_id"],
        "STATUS": result["status"],
        "ERROR": result["error_code"] or "",
        "REASON": result["reason"] if was_heard else "",
        **{name: "" if result[name] is None else str(result[name]) for name in FINDINGS},
    }
    for prefix, decision in [*((f"{name}_", d) for name, d in result["other_models"].items()), ("", result)]:
        variables |= {f"{prefix}LABEL": decision["label"], f"{prefix}CONFIDENCE": f"{decision['confidence']:.3f}"}
    return {f"RTMETA_{_name(name)}": _text(value) for name, value in variables.items()}


def assignments(result: Result) -> str:
    """The argument for `MSet`."""
    return ",".join(f"{name}={value}" for name, value in channel_variables(result).items())


def _name(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def _text(value: str) -> str:
    """Labels and ids are users' text, which must end neither a command nor a dialplan argument."""
    return re.sub(r"[^\w .:+/=@*#-]", "_", value)
