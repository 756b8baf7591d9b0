import contextlib
import multiprocessing
import os
import re
import runpy
import shutil
import signal
import sqlite3
import stat
import threading
import zipfile
from collections import Counter
from pathlib import Path

import pytest

import rtmeta
from rtmeta.triage import Run, enroll, rank, right_answers, search, write_report
from rtmeta.triage.cache import open_cache


def reused(listing):
    return [cost.reused for cost in listing.costs]


@pytest.fixture
def large(archive):
    """Enough files for several batches."""
    for copy in range(30):
        (archive / str(copy)).mkdir()
        for path in archive.glob("*male*.wav"):
            os.link(path, archive / str(copy) / path.name)
    return archive


def after_first_batch(action):
    """A progress display that does this once."""
    pending = [action]
    return lambda *_: contextlib.nullcontext(lambda _: pending and pending.pop()())


def test_the_cache_spares_all_but_what_changed(archive, speakers, tmp_path):
    run = Run(cache=tmp_path / "cache")
    first, second = search(archive, speakers, run=run), search(archive, speakers, run=run)
    assert (reused(first), reused(second)) == ([0, 0], [19, 2])
    assert first.entries == second.entries
    assert stat.S_IMODE(run.cache.stat().st_mode) == 0o600
    assert reused(search(archive, enroll({"new": archive / "male_45.wav"}), run=run)) == [19, 0]
    (archive / "male_45.wav").write_bytes((archive / "male_-35.wav").read_bytes())
    ranking = rank(archive, run=run)
    assert reused(ranking) == [18, 0] and ranking.entries == rank(archive).entries


def test_an_interrupted_run_resumes(large, speakers, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(large, speakers, run=Run(cache=tmp_path / "cache", progress=after_first_batch(interrupt)))
    resumed = search(large, speakers, run=Run(cache=tmp_path / "cache", jobs=2))
    assert 50 < reused(resumed)[0] < 400
    assert resumed.entries == search(large, speakers).entries


def test_a_file_that_is_not_our_cache_is_left_alone(archive, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "accounts.db")) as database:
        database.execute("CREATE TABLE results (money)")
    (tmp_path / "notes.txt").write_text("Dear diary, " * 100)
    for path in (tmp_path / "accounts.db", tmp_path / "notes.txt", archive / "male_45.wav"):
        before = path.read_bytes()
        with pytest.raises(rtmeta.Error, match=path.name):
            rank(archive, run=Run(cache=path))
        assert path.read_bytes() == before


