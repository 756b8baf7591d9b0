"""A real Asterisk that runs the dialplan that the docs print. `.ci/install-peers` installs it."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.telephony.phones import running_phones
from tests.telephony.support import code_blocks, free_port
from tools.telephony.harness import LOOPBACK, ROOT, wait_until

USR = Path(os.environ.get("RTMETA_ASTERISK_ROOT", "/opt/rtmeta-asterisk"), "usr")
needs_asterisk = pytest.mark.skipif(not USR.is_dir(), reason="run .ci/install-peers for Asterisk")

MODULES = """pbx_config res_audiosocket app_audiosocket chan_audiosocket res_timing_timerfd res_speech res_agi
res_clioriginate res_http_websocket res_websocket_client res_sorcery_config chan_websocket app_exec app_dial app_stack
app_playback app_read app_senddtmf app_softhangup app_verbose app_chanspy app_originate func_uuid func_strings
func_math func_channel res_curl func_curl func_cut codec_ulaw codec_resample format_wav bridge_simple
res_stasis res_stasis_answer res_stasis_playback res_stasis_recording res_stasis_snoop app_stasis res_ari
res_ari_model res_ari_events res_ari_channels res_ari_bridges res_rtp_asterisk res_rtp_multicast
res_pjproject chan_rtp"""
# A call is dialled as SITE-WAY-PROMPT-NAME. A first packet tells the phone where to send.
ENTRANCE = """
[test]
exten => _[a-z].,1,MSet(CALL=${EXTEN},PROMPT=FOLDER/${CUT(EXTEN,-,3)},BEGAN=${STRFTIME(,,%s.%3q)})
 same => n,Playback(FOLDER/${CUT(EXTEN,-,5)})
 same => n,Goto(${CUT(EXTEN,-,1)}-${CUT(EXTEN,-,2)},s,1)
