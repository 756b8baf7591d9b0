"""A search or a triage as one HTML page that needs no other file."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from typing import IO

import numpy as np
import soundfile

from rtmeta.audio.files import open_audio
from rtmeta.core.errors import Error
from rtmeta.core.resample import RATE_HZ
from rtmeta.output import atomic_write, printable
from rtmeta.overwriting import Kind, Place
from rtmeta.triage.measures import SPEECH_SHARE, glance
from rtmeta.triage.remote import Opener
from rtmeta.triage.results import Entry, Hit, Queue, Ranking
from rtmeta.triage.running import Run
from rtmeta.triage.windows import Window, windows

TOP_FILES = 25
_MOST_REASONS = 20
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem }
img { width: 100% } audio { height: 2rem; vertical-align: middle } section { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; text-align: left; border-bottom: 1px solid #dde2e8 }
</style>"""


def _text(value: object) -> str:
    return escape(printable(str(value)))


def _embedded(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _table(title: str, header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells are HTML."""
    head = "".join(f"<th>{name}</th>" for name in header)
    body = "\n".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"<h2>{title}</h2><section><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></section>"


def _is_sample(entry: Entry, window: Window) -> bool:
    if isinstance(entry, Hit):
        return (window.channel, window.start_s) == (entry.channel, entry.time_s)
    return bool(glance(window, with_voice=False)[SPEECH_SHARE])


def _player(entry: Entry, run: Run, opener: Opener) -> str:
    """The window that matched, or the first with speech, inside the page: browsers cannot play every archive."""
    try:
        with (
            opener.reach(entry.address or entry.path) as source,
            open_audio(source, sample_rate=run.sample_rate, encoding=run.encoding) as recording,
        ):
            window = next((window for window in windows(recording) if _is_sample(entry, window)), None)
    except Error as error:
        return _text(error)
    if window is None:
        return ""
    sound = io.BytesIO()
    soundfile.write(sound, window.samples * 0.7 / (np.abs(window.samples).max() + 1e-6), RATE_HZ, format="WAV")
    return f'<audio controls src="{_embedded("audio/wav", sound.getvalue())}"></audio>'


def _top_files(listing: Queue | Ranking, run: Run) -> str:
    header, rows = ["File", "Listen", "SNR, dB", "Quality"], []
    is_queue, opener = isinstance(listing, Queue), Opener()
    for entry in listing.having("scored" if is_queue else "kept")[:TOP_FILES]:
        if measures := entry.measures:
            player = _player(entry, run, opener)
            row = [_text(entry.path), player, f"{measures.snr_db:.0f}", f"{measures.quality:.1f}"]
            if isinstance(entry, Hit):
                chance = "" if entry.probability is None else f"{entry.probability:.2f}"
                row += [_text(entry.speaker), f"{entry.score:.2f}", chance, f"{entry.channel}", f"{entry.time_s:g}"]
            rows.append(row if is_queue else [*row, f"{measures.usable_s:.1f}"])
    header += ["Speaker", "Score", "Probability", "Channel", "At, s"] if is_queue else ["Usable speech, s"]
    return _table("Top hits" if is_queue else "Best files", header, rows)


def write_page(listing: Queue | Ranking, file: IO[str], run: Run) -> None:
    from rtmeta.triage.plots import overview_png

    title = "Speaker search" if isinstance(listing, Queue) else "Triage"
    fates = Counter((entry.status, entry.reason) for entry in listing).most_common(_MOST_REASONS)
    costs = [
        [stage, f"{files:,}", f"{reused:,}", f"{cpu_s:.2f}", f"{1e3 * cpu_s / max(1, files - reused):.2f}"]
        for stage, files, reused, cpu_s in listing.costs
    ]
    parts = [
        f"{_HEAD}<title>{title}</title><h1>{title} of {len(listing):,} files</h1>",
        "<p>Scores are estimates from how a voice sounds, and prove nobody's identity: listen before you rely on one. "
        "This page holds excerpts of the recordings.</p>",
        '<img alt="Plots of the ranking, of quality against SNR, and of the kinds of damage" '
        f'src="{_embedded("image/png", overview_png(listing))}">',
        _top_files(listing, run),
        _table("Cost of each stage", ["Stage", "Files", "From the cache", "CPU, s", "CPU per new file, ms"], costs),
        _table(
            "What became of the files", ["Status", "Reason", "Files"], ([a, _text(b), f"{n:,}"] for (a, b), n in fates)
        ),
    ]
    file.write("\n".join([*parts, "</html>\n"]))


def write_report(listing: Queue | Ranking, path: Place, *, run: Run | None = None) -> None:
    """It needs the `plot` extra. The page holds excerpts of the top files, so it is readable by its owner only."""
    with atomic_write(path, Kind.PAGE, private=True) as file:
        write_page(listing, file, run or Run())