def test_a_cache_that_is_no_regular_file_keeps_its_permissions(archive, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    pipe.chmod(0o666)
    with pytest.raises(rtmeta.Error, match="not a regular file"):
        rank(archive, run=Run(cache=pipe))
    assert stat.S_IMODE(pipe.stat().st_mode) == 0o666


def test_runs_that_start_together_share_a_new_cache(tmp_path):
    def open_many():
        for number in range(60):
            together.wait(timeout=10)
            with open_cache(tmp_path / str(number)):
                pass

    context = multiprocessing.get_context("fork")
    together, runs = context.Barrier(3), [context.Process(target=open_many) for _ in range(3)]
    for run in runs:
        run.start()
    assert [run.join() or run.exitcode for run in runs] == [0, 0, 0]


def test_scores_are_not_reused_after_a_plug_in_is_edited(archive, tmp_path):
    def score(value):
        source = tmp_path / "mine.py"
        source.write_text(
            "class Mine:\n name = 'mine'\n def enroll(self, voices): return {'count': [len(list(voices))]}\n"
            f" def scorer(self, models): return lambda window: [{value}]"
        )
        mine, path = runpy.run_path(source)["Mine"](), archive / "male_45.wav"
        queue = search(path, enroll({"him": path}, recognizers=[mine]), recognizer=mine, run=Run(cache=tmp_path / "c"))
        return queue.entries[0].score, reused(queue)

    assert [score(1), score(1), score(2)] == [(1, [0, 0]), (1, [1, 1]), (2, [1, 0])]


def test_an_archive_behind_a_url(archive, speakers, tmp_path):
    pytest.importorskip("fsspec")
    with zipfile.ZipFile(tmp_path / "calls.zip", "w") as bundle:
        for path in archive.rglob("*.wav"):
            bundle.write(path, path.relative_to(archive))
    expected = [(Path(hit.path).name, hit.status, hit.score) for hit in search(archive, speakers)]
    for url in (archive.as_uri(), f"zip://::{tmp_path / 'calls.zip'}"):
        for _ in range(2):
            queue = search(url, speakers, run=Run(cache=tmp_path / "cache"))
            assert [(hit.path.split("::")[0].split("/")[-1], hit.status, hit.score) for hit in queue] == expected
        assert reused(queue) == [19, 2]
        labels = {path.name: path.name.split("_")[0] for path in archive.glob("*male*.wav")}
        assert right_answers(queue, labels).tolist() == [True, True]
    (archive / "notes.txt").touch()
    assert "notes.txt" in rank(archive.as_uri()).notes[0]
    with pytest.raises(rtmeta.OptionError, match="nonesuch"):
        rank("nonesuch://calls")


def test_a_zip_is_not_indexed_again_for_each_member(archive, tmp_path, monkeypatch):
    pytest.importorskip("fsspec")
    bundle, opened, open_zip = shutil.make_archive(tmp_path / "calls", "zip", archive), [], zipfile.ZipFile.__init__
    monkeypatch.setattr(zipfile.ZipFile, "__init__", lambda *args, **kw: opened.append(1) or open_zip(*args, **kw))
    assert len(rank(f"zip://::{bundle}")) == 20 and len(opened) == 3  # to list, to measure and to label


def test_a_server_keeps_its_host_and_the_results_lose_its_password(archive, tmp_path):
    for name in ("fsspec", "matplotlib", "pyftpdlib"):
        pytest.importorskip(name)
    from pyftpdlib import authorizers, handlers, servers

    handler = type("Handler", (handlers.FTPHandler,), {"authorizer": authorizers.DummyAuthorizer()})
    handler.authorizer.add_user("ann", "sesame", str(tmp_path))
    server, stop = servers.FTPServer(("127.0.0.1", 0), handler), threading.Event()

    def serve():
        with server:
            while not stop.is_set():
                server.ioloop.loop(timeout=0.01, blocking=False)

    threading.Thread(target=serve).start()
    host, run = f"127.0.0.1:{server.address[1]}", Run(cache=tmp_path / "cache")
    try:
        ranking = rank(f"ftp://ann:sesame@{host}/archive", run=run)
        write_report(ranking, tmp_path / "report.html")
        shutil.copy(archive / "male_45.wav", archive / "new.wav")
        again = rank(f"ftp://ann:sesame@{host}/archive", run=run)
        with pytest.raises(rtmeta.OptionError, match=re.escape(f"ftp://ann@{host}/nowhere")):
            rank(f"ftp://ann:sesame@{host}/nowhere")
    finally:
        stop.set()
    assert {c.path for c in ranking.having("kept")} == {
        f"ftp://ann@{host}/archive/{fe}male_45.wav" for fe in ("", "fe")
    }
    assert (len(again), reused(again)) == (21, [19, 19])
    page = (tmp_path / "report.html").read_text()
    assert (
        page.count("<audio") == 2 and "sesame" not in page + repr(ranking) and b"sesame" not in run.cache.read_bytes()
    )


def test_a_connection_lost_inside_a_file_is_not_taken_for_its_end(archive, tmp_path, monkeypatch):
    local = pytest.importorskip("fsspec.implementations.local")

    def fail_late(self, size):
        if self.f.tell() + size > 20000 and self.f.tell() < 30000:
            raise ConnectionError("reset")
        return self.f.read(size)

    url, run = (archive / "male_45.wav").as_uri(), Run(cache=tmp_path / "cache")
    with monkeypatch.context() as patch:
        patch.setattr(local.LocalFileOpener, "read", fail_late)
        assert "reset" in rank(url, run=run).having("unreadable")[0].reason
    assert rank(url, run=run).having("kept")


def test_a_dask_cluster_survives_a_killed_worker(large, speakers, tmp_path):
    distributed = pytest.importorskip("distributed")
    for copy in range(30, 100):
        shutil.copytree(large / "0", large / str(copy), copy_function=os.link)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path / "dask"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        killed, handed = [], Counter()

        class Fault(distributed.SchedulerPlugin):
            """Kills a worker as it is handed its second task, so that work is always lost."""

            def transition(self, key, start, finish, *args, **kwargs):
                if finish == "processing" and not killed:
                    worker = cluster.scheduler.tasks[key].processing_on
                    handed[worker.pid] += 1
                    if handed[worker.pid] == 2:
                        killed.append(worker.pid)
                        os.kill(worker.pid, signal.SIGKILL)

        cluster.scheduler.add_plugin(Fault())
        queue = search(large.as_uri(), speakers, run=Run(scheduler=cluster.scheduler_address))
    assert killed
    assert queue.entries == search(large.as_uri(), speakers).entries


@pytest.mark.parametrize(("lost", "cause"), [("workers", "has no workers"), ("scheduler", "lost the Dask scheduler")])
def test_a_cluster_that_goes_away_gives_one_line(large, tmp_path, monkeypatch, lost, cause):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setitem(pytest.importorskip("dask").config.get("distributed.comm.timeouts"), "connect", "1s")
    for name in ("_CONNECT_S", "_ROLL_CALL_S", "_WAIT_FOR_WORKERS_S"):
        monkeypatch.setattr(f"rtmeta.triage.cluster.{name}", 1)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path / "dask"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **options
    ) as cluster:
        victim = cluster.scheduler if lost == "scheduler" else cluster.workers[0]
        run = Run(scheduler=cluster.scheduler_address, progress=after_first_batch(lambda: cluster.sync(victim.close)))
        with pytest.raises(rtmeta.Error, match=cause):
            rank(large, run=run)
