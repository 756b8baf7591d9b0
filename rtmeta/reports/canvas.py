"""Figures with no window and no global state: saved whole or not at all, or drawn into a page."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from rtmeta.core.decision import UNKNOWN
from rtmeta.core.errors import OptionError
from rtmeta.extras import needs_extra
from rtmeta.output import atomic_write, printable
from rtmeta.overwriting import Kind
from rtmeta.reports.page import Html, data_url, element

with needs_extra("plot"):
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.axes import Axes
    from matplotlib.colors import to_hex
    from matplotlib.figure import Figure
    from matplotlib.ft2font import FT2Font
    from matplotlib.text import Text

_FORMATS = (".png", ".svg", ".pdf")
_WIDTH_INCHES = 10
_PANEL_INCHES = (3.5, 2.9)  # About a phone's width, so that its text is never shown much smaller than it was set.
_TITLE_LETTERS, _LEGEND_LETTERS = 100, 40


def plot_format(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise OptionError(f"a plot's name must end in {', '.join(_FORMATS)}, unlike {path}")
    return path.suffix[1:].lower()


def _letters_in(font_path: str, letters: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):  # Not every font can be read.
        font = FT2Font(font_path)
        return {letter for letter in letters if font.scalable and font.get_char_index(ord(letter))}
    return set()


def _use_fonts_that_spell(label: Text) -> None:
    """Matplotlib falls back only on the fonts that it is told of, and its own has no Chinese, Thai or Hindi."""
    missing, families = {letter for letter in label.get_text() if not letter.isascii()}, label.get_fontfamily()
    if missing:
        missing -= _letters_in(font_manager.findfont(label.get_fontproperties()), missing)
    for path in sorted(font_manager.findSystemFonts()) if missing else ():
        if missing and (found := _letters_in(path, missing)):
            font_manager.fontManager.addfont(path)  # Its own list misses what was installed after its first run.
            missing, families = missing - found, [*families, FT2Font(path).family_name]
    label.set_fontfamily(families)


@contextmanager
def saved_figure(path: Path, title: str, height_inches: float) -> Iterator[Figure]:
    kind = plot_format(path)
    # A dollar sign in a file's name is not mathematics, and a letter that no font has is not worth a warning.
    with (
        atomic_write(path, Kind.PLOT) as file,
        matplotlib.rc_context({"text.parse_math": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(_WIDTH_INCHES, height_inches), layout="constrained")
        figure.suptitle(textwrap.fill(printable(title), _TITLE_LETTERS))
        yield figure
        for label in figure.findobj(Text):
            _use_fonts_that_spell(label)
        figure.savefig(file, format=kind, dpi=120)


def finish_axes(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    axes.set(title=title, xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    # Matplotlib would pass over a name that starts with an underscore, as its own unnamed artists' do.
    if named := [line for line in axes.lines if not str(line.get_label()).startswith("_child")]:
        key = axes.legend(named, [""] * len(named), frameon=False, fontsize="small")
        key.set_in_layout(False)  # Long names must not squeeze the plot.
        for label, line in zip(key.get_texts(), named, strict=True):
            label.set(text=textwrap.fill(printable(str(line.get_label())), _LEGEND_LETTERS), parse_math=False)
            _use_fonts_that_spell(label)


def panel(draw: Callable[[Axes], object], kind: Literal["svg", "png"] = "svg") -> Html:
    """One plot as an image for a page, which gives the legend. PNG suits thousands of points."""
    figure, image = Figure(figsize=_PANEL_INCHES, layout="constrained"), io.BytesIO()
    draw(axes := figure.add_subplot())
    axes.title.set_fontsize("medium")
    if key := axes.get_legend():
        key.remove()
    figure.savefig(image, format=kind, dpi=200, metadata={"Date": None})
    description = f"{axes.get_title()}: {axes.get_ylabel() or 'each kind'} against {axes.get_xlabel()}"
    return element(
        "img", alt=description, src=data_url("image/svg+xml" if kind == "svg" else "image/png", image.getvalue())
    )


def line_colour(number: int) -> str:
    """That of the line which is drawn as this number, from 0."""
    return to_hex(f"C{number}")


def label_colours(labels: Iterable[str]) -> dict[str, str]:
    return {label: line_colour(index) for index, label in enumerate(labels)} | {UNKNOWN: "0.6"}
