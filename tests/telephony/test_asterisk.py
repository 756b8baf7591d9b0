"""The call flow on a real Asterisk, with phones that echo. Calls run in real time, so many are made at once."""

import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.telephony.pbx import PATIENCE_S, PATIENT, Pbx, needs_asterisk, ports_of
from tests.telephony.phones import Phone
from tools.telephony.harness import ALL_PORTS, LOOPBACK, ROOT, Server, wait_until

pytestmark = needs_asterisk

DIALPLANS = ["audiosocket", "tap", "eagi", "websocket"]
WAYS = [*DIALPLANS, "ari"]
LONG_PROMPT_S = 11
SLACK_S = 3  # for setting a call up on a busy machine


@pytest.fixture(scope="module")
def outcomes(server, voices):
    man, woman = (np.tile(voices[label], 2) for label in ("male", "female"))
    prompts = {"short": woman[:16000], "long": np.resize(woman, 8000 * LONG_PROMPT_S)}
    with socket.socket() as refusing, Server(*ALL_PORTS) as hanging:
        refusing.bind((LOOPBACK, 0))
        down = dict.fromkeys(ports_of(server), refusing.getsockname()[1])
        sites = {"rtmeta": ports_of(server), "patient": ports_of(server) | PATIENT, "hung": ports_of(hanging)}
        with Pbx({**sites, "down": down}, prompts) as pbx:
            example = [sys.executable, ROOT / "examples/ari_branch.py"]
            example += [f"--ari=http://test:test@{LOOPBACK}:{pbx.ari_port}", f"--rtmeta={server.url}"]
            example += ["--rtp={}:{}".format(*server.address("rtp"))]
            assert pbx.start(example, stdout=subprocess.PIPE).stdout.readline() == b"Waiting for calls\n"

            for way in DIALPLANS:
                pbx.call("hung", way, "midway", Phone())
            wait_until(lambda: f"rtmeta_calls_active {len(DIALPLANS)}.0" in hanging.request("/metrics")[1])
            hanging.process.send_signal(signal.SIGSTOP)
            for way in DIALPLANS:
                pbx.call("hung", way, "female", Phone(woman))
            for way in WAYS:
                pbx.call("down", way, "female", Phone(woman))
            pbx.wait_for_room()
            pbx.call("rtmeta", "tap", "afterlong", Phone(man, LONG_PROMPT_S + 1), "long")
            pbx.call("rtmeta", "tap", "keyoverprompt", Phone(key_at_s=1.5), "long")
            pbx.call("down", "tap", "keyoverprompt", Phone(key_at_s=1.5), "long")
            pbx.wait_for_room()
            pbx.call("rtmeta", "tap", "echo", Phone(echo_db=-15), "short")
            pbx.call("patient", "tap", "afterecho", Phone(man, 3, echo_db=-15), "short")
            pbx.call("patient", "tap", "bargein", Phone(man, 1.5, echo_db=-15), "short")
            for way in ("audiosocket", "websocket"):
                pbx.call("rtmeta", way, "echo", Phone(echo_db=-10, echo_delay_s=0.45), question="short")
            for way in WAYS:
                pbx.wait_for_room()
                site = "rtmeta" if way == "ari" else "patient"
                pbx.call("rtmeta", way, "silent", Phone())
                pbx.call(site, way, "female", Phone(woman))
                pbx.call(site, way, "male", Phone(man))
                pbx.call(site, way, "key", Phone(key_at_s=4 if way == "eagi" else 1.5))  # Python must start first.
                pbx.call(site, way, "late", Phone(man, 2.6, sends_silence=False))
            return {(site.replace("patient", "rtmeta"), *rest): got for (site, *rest), got in pbx.outcomes().items()}


@pytest.mark.parametrize("way", WAYS)
def test_each_voice_takes_its_branch_and_silence_takes_unknown(outcomes, way):
    labels = [outcomes["rtmeta", way, name].label for name in ("female", "male", "silent")]
    assert labels == ["female", "male", "unknown"]


@pytest.mark.parametrize("way", DIALPLANS)
def test_a_silent_caller_has_a_reason_and_no_error(outcomes, way):
    silent = outcomes["rtmeta", way, "silent"]
    assert (silent.status, silent.reason, silent.error, silent.key) == ("final", "no_speech", "", "")


@pytest.mark.parametrize("way", WAYS)
def test_a_key_ends_the_wait_and_reaches_the_dialplan(outcomes, way):
    pressed = outcomes["rtmeta", way, "key"]
    assert (pressed.label, pressed.key) == ("unknown", "1")
    assert float(pressed.took_s) < PATIENCE_S


@pytest.mark.parametrize("site", ["rtmeta", "down"])
def test_a_key_ends_the_taps_prompt(outcomes, site):
    pressed = outcomes[site, "tap", "keyoverprompt"]
    assert pressed.key == "1"
    assert float(pressed.took_s) < LONG_PROMPT_S


@pytest.mark.parametrize("way", WAYS)
def test_a_phone_that_sends_nothing_in_silence_is_waited_for(outcomes, way):
    assert outcomes["rtmeta", way, "late"].label == "male"


@pytest.mark.parametrize("way", ["tap", "audiosocket", "websocket"])
def test_a_womans_prompt_that_echoes_loudly_gets_no_label(outcomes, way):
    assert (outcomes["rtmeta", way, "echo"].label, outcomes["rtmeta", way, "echo"].error) == ("unknown", "")


@pytest.mark.parametrize("name", ["afterecho", "bargein"])
def test_a_man_is_heard_after_that_prompt_or_over_it(outcomes, name):
    assert outcomes["rtmeta", "tap", name].label == "male"


def test_the_deadline_starts_when_the_prompt_ends(outcomes):
    assert outcomes["rtmeta", "tap", "afterlong"].label == "male"


@pytest.mark.parametrize("way", WAYS)
def test_the_call_survives_the_server_being_down(outcomes, way):
    down = outcomes["down", way, "female"]
    assert (down.label, down.reason, down.status) == ("unknown", "", "" if way == "ari" else "unreachable")


@pytest.mark.parametrize("name", ["female", "midway"])
@pytest.mark.parametrize("way", DIALPLANS)
def test_the_call_goes_on_while_the_server_hangs(outcomes, way, name):
    hung = outcomes["hung", way, name]
    assert (hung.label, hung.reason, hung.status) == ("unknown", "", "unreachable")
    assert float(hung.took_s) < 4 + SLACK_S
