import os
import signal
from pathlib import Path

import pytest
import soundfile
import soxr
from hypothesis import settings

CLIPS = Path(__file__).parent.parent / "examples" / "clips"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A script's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real recordings. Tests that ask for it are skipped without one."""
    if not (folder := os.environ.get("RTMETA_TEST_DATA")):
        pytest.skip("set RTMETA_TEST_DATA to run the tests on real recordings")
    return Path(folder)


@pytest.fixture(scope="session")
def voices():
    """The example clips by label, as 8 kHz floats."""
    clips = {label: soundfile.read(CLIPS / f"{label}.wav", dtype="float32") for label in ("female", "male")}
    return {label: soxr.resample(samples, rate, 8000) for label, (samples, rate) in clips.items()}
