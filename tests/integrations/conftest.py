from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The taps' clock stands still unless a test moves it, so that a busy machine is no stalled microphone."""
    clock = SimpleNamespace(now_s=0.0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr("rtmeta.integrations.tap.time", clock)
    return clock
