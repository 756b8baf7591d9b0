"""Markdown tables, and their places in a page."""

import math
import re
from collections.abc import Iterable, Sequence

Cell = str | float | None


def number(value: float) -> str:
    """Three significant digits, never as a power of ten."""
    places = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, places):,.{max(0, places)}f}"


def duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 3600 else (60, "min") if seconds >= 60 else (1, "s")
    return f"{seconds * 1000:g} ms" if seconds < 0.2 else f"{seconds / size:g} {unit}"


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    lines = ["| " + " | ".join(map(_text, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" + "|--:" * (len(header) - 1) + "|", *lines[1:]])


def _text(cell: Cell) -> str:
    return "-" if cell is None else cell if isinstance(cell, str) else number(cell)


def replace(page: str, name: str, text: str) -> str:
    """Put `text` between `<!-- name -->` and `<!-- /name -->`."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    page, count = re.subn(f"{start}.*?{end}", lambda _: f"{start}\n\n{text}\n\n{end}", page, flags=re.DOTALL)
    if count != 1:
        raise SystemExit(f"the page needs exactly one {start} ... {end}")
    return page
