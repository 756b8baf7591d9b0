"""Events as lines of text or JSON."""

from dataclasses import asdict
from json import dumps

from rtmeta import Event
from rtmeta.cli.console import complain
from rtmeta.output import percent, printable


def complain_of_faint_voice(min_level_db: float) -> None:
    complain(f"a voice was too quiet or distant to count: to hear it, pass --min-level-db {min_level_db - 20:g}")


def print_event(event: Event, as_json: bool, channel: int | None = None) -> None:
    if as_json:
        line = dumps(asdict(event) | {"confidence": round(event.confidence, 4), "channel": channel or 0})
    else:
        where = "" if channel is None else f"  channel {channel}"
        confidence = percent(event.confidence) if event.type == "decision" else ""
        line = f"{event.time_s:7.2f} s{where}  {event.type:<14} {event.value or ''} {confidence}".rstrip()
    print(printable(line), flush=True)
