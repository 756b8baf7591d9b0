import ctypes.util
import os
import shutil
import signal
import subprocess
import tempfile
import time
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
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Likewise under nohup.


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


@pytest.fixture(scope="module")
def sound_server():
    """A PulseAudio of our own, with one virtual microphone. Gives the environment that leads to it."""
    if not (shutil.which("pulseaudio") and shutil.which("paplay") and ctypes.util.find_library("portaudio")):
        pytest.skip("needs pulseaudio, pulseaudio-utils, libportaudio2 and libasound2-plugins")
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        homes = {"XDG_RUNTIME_DIR": folder, "XDG_CONFIG_HOME": folder, "PULSE_SERVER": f"unix:{folder}/pulse/native"}
        env = os.environ | homes | {"TERM": "xterm"}
        modules = [
            "-L",
            "module-native-protocol-unix",
            "-L",
            "module-null-sink sink_name=mic rate=48000 channels=1 norewinds=1",
        ]
        with subprocess.Popen(
            ["pulseaudio", "-n", "--exit-idle-time=-1", *modules], env=env, stderr=subprocess.DEVNULL
        ) as server:
            try:
                deadline = time.monotonic() + 30
                while subprocess.run(
                    ["pactl", "set-default-source", "mic.monitor"], env=env, capture_output=True
                ).returncode:
                    assert time.monotonic() < deadline, "PulseAudio did not start"
                    time.sleep(0.1)
                yield env
            finally:
                server.terminate()
