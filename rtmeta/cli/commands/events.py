"""`rtmeta events`: what happens on a call, from a recording or as it comes down a pipe."""

from itertools import chain
from typing import Annotated, Any

import typer

from rtmeta.bundled import DEFAULT_MODEL
from rtmeta.cli import options
from rtmeta.cli.console import quiet_libraries
from rtmeta.core.decision import DEFAULT_MIN_LEVEL_DB


def command(
    path: Annotated[str, typer.Argument(help="An audio file, or - for a pipe.")],
    outbound: Annotated[bool, typer.Option("--outbound", help="Also say who answered.")] = False,
    model: options.Model = DEFAULT_MODEL,
    json: options.Json = False,
    channel: options.Channel = None,
    rate: options.Rate = None,
    encoding: options.Encoding = None,
    threshold: Annotated[float | None, typer.Option(help="The probability that counts as speech: 0.5.")] = None,
    min_speech_s: Annotated[float | None, typer.Option(help="Seconds of speech that start it: 0.03.")] = None,
    min_silence_s: Annotated[float | None, typer.Option(help="Seconds without speech that end it: 0.3.")] = None,
    min_confidence: options.MinConfidence = None,
    min_level_db: options.MinLevel = DEFAULT_MIN_LEVEL_DB,
) -> None:
    """Follow each channel as a live call: speech, the label, keys, tones and beeps. Keys are printed, even a PIN's."""
    from rtmeta.cli.analysis import Analyzer
    from rtmeta.cli.events import complain_of_faint_voice, print_event

    given = {"threshold": threshold, "min_speech_s": min_speech_s, "min_silence_s": min_silence_s}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    settings |= {"outbound": outbound, "min_confidence": min_confidence, "min_level_db": min_level_db}
    analyzer = Analyzer([model], rate, encoding)
    (engine,) = analyzer.engines
    engine.monitor(**settings)  # A bad option is refused before a pipe is read.

    with quiet_libraries(), analyzer.opened(path) as recording:
        monitors = {number: engine.monitor(recording.sample_rate, **settings) for number in recording.select(channel)}
        for block in chain(recording.blocks, [None]):
            found = [
                (event, number)
                for number, monitor in monitors.items()
                for event in (monitor.finish() if block is None else monitor.push(block[:, number]))
            ]
            for event, number in sorted(found, key=lambda pair: pair[0].time_s) if len(monitors) > 1 else found:
                print_event(event, json, number if recording.channels > 1 else None)
        if all(monitor.current.reason == "faint" for monitor in monitors.values()):
            complain_of_faint_voice(min_level_db)
