"""The shell examples of the README and of the pages on `analyze` and `segment`, as they stand."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.+?)^```$", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    """Their arguments, up to any redirection."""
    lines = re.findall(r"^(?:uv run )?rtmeta ((?:analyze|segment) [^>\n]*)", "".join(blocks(page, "sh")), re.M)
    assert lines
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture(autouse=True)
def files_of_the_examples(recordings):
    for folder in ("examples/clips", "calls"):
        shutil.copytree(ROOT / "examples/clips", recordings / folder)


@pytest.mark.parametrize("page", ["docs/command-line.md", "docs/segment.md"])
def test_the_commands_run(run_here, page):
    for arguments in commands(page):
        status, output, complaints = run_here(*arguments)
        assert (status, complaints) == (0, []), arguments
        written = Path(arguments[arguments.index("--out") + 1]).read_text() if "--out" in arguments else output
        assert "female" in written, arguments


def test_the_readme_shows_what_its_first_command_prints(run_here):
    printed = run_here(*commands("README.md")[0])[1]
    figures = re.compile(r" +[\d.]+(%| s)")  # They move with the model.
    assert figures.sub("", printed) in figures.sub("", (ROOT / "README.md").read_text(encoding="utf-8"))
