"""What the manual points to is there: pages, headings, files, and the modules that its commands run."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted(page for pattern in ("*.md", "docs/**/*.md", "models/*.md") for page in ROOT.glob(pattern))


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_and_tool_is_there(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []
    tools = [ROOT / name.replace(".", "/") for name in re.findall(r"\btools(?:\.\w+)+", page.read_text("utf-8"))]
    assert [tool for tool in tools if not (tool.with_suffix(".py").exists() or (tool / "__main__.py").exists())] == []


def test_the_architecture_page_has_the_import_rules_and_names_real_modules():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    tables = {
        title: re.findall(r"(?m)^\|.*", text) for title, text in re.findall(r"(?s)## (\w+)\n(.*?)\n(?=## )", page)
    }
    (contract,) = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"]
    assert [" | ".join(re.findall(r"`(\w+)`", row.split("|")[1])) for row in tables["Packages"][2:]] == contract[
        "layers"
    ]
    modules = [f"tasks/{name}" for row in tables["Tasks"][2:] for name in re.findall(r"`(\w+)`", row.split("|", 2)[2])]
    modules += re.findall(r"`((?:core|tasks)/\w+)`", page)
    assert [name for name in modules if not (ROOT / "rtmeta" / f"{name}.py").exists()] == []
