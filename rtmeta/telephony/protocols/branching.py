"""How each platform asks what a call does next, and how to send the call on to an address."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit
from xml.sax.saxutils import escape, quoteattr

MAX_BRANCH_WAIT_S = 10  # Twilio gives up on a request after 15 s, connecting included.


@dataclass(frozen=True)
class Branching:
    id_field: str
    content_type: str
    redirect: Callable[[str, str], str]
    """From the address and the label to the body of the reply."""
    wants_reply: Callable[[Mapping[str, Any]], bool] = lambda fields: True
    has_forks: bool = False
    """Whether `keep_listening` and `stop_fork` are in its language."""

    def call_id(self, fields: Mapping[str, Any]) -> object:
        headers = fields.get("headers")  # where Vonage returns the NCCO's own
        return (headers if isinstance(headers, dict) else {}).get(self.id_field) or fields.get(self.id_field)


def with_key(url: str, key: str | None) -> str:
    if not key:
        return url
    parts = urlsplit(url)
    return parts._replace(query="&".join(filter(None, (parts.query, urlencode({"key": key}))))).geturl()


def keep_listening(own_url: str) -> str:
    """A second in which audio flows and a key counts, as neither may while the platform waits for our reply."""
    return _xml(own_url, before=f'<Gather numDigits="1" finishOnKey="" timeout="1" action={quoteattr(own_url)}/>')


def stop_fork(name: str, url: str) -> str:
    return _xml(url, before=f"<Stop><Stream name={quoteattr(name)}/></Stop>")


def _xml(url: str, label: str = "", before: str = "") -> str:
    return f'<?xml version="1.0" encoding="UTF-8"?><Response>{before}<Redirect>{escape(url)}</Redirect></Response>'


def _jambonz(url: str, label: str) -> str:
    return json.dumps([{"verb": "redirect", "actionHook": url}])


def _vonage(url: str, label: str) -> str:
    """An NCCO has no redirect, but the reply to `notify` replaces it."""
    return json.dumps([{"action": "notify", "payload": {"label": label}, "eventUrl": [url]}])


def _vonage_leg_is_over(fields: Mapping[str, Any]) -> bool:
    return fields.get("status") in ("disconnected", "failed", "rejected", "timeout", "unanswered", "busy")


BRANCHINGS = {
    "twilio": Branching("CallSid", "text/xml", _xml, has_forks=True),
    "signalwire": Branching("CallSid", "text/xml", _xml, has_forks=True),
    "telnyx": Branching("CallSid", "text/xml", _xml),
    "plivo": Branching("CallUUID", "text/xml", _xml),
    "jambonz": Branching("call_sid", "application/json", _jambonz),
    "vonage": Branching("call_id", "application/json", _vonage, _vonage_leg_is_over),
}
