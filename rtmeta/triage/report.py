"""A search or a triage as one HTML page that needs no other file."""

from collections.abc import Iterator, Sequence
from typing import IO

from rtmeta.core.errors import Error
from rtmeta.output import atomic_write, percent
from rtmeta.overwriting import Kind, Place
from rtmeta.reports import page
from rtmeta.triage.excerpts import excerpt
from rtmeta.triage.measures import Measures
from rtmeta.triage.remote import Opener
from rtmeta.triage.results import Choice, Hit, Queue, Ranking
from rtmeta.triage.running import Run
from rtmeta.triage.survey import NO_SPEECH, ONLY_EXCLUDED, OTHER_LABEL, OVER_BUDGET

TOP_FILES = 25
_SEARCH_WARNING = (
    "Most scored files are not hits: each names its nearest enrolled speaker, even when a stranger speaks. Read from "
    "the top, and stop where the probability or the score gets too low for you. A match says that two voices sound "
    "alike and proves nobody's identity, so listen before you act on one. A speaker who is absent here may well be in "
    "the archive."
)
_TRIAGE_NOTE = (
    "Usable speech counts in full at quality 5 and not at all at quality 1. A label is an estimate of how a voice "
    "sounds. No recording was moved or deleted."
)
_EXPLANATIONS = {
    OVER_BUDGET: "Nothing ruled these out, but others ranked higher. A larger --keep includes them.",
    OTHER_LABEL: "No channel got a label that --label asked for. Unknown means that the engine could not tell.",
    NO_SPEECH: "Nobody was heard speaking in these.",
    ONLY_EXCLUDED: "Whoever spoke in these sounded like a speaker in --exclude.",
}
_UNDER_A_THRESHOLD = "These did not pass a threshold in the settings above."


def _figure(value: float | None, digits: int) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def _cells(entry: Hit | Choice, measures: Measures | None) -> dict[str, object]:
    """The columns that every readable file has."""
    snr_db, quality, usable_s = (measures.snr_db, measures.quality, measures.usable_s) if measures else (None,) * 3
    signal = {"SNR, dB": _figure(snr_db, 0), "Quality": _figure(quality, 1)}
    if isinstance(entry, Hit):
        return {"File": entry.path, **signal}
    voice = {"Label": entry.label, "Speakers": _figure(entry.speakers, 0), "Usable speech, s": _figure(usable_s, 1)}
    return {"File": entry.path, **voice, **signal, "Bandwidth, Hz": _figure(entry.bandwidth_hz, 0)}


def _top_row(entry: Hit | Choice, run: Run, opener: Opener) -> dict[str, object]:
    try:
        wav, start_s, measures = excerpt(entry, run, opener)
        player, start = page.player(wav), page.clock(start_s)
    except Error as error:
        player, start, measures = page.text(error), "", entry.measures
    row: dict[str, object] = {"File": entry.path}
    if isinstance(entry, Hit):
        row |= {
            "Speaker": entry.speaker,
            "Score": _figure(entry.score, 2),
            "Probability": "" if entry.probability is None else percent(entry.probability),
        }
        start = page.clock(entry.time_s or 0)
    return row | _cells(entry, measures) | {"Channel": entry.channel, "Time": start, "Listen": player}


def _table(title: str, rows: Sequence[dict[str, object]], total: int, note: str) -> page.Html:
    header = list(rows[0]) if rows else []
    return page.table(f"{title}: {len(rows):,} of {total:,}", header, [list(row.values()) for row in rows], note=note)


def _files(listing: Queue | Ranking, run: Run) -> Iterator[page.Html]:
    is_queue, opener = isinstance(listing, Queue), Opener()
    chosen: Sequence[Hit | Choice] = listing.having("scored" if is_queue else "kept")
    title, note = ("Best scored files", _SEARCH_WARNING) if is_queue else ("Best kept files", _TRIAGE_NOTE)
    yield _table(title, [_top_row(entry, run, opener) for entry in chosen[:TOP_FILES]], len(chosen), note)
    by_reason: dict[str, list[Hit | Choice]] = {}
    for entry in listing.having("discarded"):
        by_reason.setdefault(entry.reason, []).append(entry)
    for reason, entries in by_reason.items():
        rows = [_cells(entry, entry.measures) for entry in entries[:TOP_FILES]]
        yield _table(f"Discarded, {reason}", rows, len(entries), _EXPLANATIONS.get(reason, _UNDER_A_THRESHOLD))
    if unreadable := listing.having("unreadable"):
        rows = [{"File": entry.path, "Reason": entry.reason} for entry in unreadable[:TOP_FILES]]
        yield _table("Unreadable", rows, len(unreadable), "")


def write_page(listing: Queue | Ranking, file: IO[str], run: Run) -> None:
    from rtmeta.triage.plots import overview

    costs = [
        [stage, f"{files:,}", f"{reused:,}", f"{cpu_s:.2f}", f"{1e3 * cpu_s / max(1, files - reused):.2f}"]
        for stage, files, reused, cpu_s in listing.costs
    ]
    parts = [
        page.settings_list({**listing.settings, "Files": "; ".join([listing.tally(), *listing.notes])}),
        page.element("p", "This page holds excerpts of the recordings. The command's table lists every file."),
        *overview(listing),
        *_files(listing, run),
        page.table("Cost of each stage", ["Stage", "Files", "From the cache", "CPU, s", "CPU per new file, ms"], costs),
    ]
    title = "Speaker search" if isinstance(listing, Queue) else "Triage"
    file.write(page.document(f"{title} of {len(listing):,} file{'s' * (len(listing) > 1)}", parts))


def write_report(listing: Queue | Ranking, path: Place, *, run: Run | None = None) -> None:
    """It needs the `plot` extra. The page holds excerpts of the top files, so it is readable by its owner only."""
    with atomic_write(path, Kind.PAGE, private=True) as file:
        write_page(listing, file, run or Run())
