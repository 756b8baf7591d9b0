"""The order in which a breakdown lists its groups."""

import math
import re
from collections.abc import Mapping

BLANK = "(blank)"
_NUMBER = re.compile(r"(?P<below>under |<)?\s*(?P<value>-?\d+(\.\d+)?)")
# Our own age groups, and Common Voice's with its spelling.
_YEARS = {
    "child": 0,
    "teen": 13,
    "teens": 13,
    "adult": 18,
    "twenties": 20,
    "thirties": 30,
    "fourties": 40,
    "forties": 40,
}
_YEARS |= {"fifties": 50, "sixties": 60, "senior": 65, "seventies": 70, "eighties": 80, "nineties": 90}


def _place(name: str) -> tuple[float, bool] | None:
    if found := _NUMBER.match(name.lower()):
        return float(found["value"]), not found["below"]
    years = math.inf if name == BLANK else _YEARS.get(name.lower())
    return None if years is None else (years, True)


def in_order(sizes: Mapping[str, int]) -> list[str]:
    """Numbers, bands and ages rise. Other groups go from the largest down.

    >>> in_order({"40 and over": 9, "(blank)": 5, "18 to under 40": 3, "under 18": 1})
    ['under 18', '18 to under 40', '40 and over', '(blank)']
    """
    places = {name: place for name in sizes if (place := _place(name))}
    if len(places) == len(sizes):
        return sorted(sizes, key=lambda name: (places[name], name))
    return sorted(sizes, key=lambda name: (-sizes[name], name))
