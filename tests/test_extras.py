"""`.ci/check-installs` runs the commands that these messages name."""

import json
import shlex
import sys

import pytest

from rtmeta import extras

PIP, UV = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]


@pytest.fixture
def named_command(tmp_path, monkeypatch):
    """What a missing extra says to run, for an rtmeta that `installer` has put in `tmp_path`."""

    def command(installer, origin):
        record = tmp_path / "rtmeta-7.dist-info"
        record.mkdir()
        (record / "METADATA").write_text("Name: rtmeta\nVersion: 7\n")
        (record / "INSTALLER").write_text(f"{installer}\n")
        if origin:
            (record / "direct_url.json").write_text(json.dumps(origin))
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(extras, "_CLONE", tmp_path)
        with pytest.raises(ImportError, match=r"^this needs nonesuch: run ") as raised, extras.needs_extra("plot"):
            import nonesuch  # noqa: F401
        return shlex.split(str(raised.value).partition(": run ")[2])

    return command


@pytest.mark.parametrize(("installer", "start"), [("uv", UV), ("pip", PIP)])
def test_a_clone_stays_editable(named_command, tmp_path, installer, start):
    (tmp_path / "pyproject.toml").touch()
    assert named_command(installer, None) == [*start, "-e", f"{tmp_path}[plot]"]


def test_a_git_install_keeps_its_commit(named_command):
    origin = {"url": "https://example.com/rtmeta.git", "vcs_info": {"vcs": "git", "commit_id": "abc123"}}
    assert named_command("pip", origin) == [*PIP, "rtmeta[plot] @ git+https://example.com/rtmeta.git@abc123"]


@pytest.mark.parametrize("is_still_there", [True, False])
def test_a_wheel_is_named_while_it_exists(named_command, tmp_path, is_still_there):
    wheel = tmp_path / "año 7.whl"
    if is_still_there:
        wheel.touch()
    wanted = f"rtmeta[plot] @ {wheel.as_uri()}" if is_still_there else "rtmeta[plot]==7"
    assert named_command("uv", {"url": wheel.as_uri()}) == [*UV, wanted]
