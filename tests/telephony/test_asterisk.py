"""A real Asterisk runs the dialplan that the docs print. `.ci/install-peers` installs it."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.telephony.support import code_blocks, free_port
from tools.telephony.harness import LOOPBACK, ROOT, wait_until

USR = Path(os.environ.get("RTMETA_ASTERISK_ROOT", "/opt/rtmeta-asterisk"), "usr")
pytestmark = pytest.mark.skipif(not USR.is_dir(), reason="run .ci/install-peers for Asterisk")

WAYS = ["audiosocket", "tap", "eagi", "websocket", "ari"]
MODULES = """pbx_config res_audiosocket app_audiosocket chan_audiosocket res_timing_timerfd res_speech res_agi
res_clioriginate res_http_websocket res_websocket_client res_sorcery_config chan_websocket app_exec app_dial
app_playback app_verbose app_chanspy app_originate func_uuid codec_ulaw codec_resample format_wav bridge_simple
res_stasis res_stasis_answer res_stasis_playback res_stasis_recording res_stasis_snoop app_stasis res_ari
res_ari_model res_ari_events res_ari_channels res_ari_bridges res_rtp_asterisk res_rtp_multicast res_pjproject
chan_rtp func_cut"""
# Each call is dialled as WAY-STATE-VOICE, and says which branch it reached.
ENTRANCE = """
[test]
exten => _[a-z].,1,Set(CALL=${EXTEN})
 same => n,Goto(${CUT(EXTEN,-,2)}-${CUT(EXTEN,-,1)},s,1)
"""


def documented(language, ports):
    text = "\n".join(block for page in ("asterisk", "rtp") for block in code_blocks(f"platforms/{page}.md", language))
    return re.sub("9092|4573|8080", lambda port: str(ports[port[0]]), text)


def write_configuration(folder, ports, dead_ports, ari_port, voices):
    library = next(USR.glob("lib/*/asterisk")).parent
    dialplan, dead = documented("ini", ports), documented("ini", dead_ports)
    dead = dead[dead.index("[rtmeta-") :].replace("[rtmeta-", "[down-").replace("WebSocket/rtmeta", "WebSocket/down")
    dialplan = re.sub(
        r"\[voice-(\w+)]\n.*\n", r"\g<0> same => n,Verbose(BRANCH ${CALL} \1 ${RTMETA_REASON})\n", dialplan
    )
    kinds = ("etc", "cache", "varlib", "db", "key", "spool", "run", "log", "agi")
    folders = "".join(f"ast{kind}dir={folder}\n" for kind in kinds)
    files = {
        "asterisk": f"[directories]\n{folders}astmoddir={library}/asterisk/modules\nastdatadir={USR}/share/asterisk",
        "modules": "[modules]\nautoload=no\n" + "".join(f"load={name}.so\n" for name in MODULES.split()),
        "extensions": (dialplan + dead.replace("Stasis(rtmeta)", "Stasis(down)") + ENTRANCE).replace(
            "hello-world", f"{folder}/prompt"
        ),
        "websocket_client": documented("conf", ports) + documented("conf", dead_ports).replace("[rtmeta]", "[down]"),
        "logger": "[logfiles]\ncalls.log=verbose,warning,error",
        "http": f"[general]\nenabled=yes\nbindaddr={LOOPBACK}\nbindport={ari_port}",
        "ari": "[general]\nenabled=yes\n[test]\ntype=user\npassword=test",
        "stasis": "",
    }
    for name, text in files.items():
        (folder / f"{name}.conf").write_text(text + "\n")
    shutil.copy(ROOT / "rtmeta/telephony/eagi.py", folder / "rtmeta-eagi")
    quiet = np.zeros(8000 * 12)
    sounds = {name: np.concatenate([quiet[:4000], samples, samples, quiet]) for name, samples in voices.items()}
    for name, samples in {**sounds, "silent": quiet, "prompt": voices["male"][:16000]}.items():
        soundfile.write(folder / f"{name}.wav", samples, 8000, "PCM_16")
    loader = [next(library.glob("ld-linux*")), "--library-path", f"{library}:{USR}/lib"]
    return [*loader, USR / "sbin/asterisk", "-C", folder / "asterisk.conf"]


@pytest.fixture(scope="module")
def branches(server, voices):
    """The branch and the reason of every call. They are all made at once, since they run in real time."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))  # short enough for a socket's path
        refusing = cleanup.enter_context(socket.socket())
        refusing.bind((LOOPBACK, 0))
        listeners = {"9092": "audiosocket", "4573": "agi", "8080": "http"}
        ports = {usual: server.address(listener)[1] for usual, listener in listeners.items()}
        ari_port = free_port()
        asterisk = write_configuration(folder, ports, dict.fromkeys(ports, refusing.getsockname()[1]), ari_port, voices)

        def start(command, **options):
            process = cleanup.enter_context(subprocess.Popen(command, **options))
            cleanup.callback(process.kill)
            return process

        def tell(command):
            return subprocess.run([*asterisk, "-rx", command], capture_output=True, text=True).stdout

        start([*asterisk, "-fn"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, stdin=subprocess.DEVNULL)
        wait_until(lambda: "fully booted" in tell("core waitfullybooted"))
        example = [sys.executable, ROOT / "examples/ari_branch.py", f"--ari=http://test:test@{LOOPBACK}:{ari_port}"]
        example += [f"--rtmeta={server.url}", "--rtp={}:{}".format(*server.address("rtp"))]
        assert start(example, stdout=subprocess.PIPE).stdout.readline() == b"Waiting for calls\n"
        calls = [f"{way}-rtmeta-{sound}" for way in WAYS for sound in ("female", "male", "silent")]
        calls += [f"{way}-down-female" for way in WAYS]

        def reached():
            found = re.findall(r": BRANCH ([\w-]+) (\w+) ?(\w*)", (folder / "calls.log").read_text())
            return {call: (branch, reason) for call, branch, reason in found}

        for call in calls:
            tell(f"channel originate Local/{call}@test/n application Playback {folder}/{call.split('-')[-1]}")
        try:
            wait_until(lambda: len(reached()) == len(calls))
        except TimeoutError:
            pytest.fail(f"no branch for {set(calls) - set(reached())}:\n{(folder / 'calls.log').read_text()[-4000:]}")
        # After that, Asterisk closes the socket again, when its descriptor may be another call's.
        assert "Failed to connect to AudioSocket" not in (folder / "calls.log").read_text()
        return reached()


@pytest.mark.parametrize("way", WAYS)
def test_each_voice_takes_its_branch_and_silence_takes_unknown(branches, way):
    assert [branches[f"{way}-rtmeta-{sound}"][0] for sound in ("female", "male", "silent")] == [
        "female",
        "male",
        "unknown",
    ]
    assert branches[f"{way}-rtmeta-silent"][1] == ("" if way == "ari" else "no_speech")


@pytest.mark.parametrize("way", WAYS)
def test_the_call_survives_the_server_being_down(branches, way):
    assert branches[f"{way}-down-female"] == ("unknown", "")
