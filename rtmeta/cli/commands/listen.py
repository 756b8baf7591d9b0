"""`rtmeta listen`: decisions on a microphone, as people speak."""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from json import dumps
from typing import TYPE_CHECKING, Annotated

import typer

from rtmeta import Event
from rtmeta.cli import options
from rtmeta.cli.console import complain, quiet_libraries
from rtmeta.cli.events import complain_of_faint_voice, print_event
from rtmeta.core.decision import DEFAULT_MIN_LEVEL_DB
from rtmeta.output import percent, printable

if TYPE_CHECKING:
    from rtmeta import Tracker, Turn
    from rtmeta.audio.microphone import Microphone


def command(
    model: options.Model = "gender",
    device: Annotated[str | None, typer.Option(help="A microphone's number, or a part of its name.")] = None,
    list_devices: Annotated[bool, typer.Option("--list-devices", help="List the microphones and stop.")] = False,
    json: options.Json = False,
    events: Annotated[bool, typer.Option("--events", help="Print every event, as rtmeta events does.")] = False,
    min_confidence: options.MinConfidence = None,
    min_level_db: options.MinLevel = DEFAULT_MIN_LEVEL_DB,
    seconds: Annotated[float | None, typer.Option(min=0, help="Stop after this long, in place of at Ctrl-C.")] = None,
) -> None:
    """Listen to a microphone, and decide afresh after each pause or change of speaker. No audio is kept."""
    from rtmeta import Engine
    from rtmeta.audio.microphone import find_device, input_devices, open_microphone

    def show_event(event: Event) -> None:
        if events or (not json and event.type in ("dtmf", "tone", "beep")):
            print_event(event, json)

    def show_turns(turns: list[Turn]) -> None:
        if not events:
            _print(turns, json)

    with quiet_libraries():
        if list_devices:
            for found in input_devices():
                default = " (default)" if found.is_default else ""
                print(f"{found.index:>3}  {printable(found.name)}, {found.sample_rate} Hz{default}")
            return
        engine, chosen = Engine(model), find_device(device)
        _load_compiled_code(engine.tracker(chosen.sample_rate), chosen.sample_rate)
        tracker = engine.tracker(
            chosen.sample_rate, min_confidence=min_confidence, min_level_db=min_level_db, on_event=show_event
        )
        with suppress(KeyboardInterrupt), open_microphone(chosen.index) as microphone:
            print(f"Listening to {printable(chosen.name)} at {chosen.sample_rate} Hz. Ctrl-C stops.", file=sys.stderr)
            _follow(microphone, tracker, math.inf if seconds is None else seconds, min_level_db, show_turns)


def _load_compiled_code(tracker: Tracker, sample_rate: int) -> None:
    """Before the microphone opens, or the first words would wait for it."""
    import numpy as np

    tracker.push(np.random.default_rng(0).standard_normal(sample_rate // 2))


def _follow(
    microphone: Microphone,
    tracker: Tracker,
    seconds: float,
    min_level_db: float,
    show_turns: Callable[[list[Turn]], None],
) -> None:
    from rtmeta.cli.meter import live_meter

    has_warned = has_heard = False
    with live_meter(tracker, microphone.sample_rate) as show:
        while seconds > 0:
            samples = microphone.read()
            seconds -= len(samples) / microphone.sample_rate
            show_turns(turns := tracker.push(samples))
            has_heard = has_heard or bool(turns)
            if not has_heard and tracker.current.reason == "faint":
                complain_of_faint_voice(min_level_db)
                has_heard = True
            show(samples)
            if microphone.has_lost_audio and not has_warned:
                complain("some audio was lost because the computer was busy; this is said only once")
                has_warned = True
    show_turns(tracker.finish())


def _print(turns: list[Turn], as_json: bool) -> None:
    for turn in turns:
        decision = turn.decision
        if as_json:
            line = dumps({**vars(decision), "start_s": turn.start_s, "wait_s": round(turn.wait_s, 3)})
        else:
            answer = f"{decision.label:<8} {percent(decision.confidence):>6}"
            line = f"{turn.start_s:7.1f} s  {answer}  after {turn.wait_s:.2f} s"
        print(printable(line), flush=True)
