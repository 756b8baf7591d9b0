import subprocess

import numpy as np
import pytest

from tests.telephony.support import TOKEN
from tools.telephony.harness import ALL_PORTS, Server, wait_until

BRANCHES = {"female": "female", "male": "male?a=1&b=<2>", "unknown": "neutral"}


def _checked(*options, **keywords):
    for module in ("aiohttp", "orjson", "prometheus_client"):
        pytest.importorskip(module)
    with Server(*options, **keywords) as running:
        yield running
        assert '"level": "error"' not in running.log.replace('"error", "event": "Error handling request from %s"', "")
        assert all(line.startswith("{") for line in running.log.splitlines())


@pytest.fixture(scope="session")
def server():
    """On loopback with no token, every port open, and a second model."""
    yield from _checked(*ALL_PORTS, "--model=gender", "--model=lin2003", "--rtp-payload=97=L16/16000")


@pytest.fixture(scope="session")
def public_server():
    """As the platforms' pages set it up, and by environment variables."""
    branches = " ".join(f"{label}=https://ivr.example.com/{path}" for label, path in BRANCHES.items())
    settings = {"RTMETA_TOKEN": TOKEN, "RTMETA_TWILIO_AUTH_TOKEN": "12345", "RTMETA_BRANCH": branches}
    yield from _checked("--public-url=https://example.com", "--allow-origin=https://app.example.com", env=settings)


@pytest.fixture(scope="session")
def strict_server():
    """With limits that a test can reach."""
    limits = ("--max-calls=2", "--idle-s=0.4", "--max-upload-mb=0.2", "--result-ttl-s=1.5")
    yield from _checked(*ALL_PORTS, *limits, "--allow=127.0.0.1")


@pytest.fixture
def start_server(server):
    """Start more servers, for this test alone."""
    started = []

    def start(*options, **keywords):
        started.append(Server(*options, **keywords))
        return started[-1]

    yield start
    for each in started:
        each.__exit__()


@pytest.fixture
def start_redis(tmp_path, request):
    """Start one that keeps nothing on disk. Gives its process and its socket's path, which is the same each time."""
    path = tmp_path / "redis.sock"

    def start():
        command = ["redis-server", "--port", "0", "--unixsocket", path.name, "--save", ""]
        process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
        request.addfinalizer(lambda: (process.kill(), process.wait()))
        wait_until(path.exists)
        return process, path

    return start


@pytest.fixture(scope="session")
def hello(voices):
    """As short as a person's answer to the phone."""
    return voices["male"][:10_000]


@pytest.fixture(scope="session")
def greeting(voices):
    """A voice that talks on, as a recording does."""
    return np.tile(voices["female"][2400:18_400], 3)
