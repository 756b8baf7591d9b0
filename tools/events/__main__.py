"""Measure keys, tones, beeps, speech starts and who answered, and print the tables of docs/events.md."""

import argparse
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator

from rtmeta import Engine
from tools.benchmark.tables import replace, table
from tools.events import speech, tones
from tools.events.calls import Line
from tools.events.recordings import joined, load, read_rows, speakers

PAGE = Path(__file__).parents[2] / "docs" / "events.md"
Rows = list[dict[str, object]]


def measures(data: Path, split: str, count: int) -> dict[str, Callable[[Generator], Rows]]:
    engine = Engine()
    voices = cache(lambda: speakers(np.random.default_rng(0), read_rows(data / "speech", split=split), count))
    sounds = cache(lambda kind: list(map(load, read_rows(data / "nonspeech", split=split, kind=kind))))

    def lines() -> list[Line]:
        return [Line("Clean", [], (40, 50)), Line("Noisy", sounds("noise"), (8, 20))]

    def false_tones(_: Generator) -> Rows:
        rows = {"Speech": read_rows(data / "speech"), "Music": read_rows(data / "nonspeech", kind="music")}
        return [tones.false_events(name, joined(each)) for name, each in rows.items()]

    return {
        "starts": lambda random: [speech.starts(random, engine, voices(), line) for line in lines()],
        "false-starts": lambda _: [speech.false_starts(engine, kind, sounds(kind)) for kind in speech.SOUNDS],
        "answers": lambda random: [row for line in lines() for row in speech.answers(random, engine, voices(), line)],
        "keys": tones.keys,
        "tones": tones.progress,
        "beeps": tones.beeps,
        "false-tones": false_tones,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.events", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds speech/ and nonspeech/")
    parser.add_argument("tables", nargs="*", help="their names in the page's comments; by default all")
    parser.add_argument("--split", default="dev")
    parser.add_argument("--speakers", type=int, default=150)
    parser.add_argument("--write", action="store_true", help="also put the tables into the page")
    args = parser.parse_args()
    known = measures(args.data, args.split, args.speakers)
    if unknown := set(args.tables) - set(known):
        parser.error(f"no table {min(unknown)}: there are {', '.join(known)}")
    for name in args.tables or known:
        rows = known[name](np.random.default_rng(0))
        text = table(list(rows[0]), [list(map(str, row.values())) for row in rows])
        print(text, end="\n\n", flush=True)
        if args.write:
            PAGE.write_text(replace(PAGE.read_text(encoding="utf-8"), name, text), encoding="utf-8")


if __name__ == "__main__":
    main()
