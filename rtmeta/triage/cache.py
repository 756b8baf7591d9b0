"""What each job found in each file, kept in SQLite so that no work is done twice."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from rtmeta.core.compiled import Floats
from rtmeta.core.errors import Error
from rtmeta.output import OWNER_ONLY
from rtmeta.overwriting import Place, check_output
from rtmeta.triage.archive import File
from rtmeta.triage.remote import is_url

_APPLICATION_ID = int.from_bytes(b"rtmt")
_FORMAT_VERSION = 1
KINDS = {"measure": "measure 4 ", "label": "label 4 ", "recognise": "recognise 5 "}
"""How each job's key starts. Its number goes up when its rows change, and rows under any other are then removed."""
_WAIT_FOR_OTHER_RUNS_S = 60
_SCHEMA = f"""
BEGIN IMMEDIATE;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_FORMAT_VERSION};
CREATE TABLE IF NOT EXISTS results (
    job TEXT, address BLOB, stamp TEXT, width INTEGER, rows BLOB, UNIQUE (job, address)
);
COMMIT;
"""


def _address(file: File) -> bytes:
    return os.fsencode(file.path if is_url(file.address) else file.address)  # A URL's path has no password.


class Cache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def remove_outdated(self) -> int:
        """Returns how many files had measures among them."""
        database, outdated = self._database, " AND ".join(["instr(job, ?) != 1"] * len(KINDS))
        query = (
            f"SELECT count(*), count(DISTINCT iif(job LIKE 'measure %', address, NULL)) FROM results WHERE {outdated}"
        )
        rows, files = database.execute(query, [*KINDS.values()]).fetchone()
        if rows:
            database.execute("PRAGMA secure_delete = ON")  # Or the voiceprints would stay in the file's free pages.
            with database:
                database.execute(f"DELETE FROM results WHERE {outdated}", [*KINDS.values()])
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return int(files)

    def recall(self, job: str, file: File) -> Floats | None:
        query = "SELECT width, rows FROM results WHERE job = ? AND address = ? AND stamp = ?"
        found = self._database.execute(query, (job, _address(file), file.stamp)).fetchone()
        return found and np.frombuffer(found[1], "<f4").reshape(-1, found[0])

    def remember(self, job: str, results: Iterable[tuple[File, Floats]]) -> None:
        values = (
            (job, _address(file), file.stamp, rows.shape[1], np.asarray(rows, "<f4").tobytes())
            for file, rows in results
            if file.stamp
        )
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?)", values)
        # So that a killed run leaves its voiceprints in the one file that the user was told of, not in SQLite's log.
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


@contextmanager
def open_cache(path: Place, *, keep: bool = True) -> Iterator[Cache]:
    """It holds embeddings of the archive's voices, so it is its owner's alone. `discard_cache` respects `keep`."""
    check_output(path, None)
    try:
        # Only a new file: closing any descriptor drops the locks that SQLite holds on it for this process's other runs.
        with suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, OWNER_ONLY))
    except OSError as error:
        raise Error(f"cannot write the cache {path}: {error.strerror}") from error
    if Path(path).exists() and not Path(path).is_file():  # As /dev/null, whose permissions are not ours to change.
        raise Error(f"the cache {path} is not a regular file: name another with --cache, or use --no-cache")
    try:
        with closing(sqlite3.connect(Path(path).absolute(), timeout=_WAIT_FOR_OTHER_RUNS_S)) as database:
            query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            application, version, tables = database.execute(query).fetchone()
            if not tables:
                Path(path).chmod(OWNER_ONLY)  # It may have been there, empty.
                database.executescript(_SCHEMA)
            elif (application, version) != (_APPLICATION_ID, _FORMAT_VERSION):
                raise Error(f"{path} is not a cache of this version of rtmeta: name another with --cache")
            with suppress(sqlite3.OperationalError):  # SQLite does not wait while another run makes the same switch.
                database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("PRAGMA schema_version")  # From the first read on, other runs can tell that it is in use.
            if keep:
                database.execute("CREATE TABLE IF NOT EXISTS kept (unused)")
            yield Cache(database)
    except sqlite3.Error as error:
        raise Error(f"the cache {path}: {error}; name another with --cache, or use --no-cache") from error


def discard_cache(path: Place, *, only_if_empty: bool = False) -> None:
    """Remove a cache of ours, unless someone asked to keep it or another run is using it."""
    location = f"{Path(path).absolute().as_uri()}?mode=rw"
    with suppress(sqlite3.Error), closing(sqlite3.connect(location, timeout=0, uri=True)) as database:
        is_wanted = database.execute(
            "SELECT application_id != ? OR EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'kept')"
            " OR ? AND EXISTS (SELECT 1 FROM results) FROM pragma_application_id",
            (_APPLICATION_ID, only_if_empty),
        ).fetchone()[0]
        if not is_wanted:
            database.execute("PRAGMA journal_mode = DELETE")  # It removes the log, and fails unless we are alone.
            database.close()
            Path(os.path.realpath(path)).unlink(missing_ok=True)
