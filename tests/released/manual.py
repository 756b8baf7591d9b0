"""The code blocks in the manual of release 0.1.0, by page."""

import re

from tests.released import FOLDER

_PARTS = re.split(r"^=== (.+)\n", (FOLDER / "stored" / "examples.txt").read_text(encoding="utf-8"), flags=re.M)
PAGES = dict(zip(_PARTS[1::2], _PARTS[2::2], strict=True))


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.+?)^```$", PAGES[page], re.M | re.S)


def agent_examples(number):
    """One example of the voice agents' page, as it is today and as it was."""
    today = (FOLDER.parents[1] / "docs" / "voice-agents.md").read_text(encoding="utf-8")
    return [re.findall(r"```python\n(.*?)```", today, re.S)[number], blocks("voice-agents.md", "python")[number]]
