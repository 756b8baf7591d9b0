"""The shell examples of the README and of the pages on `analyze`, `segment`, `evaluate` and `train`, as they stand."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.training.support import write_corpus, write_table

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.+?)^```$", (ROOT / page).read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    """Their arguments, up to any redirection."""
    lines = re.findall(
        r"^(?:uv run )?rtmeta ((?:analyze|frames|segment|evaluate|train) [^>\n]*)", "".join(blocks(page, "sh")), re.M
    )
    assert lines
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture(autouse=True)
def files_of_the_examples(recordings):
    for folder in ("examples/clips", "calls"):
        shutil.copytree(ROOT / "examples/clips", recordings / folder, ignore=shutil.ignore_patterns("*.md"))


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


def test_the_evaluation_page_s_commands_run_on_its_own_manifest(run_here):
    Path("calls.csv").write_text(blocks("docs/evaluation.md", "csv")[0])
    Path("audio").mkdir()
    shutil.copy("female.wav", "audio/0001.wav")
    shutil.copy("male.wav", "audio/0002.wav")
    shutil.copy(ROOT / "models/lin2003.onnx", "own.onnx")
    page, comparison = (run_here(*arguments) for arguments in commands("docs/evaluation.md"))
    assert page[0] == 0 and "north" in page[1] and "north" in Path("report.html").read_text(encoding="utf-8")
    assert [report["model"] for report in json.loads(comparison[1])["reports"]] == ["gender", "own.onnx"]


def test_the_training_page_s_commands_run(run_here, tmp_path, voices):
    pytest.importorskip("torch")
    rows = write_corpus(tmp_path, voices)
    write_table(tmp_path / "calls.csv", [row | {"language": "de" if row["pitch"] == "low" else "fr"} for row in rows])
    train, analyze = commands("docs/training.md")
    assert run_here(*train, "--steps", 2)[0] == 0
    status, output, _ = run_here(*analyze, "--json")
    assert status == 0 and list(json.loads(output.splitlines()[0])["scores"]) == ["de", "fr"]
