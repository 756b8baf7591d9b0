"""The outbound dialler's recipe, on a real Asterisk that calls RTP phones."""

import signal
import socket

import numpy as np
import pytest

from tests.telephony.pbx import Pbx, needs_asterisk, ports_of
from tests.telephony.phones import Phone
from tools.events.sounds import indication, silence, sine
from tools.telephony.harness import ALL_PORTS, LOOPBACK, Server, wait_until

pytestmark = needs_asterisk

# In place of hanging up, the call reports its tone and its beep.
REPORTED = {"Hangup()": "Set(RTMETA_KEY=${RTMETA_TONE}/${RTMETA_BEEP_S})\n same => n,Goto(voice-unknown,s,1)"}


class Recorder(Phone):
    """Notes when it is first played something, on the clock of its own speech."""

    played_at_s = None

    def _speak(self):
        if self.played_at_s is None and np.abs(self._echo).max(initial=0) > 1e-3:
            self.played_at_s = self._ticks / 50 - self.speaks_at_s
        super()._speak()


@pytest.fixture(scope="module")
def calls(server, voices, hello, greeting):
    """By name: the outcome, and the phone."""
    voicemail = np.concatenate([greeting, silence(0.6), sine(1000, 0.4)])
    phones = {
        "person": Recorder(hello),
        "thrifty": Recorder(hello, sends_silence=False),
        "voicemail": Recorder(voicemail),
        "disconnected": Recorder(np.concatenate([indication("!950/330,!1400/330,!1800/330", 1), greeting])),
        "down": Recorder(hello),
    }
    with socket.socket() as refusing, Server(*ALL_PORTS) as hanging:
        refusing.bind((LOOPBACK, 0))
        down = dict.fromkeys(ports_of(server), refusing.getsockname()[1])
        sites = {"rtmeta": ports_of(server) | REPORTED, "down": down, "hung": ports_of(hanging)}
        with Pbx(sites, {"message": voices["male"][4000:12000]}) as pbx:
            pbx.call("hung", "outbound", "hung", silent := Recorder(), "message")
            wait_until(lambda: "rtmeta_calls_active 1.0" in hanging.request("/metrics")[1])
            hanging.process.send_signal(signal.SIGSTOP)
            for name, phone in phones.items():
                pbx.call("down" if name == "down" else "rtmeta", "outbound", name, phone, "message")
            phones["hung"] = silent
            return {name: (outcome, phones[name]) for (*_, name), outcome in pbx.outcomes().items()}


@pytest.mark.parametrize("name", ["person", "thrifty"])
def test_a_person_is_put_through_with_a_label(calls, name):
    outcome, phone = calls[name]
    assert (outcome.label, outcome.key, phone.played_at_s) == ("male", "", None)


def test_the_message_is_left_after_the_beep_and_not_for_want_of_one(calls):
    outcome, phone = calls["voicemail"]
    assert float(outcome.key.removeprefix("/")) > 0
    assert phone.played_at_s >= len(phone.speech) / 8000


def test_no_message_is_left_for_a_number_that_is_not_in_service(calls):
    outcome, phone = calls["disconnected"]
    assert (outcome.key, phone.played_at_s) == ("sit/", None)


@pytest.mark.parametrize("name", ["down", "hung"])
def test_whoever_answers_is_put_through_long_before_the_deadline_if_the_server_fails(calls, name):
    outcome, _ = calls[name]
    assert (outcome.label, outcome.status) == ("unknown", "unreachable")
    assert float(outcome.took_s) < 15
