import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


def test_a_quick_run_replaces_its_own_tables_and_leaves_the_rest_of_the_page(tmp_path):
    (tmp_path / "speech").mkdir()
    (tmp_path / "speech" / "manifest.csv").write_text(f"path,split\n{ROOT / 'examples/clips/male.wav'},test\n")
    page, before = tmp_path / "speed.md", (ROOT / "docs" / "speed.md").read_text()
    page.write_text(before)
    options = ["--quick", "--only=streams", "--only=cores", f"--cache={tmp_path}", f"--write={page}"]
    command = [sys.executable, "-m", "tools.benchmark", tmp_path, *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    written = re.compile(r"<!-- (machine|cores|streams) -->(.*?)<!-- /\1 -->", re.DOTALL)
    tables = dict(written.findall(page.read_text()))
    assert all(text.strip() in done.stdout for text in tables.values())
    assert re.search(r"\| stream, 20 ms chunks \| \d", tables["cores"])
    assert re.search(r"\| monitor, with a prompt( \| [\d,.]+){3} \|", tables["streams"])
    assert written.sub("", page.read_text()) == written.sub("", before)
