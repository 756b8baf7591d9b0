"""Speech starts and who answered, through a monitor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from rtmeta import Engine
from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.signals import unit_level
from tools.events.amd import asterisk_answers
from tools.events.calls import Line, follow, make_call, on_line, said
from tools.events.sounds import silence

Row = dict[str, object]
Speakers = Sequence[Sequence[Floats]]
SOUNDS = {"noise": "Noise", "event": "Coughs, cries, animals and the like", "music": "Music"}


def _percent(flags: Sequence[bool]) -> float:
    return round(100 * float(np.mean(flags)), 1)


def starts(random: Generator, engine: Engine, speakers: Speakers, line: Line, **options: Any) -> Row:
    """Each speaker says 0.25 s, about a "yes"."""
    delays_ms, false = [], []
    for clips in speakers:
        onset_s = random.uniform(1, 2)
        samples = on_line(random, [silence(onset_s), said(random, clips, 0.25)], 3, line)
        given_s = [at_s - onset_s for event, at_s in follow(engine, samples, **options) if event.type == "speech_start"]
        delays_ms += [1000 * delay_s for delay_s in given_s if 0 < delay_s < 0.6][:1]
        false.append(any(not 0 < delay_s < 0.6 for delay_s in given_s))
    return {
        "Line": line.name,
        "Missed, %": round(100 - 100 * len(delays_ms) / len(speakers), 1),
        "Median delay, ms": round(np.median(delays_ms)),
        "p90, ms": round(np.quantile(delays_ms, 0.9)),
        "Calls with a false start, %": _percent(false),
    }


def false_starts(engine: Engine, kind: str, sounds: Sequence[Floats], **options: Any) -> Row:
    """At -26 dBFS, the level of a caller."""
    heard = [
        event.type for sound in sounds for event, _ in follow(engine, unit_level(sound).clip(-19, 19) / 20, **options)
    ]
    minutes = sum(map(len, sounds)) / RATE_HZ / 60
    return {
        "Sound": SOUNDS[kind],
        "Minutes": round(minutes, 1),
        "Starts a minute": round(heard.count("speech_start") / minutes, 1),
    }


def answers(random: Generator, engine: Engine, speakers: Speakers, line: Line) -> list[Row]:
    """Each speaker is a person once and a recording once. No answer counts as an error."""
    calls = [make_call(random, truth, clips, line) for clips in speakers for truth in ("human", "machine")]
    ours = [
        next(
            (event.value, at_s)
            for event, at_s in follow(engine, call.samples, outbound=True)
            if event.type == "answered_by"
        )
        for call in calls
    ]
    systems = {"rtmeta": [answer for answer, _ in ours]}
    systems["`AMD()`"] = asterisk_answers([call.samples for call in calls])
    rows = list[Row]()
    for system, found in systems.items():
        is_wrong = [answer != call.truth for answer, call in zip(found, calls, strict=True)]
        in_time = _percent([at_s - call.onset_s <= 3 for (_, at_s), call in zip(ours, calls, strict=True)])
        rows.append(
            {"Line": line.name, "System": system, "Errors, %": _percent(is_wrong)}
            | {"On people": _percent(is_wrong[::2]), "On machines": _percent(is_wrong[1::2])}
            | {"Within 3 s, %": in_time if system == "rtmeta" else ""}
        )
    return rows
