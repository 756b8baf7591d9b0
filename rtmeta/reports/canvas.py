"""Figures with no window and no global state, saved whole or not at all."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rtmeta.core.decision import UNKNOWN
from rtmeta.core.errors import OptionError
from rtmeta.extras import needs_extra
from rtmeta.output import atomic_write, printable
from rtmeta.overwriting import Kind

with needs_extra("plot"):
    import matplotlib
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf")
_WIDTH_INCHES = 10


def plot_format(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise OptionError(f"a plot's name must end in {', '.join(_FORMATS)}, unlike {path}")
    return path.suffix[1:].lower()


@contextmanager
def saved_figure(path: Path, title: str, height_inches: float) -> Iterator[Figure]:
    kind = plot_format(path)
    # A dollar sign in a file's name is not mathematics, and a letter that the font lacks is not worth a warning.
    with (
        atomic_write(path, Kind.PLOT) as file,
        matplotlib.rc_context({"text.parse_math": False}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(_WIDTH_INCHES, height_inches), layout="constrained")
        figure.suptitle(printable(title))
        yield figure
        figure.savefig(file, format=kind, dpi=120)


def label_colours(labels: Iterable[str]) -> dict[str, str]:
    return {label: f"C{index}" for index, label in enumerate(labels)} | {UNKNOWN: "0.6"}
