"""The examples in the manual of release 0.1.0 run unchanged, and the names that it had are still there.

tests/integrations runs its examples for voice agents.
"""

import doctest
import io
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer

from rtmeta.cli.main import build_app
from tests.cli.conftest import run_here  # noqa: F401
from tests.released.manual import PAGES, blocks
from tests.released.write import CLIPS, STORED, public_names, write_recordings
from tests.training.support import write_corpus, write_table

NEEDS = {"--plot": "matplotlib", "report.html": "matplotlib", "train": "torch"}


def commands(page, names):
    """Their arguments, up to any redirection."""
    text = "".join(blocks(page, "sh|console")).replace("\\\n", "")
    lines = re.findall(rf"(?:^|run |\| )rtmeta ((?:{names})\b.*?)(?: [>&].*)?$", text, re.M)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture(autouse=True)
def files_of_the_examples(tmp_path, monkeypatch, voices):
    monkeypatch.chdir(tmp_path)
    for folder in "examples/clips", "calls":
        shutil.copytree(CLIPS, folder)
    shutil.copy(CLIPS / "female.wav", "call.wav")
    shutil.copy(STORED.parent / "lin2003.onnx", "own.onnx")
    write_recordings(tmp_path)
    rows = write_corpus(tmp_path, voices)
    more = {"high": {"language": "fr", "site": "north"}, "low": {"language": "de", "site": "south"}}
    write_table(tmp_path / "calls.csv", [row | more[row["pitch"]] for row in rows])


def test_every_name_option_and_parameter_is_still_there():
    for extra in "torch", "pipecat", "livekit", "aiohttp":
        pytest.importorskip(extra)
    today = public_names()
    then = json.loads((STORED / "names.json").read_text())
    assert [name for name in then if name not in today] == []
    assert [(name, part) for name, parts in then.items() for part in parts if part not in today[name]] == []


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if ">>>" in text])
def test_the_python_sessions_print_what_they_did(page):
    if page == "training.md":
        pytest.importorskip("torch")
    session = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon|python")), {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner().run(session)
    assert attempted and not failed


def test_the_triage_script_runs(capsys):
    exec(blocks("triage.md", "python")[0], {})
    printed = capsys.readouterr().out
    assert "archive/male" in printed and "Choice(" in printed and Path("queue.csv").exists()


@pytest.mark.parametrize(
    "page", ["README.md", "command-line.md", "segment.md", "evaluation.md", "training.md", "triage.md"]
)
def test_the_commands_run(page, run_here, monkeypatch):  # noqa: F811
    found = commands(page, "analyze|segment|evaluate|train|enroll|search|triage|refit")
    assert found
    for arguments in found:
        for word in NEEDS.keys() & arguments:
            pytest.importorskip(NEEDS[word])
        with Path("call.wav").open("rb") as pipe:
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
            status, output, complaints = run_here(*arguments, *(["--steps", 2] if "train" in arguments else []))
        assert status == 0, (arguments, complaints)
        assert Path(arguments[arguments.index("--out") + 1]).stat().st_size if "--out" in arguments else output


def test_listen_takes_its_options():
    listen = typer.main.get_command(build_app()).commands["listen"]
    parsed = [listen.make_context("listen", each[1:]).params for each in commands("command-line.md", "listen")]
    assert (len(parsed), parsed[-1]["device"]) == (3, "USB")


def test_the_server_takes_every_page_s_settings(run_here, monkeypatch):  # noqa: F811
    """It is not started, since the pages name fixed ports and other machines."""
    for module in "aiohttp", "orjson", "prometheus_client":
        pytest.importorskip(module)
    for name in [name for name in os.environ if name.startswith("RTMETA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("RTMETA_TOKEN", "0123456789abcdef" * 3)
    started = []
    monkeypatch.setattr("rtmeta.telephony.server.main.run", started.append)
    found = [arguments for page in PAGES for arguments in commands(page, "serve")]
    assert [run_here(*arguments) for arguments in found] == [(0, "", [])] * len(found)
    assert len(started) == len(found) > 10
