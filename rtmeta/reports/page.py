"""The parts of an HTML report: one file that needs no other, and reads on a desktop, on a phone and on paper.

Every function takes text as text. Only what is `Html` passes as markup.
"""

import base64
import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from html import escape
from importlib.resources import files

from rtmeta.output import printable

_ONE_PLAYER_AT_A_TIME = """addEventListener("play", (event) => {
  for (const player of document.querySelectorAll("audio")) if (player !== event.target) player.pause();
}, true);"""
_POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'; script-src 'sha256-{}'"
_PATH_JOINTS = re.compile(r"([/\\]|\.[A-Za-z0-9]{1,5}$)")
_FIGURES = re.compile(r"([-\d\s.,:/%()]|to){0,30}")
_MOST_COLUMNS_ON_A_PHONE = 3
_LONGEST_UNBROKEN = 14


class Html(str):
    """Markup that is safe as it stands."""


def _directions(plain: str) -> set[str]:
    return set(map(unicodedata.bidirectional, plain))


def _isolated(part: str) -> str:
    """A name that is all in a right-to-left script runs that way, with its digits and brackets."""
    return f'<bdi dir="{"ltr" if "L" in _directions(part) else "auto"}">{escape(part)}</bdi>' if part else ""


def text(value: object) -> Html:
    """As typed. Right-to-left script is isolated, or it would change places with the folders and figures around it."""
    if isinstance(value, Html):
        return value
    plain = printable(str(value))
    if plain.isascii() or _directions(plain).isdisjoint(("R", "AL")):
        return Html(escape(plain))
    return Html("".join(map(_isolated, _PATH_JOINTS.split(plain))))


def element(tag: str, *contents: object, **attributes: str) -> Html:
    """An underscore in an attribute's name stands for a hyphen, except at its end, as in `class_`."""
    pairs = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(printable(value))}"' for name, value in attributes.items()
    )
    return Html(f"<{tag}{pairs}>" + ("" if tag == "img" else f"{''.join(map(text, contents))}</{tag}>"))


def joined(values: Iterable[object]) -> Html:
    return Html(", ".join(map(text, values)))


def data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def clock(time_s: float) -> str:
    """
    >>> clock(8), clock(3592), clock(3600)
    ('0:08', '59:52', '1:00:00')
    """
    minutes, seconds = divmod(round(time_s), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def player(wav: bytes) -> Html:
    return element("audio", controls="", src=data_url("audio/wav", wav))


def settings_list(settings: Mapping[str, str | Sequence[str]]) -> Html:
    """What was run, under the date."""
    dated = {"Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %z}", **settings}
    pairs = (
        element("dt", name) + element("dd", value if isinstance(value, str) else joined(value))
        for name, value in dated.items()
    )
    return element("dl", *map(Html, pairs))


def _column_class(cells: Sequence[object]) -> str:
    """Figures line up on the right, long text may break anywhere, and players are not printed."""
    if any(isinstance(cell, Html) and cell.startswith("<audio") for cell in cells):
        return "player"
    if all(_FIGURES.fullmatch(str(cell)) for cell in cells):
        return "figure"
    return "long" if any(len(str(cell)) > _LONGEST_UNBROKEN for cell in cells) else "short"


def _cell(value: object, kind: str, name: str) -> Html:
    figure, bracket, interval = str(value).partition("(")
    contents = (figure, element("span", bracket + interval)) if kind == "figure" and bracket else (value,)
    return element("td", *contents, class_=kind, data_label=name)


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]], *, note: str = "") -> Html:
    """On a phone, a table of many columns becomes a card per row."""
    classes = [_column_class([row[column] for row in rows]) for column in range(len(header))]
    head = element(
        "tr", *(element("th", name, class_=kind, scope="col") for name, kind in zip(header, classes, strict=True))
    )
    body = (element("tr", *map(_cell, row, classes, header, strict=True)) for row in rows)
    layout = "cards" if len(header) > _MOST_COLUMNS_ON_A_PHONE else "plain"
    grid = element("table", element("thead", head), element("tbody", *body), class_=layout)
    return element("section", element("h3", title), element("p", note) if note else "", grid if rows else "")


def side_by_side(parts: Iterable[Html]) -> Html:
    """As many to a row as there is room for."""
    return element("div", *parts, class_="row")


def legend(colours: Iterable[tuple[Html | str, str]]) -> Html:
    """For plots. In the page and not in them, names can be of any length and in any script that the browser has."""
    keys = (
        element("li", element("span", class_="line", style=f"border-color: {colour}"), element("span", name))
        for name, colour in colours
    )
    return element("ul", *keys, class_="legend")


def document(title: str, parts: Iterable[Html]) -> str:
    body, style = "\n".join(map(text, parts)), files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(_ONE_PLAYER_AT_A_TIME.encode()).digest()).decode()
    script = f"<script>{_ONE_PLAYER_AT_A_TIME}</script>" if "<audio" in body else ""
    return f"""<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY.format(digest)}">
<title>{escape(printable(title))}</title><style>{style}</style>{script}
{element("h1", title)}
{body}
</html>
"""