"""
# For calls that must not meet their deadline merely because the machine is busy.
PATIENCE_S = 15
PATIENT = {"deadline_s=4": f"deadline_s={PATIENCE_S}"}
MANAGER_USER = "[test]\nsecret=test\nwrite=all"
REPORT = (
    " same => n,Verbose(BRANCH ${CALL}|LABEL|${RTMETA_STATUS}|${RTMETA_REASON}|${RTMETA_ERROR}|${RTMETA_KEY}|"
    "${MATH(${STRFTIME(,,%s.%3q)}-${BEGAN})}|${RTMETA_HOST})\n"
)


@dataclass
class Outcome:
    label: str
    status: str
    reason: str
    error: str
    key: str
    took_s: str
    host: str


def ports_of(server):
    """By the number that the docs use."""
    listeners = {"9092": "audiosocket", "4573": "agi", "8080": "http"}
    return {usual: server.address(listener)[1] for usual, listener in listeners.items()}


def documented(language):
    return "\n".join(block for page in ("asterisk", "rtp") for block in code_blocks(f"platforms/{page}.md", language))


def for_site(text, site, changes):
    """A copy of the docs' contexts, under the site's name and with its ports."""
    text = re.sub("|".join(map(re.escape, changes)), lambda old: str(changes[old[0]]), text)
    return re.sub(r"(\[|Gosub\(|Stasis\(|WebSocket/)rtmeta", rf"\g<1>{site}", text)


class Pbx(ExitStack):
    """`sites` names each copy of the docs' ways, and gives the changes to its text. `sounds` are 8 kHz prompts."""

    def __init__(self, sites, sounds):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))  # short enough for a socket's path
        self.ari_port, self._manager_port, self._phones = free_port(), free_port(), {}
        self._configure(sites, {"tick": np.zeros(640), **sounds})
        self.start([*self._command, "-fn"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(lambda: "fully booted" in self.tell("core waitfullybooted"), 60)
        self._manager = self.enter_context(socket.create_connection((LOOPBACK, self._manager_port)))
        self._act("Login", Username="test", Secret="test", Events="off")
        self.callback(lambda: [phone.socket.close() for phone in self._phones.values()])
        self._running = self.enter_context(running_phones())

    def _configure(self, sites, sounds):
        folder, modules = self.folder, next(USR.glob("lib/*/asterisk/modules"))
        library = modules.parents[1]
        branches, _, ways = documented("ini").partition("[rtmeta]")
        ways = "[rtmeta]" + ways.replace("hello-world", "${PROMPT}")
        branches = re.sub(r"\[voice-(\w+)]\n.*\n", lambda m: m[0] + REPORT.replace("|LABEL", f"|{m[1]}"), branches)
        dialplan = [branches, ENTRANCE.replace("FOLDER", str(folder)), *(for_site(ways, *s) for s in sites.items())]
        kinds = ("etc", "cache", "varlib", "db", "key", "spool", "run", "log", "agi")
        folders = "".join(f"ast{kind}dir={folder}\n" for kind in kinds)
        files = {
            "asterisk": f"[directories]\n{folders}astmoddir={modules}\nastdatadir={USR}/share/asterisk",
            "modules": "[modules]\nautoload=no\n" + "".join(f"load={name}.so\n" for name in MODULES.split()),
            "extensions": "\n".join(dialplan),
            "websocket_client": "\n".join(for_site(documented("conf"), *site) for site in sites.items()),
            "logger": "[logfiles]\ncalls.log=verbose,warning,error",
            "http": f"[general]\nenabled=yes\nbindaddr={LOOPBACK}\nbindport={self.ari_port}",
            "ari": "[general]\nenabled=yes\n[test]\ntype=user\npassword=test",
            "rtp": "[general]\nstrictrtp=no\nicesupport=no",
            "manager": f"[general]\nenabled=yes\nbindaddr={LOOPBACK}\nport={self._manager_port}\n{MANAGER_USER}",
            "stasis": "",
        }
        for name, text in files.items():
            (folder / f"{name}.conf").write_text(text + "\n")
        shutil.copy(ROOT / "rtmeta/telephony/eagi.py", folder / "rtmeta-eagi")
        for name, samples in sounds.items():
            soundfile.write(folder / f"{name}.wav", samples, 8000, "PCM_16")
        loader = [next(library.glob("ld-linux*")), "--library-path", f"{library}:{USR}/lib"]
        self._command = [*loader, USR / "sbin/asterisk", "-C", folder / "asterisk.conf"]

    def start(self, command, **options):
        direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        process = self.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL, env=direct, **options))
        self.callback(process.kill)
        return process

    def tell(self, command):
        return subprocess.run([*self._command, "-rx", command], capture_output=True, text=True).stdout

    def _act(self, action, **fields):
        lines = "".join(f"{name}: {value}\r\n" for name, value in {"Action": action, **fields}.items())
        self._manager.sendall(f"{lines}\r\n".encode())

    def call(self, site, way, name, phone, prompt="tick", question="tick"):
        """`question` is played before the way is entered, and `prompt` by the way."""
        call = f"{site}-{way}-{prompt}-{name}-{question}"
        # With no SDP, Asterisk takes no telephone events. This queues the frame that one would give.
        phone.press_key = lambda: self._act("PlayDTMF", Channel=call, Digit=1, Duration=100, Receive="true")
        self._phones[call] = phone
        self._reached()
        channel = f"UnicastRTP/{LOOPBACK}:{phone.port}/c(ulaw)"
        self._act("Originate", Channel=channel, ChannelId=call, Context="test", Exten=call, Priority=1, Async="true")

    @property
    def log(self):
        return (self.folder / "calls.log").read_text()

    def _reached(self):
        lines = [line.split("|") for line in re.findall(r": BRANCH (.*)\n", self.log)]
        reached = {call: Outcome(*fields) for call, *fields in lines}
        self._running[:] = [phone for call, phone in self._phones.items() if call not in reached]
        return reached

    def wait_for_room(self):
        """More calls than this would starve each other on a busy machine."""
        wait_until(lambda: len(self._phones) - len(self._reached()) <= 4, 30)

    def outcomes(self):
        """By site, way and name, once every call has reached a branch."""
        try:
            wait_until(lambda: len(self._reached()) == len(self._phones), 30)
        except TimeoutError:
            pytest.fail(f"no branch for {set(self._phones) - set(self._reached())}:\n{self.log[-4000:]}")
        # After that, Asterisk closes the socket again, when its descriptor may be another call's.
        assert "Failed to connect to AudioSocket" not in self.log
        return {(*call.split("-")[:2], call.split("-")[3]): outcome for call, outcome in self._reached().items()}
