"""Name the command that installs what is missing."""

import json
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from rtmeta.core.errors import Error

_CLONE = Path(__file__).parents[1]


class MissingExtraError(Error, ImportError):
    """A feature whose optional dependencies are not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of a feature that lives in an extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(f"this needs {error.name}: run {_install_command(extra)}") from error


def _install_command(extra: str) -> str:
    """For this very environment, which `uv run` does not activate and gives no pip."""
    from importlib.metadata import distributions  # Slow to load, and wanted only now.

    installed = next(iter(distributions(name="rtmeta")), None)
    if installed and (installed.read_text("INSTALLER") or "").strip() == "uv":
        command = ["uv", "pip", "install", "--python", sys.executable]
    else:
        command = [sys.executable, "-m", "pip", "install"]
    if installed is None or (_CLONE / "pyproject.toml").is_file():
        return shlex.join([*command, "-e", f"{_CLONE}[{extra}]"])
    url = _origin_url(json.loads(installed.read_text("direct_url.json") or "{}"))
    # With no origin to go back to, the installer finds this version in place, and fetches only the extra.
    return shlex.join([*command, f"rtmeta[{extra}] @ {url}" if url else f"rtmeta[{extra}]=={installed.version}"])


def _origin_url(origin: dict[str, Any]) -> str:
    """From the installer's record (PEP 610). Empty for a wheel or a folder that has since gone."""
    url: str = origin.get("url", "")
    if repository := origin.get("vcs_info"):
        return f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return "" if url.startswith("file:") and not Path(unquote(urlsplit(url).path)).exists() else url
