"""Measure labels and voice activity detection beside their peers, and print the manual's tables."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from tools.accuracy import activity, labels, peers
from tools.benchmark.tables import replace
from tools.recipes.corpus import Corpus, recipe_parser

DOCS = Path(__file__).parents[2] / "docs"


def measures(corpus: Corpus, split: str, model: str) -> dict[str, Callable[[], str]]:
    calls = labels.adults(corpus, split, clips_per_speaker=3)
    on_lines = cache(lambda: labels.on_lines(corpus, split, calls, {"gender": model, "lin2003": "lin2003"}))
    return {
        "forced": lambda: labels.forced(on_lines()),
        "live": lambda: labels.live(on_lines()),
        "peers": lambda: peers.errors(corpus, calls, on_lines()),
        "nobody": lambda: labels.nobody(corpus.surroundings(split), {"gender": model, "lin2003": "lin2003"}),
        "activity": lambda: activity.errors(calls, corpus.surroundings(split), model),
        "scenes": lambda: labels.in_scenes(calls, model),
    }


def main() -> None:
    parser = recipe_parser(__doc__)
    parser.add_argument("--only", action="append", help="a table's name in the pages' comments; may be repeated")
    parser.add_argument("--split", default="dev")
    parser.add_argument("--model", default="gender", help="in place of the default model")
    parser.add_argument("--write", action="store_true", help="also put the tables into the pages")
    args = parser.parse_args()
    known = measures(Corpus(args.data, args.cache), args.split, args.model)
    if unknown := set(args.only or ()) - set(known):
        parser.error(f"no table {min(unknown)}: there are {', '.join(known)}")
    for name in args.only or known:
        print(text := known[name](), end="\n\n", flush=True)
        if args.write:
            page = DOCS / ("caller.md" if name == "scenes" else "accuracy.md")
            page.write_text(replace(page.read_text(encoding="utf-8"), name, text), encoding="utf-8")


if __name__ == "__main__":
    main()
