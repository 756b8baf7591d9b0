"""The deployment page and its files, as far as they can run without systemd as init or a Docker engine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from tests.telephony.pbx import PATIENT, Pbx, needs_asterisk
from tests.telephony.phones import Phone
from tests.telephony.support import TOKEN, audiosocket, code_blocks, free_port, new_id, voice
from tools.telephony.harness import LOOPBACK, ROOT

UNIT, DOCKERFILE = ((ROOT / "deploy" / name).read_text() for name in ("rtmeta.service", "Dockerfile"))
PROGRAM = Path(sys.executable).with_name("rtmeta")


def settings(host, **ports):
    """The page's own, moved to loopback."""
    text = code_blocks("deployment.md", "env")[0].replace("10.0.0.5", host).replace("10.0.0.4", "127.0.0.0/8")
    return dict(line.split("=") for line in text.replace("=TOKEN", f"={TOKEN}").splitlines()) | {
        f"RTMETA_{name.upper()}": str(port) for name, port in ports.items()
    }


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit(tmp_path):
    (unit := tmp_path / "rtmeta.service").write_text(UNIT.replace("/opt/rtmeta/bin/rtmeta", str(PROGRAM)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_units_command_hears_a_call_and_stops_cleanly(start_server):
    program, *arguments = shlex.split(re.search("^ExecStart=(.*)", UNIT, re.M)[1])
    server = start_server(program=[Path(program).name, *arguments], env=settings(LOOPBACK, port=0, audiosocket_port=0))
    assert audiosocket(server, new_id(), voice("male"))["label"] == "male"
    server.process.terminate()
    assert server.process.wait(30) == 0


def test_the_images_commands_run(start_server):
    steps = dict(re.findall(r"^(RUN rtmeta|ENV|HEALTHCHECK|ENTRYPOINT) (.*)", DOCKERFILE, re.M))
    assert all((ROOT / name).exists() for line in re.findall("^COPY (.*) /", DOCKERFILE, re.M) for name in line.split())
    subprocess.run([sys.executable, "-m", "rtmeta", *shlex.split(steps["RUN rtmeta"])], check=True)
    entry_point, port = json.loads(steps["ENTRYPOINT"]), {"RTMETA_PORT": str(free_port())}
    with pytest.raises(RuntimeError, match="set --token or RTMETA_TOKEN"):
        start_server(program=entry_point, env=dict([steps["ENV"].split("=")]))
    check = [sys.executable, *json.loads(steps["HEALTHCHECK"].partition("CMD ")[2])[1:]]
    environment = {**os.environ, **port, "no_proxy": LOOPBACK}
    assert subprocess.run(check, env=environment, capture_output=True).returncode == 1
    start_server(program=entry_point, env=port)
    assert subprocess.run(check, env=environment).returncode == 0


@needs_asterisk
def test_a_rolling_upgrade_loses_no_call(start_server, voices):
    hosts, ports = {"10.0.0.5": "127.0.0.1", "10.0.0.6": "127.0.0.2"}, {"8080": free_port(), "9092": free_port()}
    naming_both = re.sub(r"10\.0\.0\.\d", lambda host: hosts[host[0]], code_blocks("deployment.md", "ini")[0].strip())
    site = {"exten => start,1,Set(LOCAL(hosts)=127.0.0.1)": naming_both, "/${ARG1},": f"/${{ARG1}}?token={TOKEN},"}

    def start(host):
        env = settings(host, port=ports["8080"], audiosocket_port=ports["9092"])
        return start_server(program=["rtmeta", "serve"], env=env)

    def call_each_way():
        for way in ("audiosocket", "tap"):  # The tap's result waits out the prompt before it is fetched.
            pbx.call("rtmeta", way, f"call{next(numbers)}", Phone(man), "prompt")
            time.sleep(0.3)

    replicas, numbers = {host: start(host) for host in hosts.values()}, count()
    man, prompt = np.tile(voices["male"], 2), np.zeros(4 * 8000)
    with Pbx({"rtmeta": site | ports | PATIENT}, {"prompt": prompt}) as pbx:
        for host, replica in replicas.items():
            call_each_way()
            replica.process.terminate()
            call_each_way()
            assert replica.process.wait(40) == 0
            call_each_way()
            outcomes = pbx.outcomes().values()
            if host == LOOPBACK:
                start(host)
    assert {(outcome.label, outcome.error) for outcome in outcomes} == {("male", "")}
    assert {outcome.host for outcome in outcomes} == set(hosts.values())
