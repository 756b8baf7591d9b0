"""A busy server reads a call only when its next check is due. That must delay nothing."""

import time
from contextlib import ExitStack

import pytest

from tests.telephony.support import dial, library_decision, new_id, voice
from tools.telephony import harness
from tools.telephony.harness import END_FRAME, wait_until


@pytest.fixture(scope="module")
def busy_server(server):
    from rtmeta.telephony.server.low_water import MIN_CALLS

    with ExitStack() as lines:
        for call_id in (new_id() for _ in range(MIN_CALLS)):
            server.request(f"/calls/{call_id}?deadline_s=60", method="PUT")
            lines.enter_context(dial(server, "audiosocket", *harness.audiosocket_call(call_id, [])))
        wait_until(lambda: server.result(call_id, 0)["status"] == "pending")
        yield server


def trickle(connection, frames):
    for frame in frames:
        time.sleep(0.003)
        connection.sendall(frame)


@pytest.mark.parametrize("protocol", ["audiosocket", "twilio"])
def test_the_settling_packet_is_the_last_that_a_decision_needs(busy_server, protocol):
    call_id, encoding = new_id(), "mulaw" if protocol == "twilio" else "s16le"
    expected = library_decision(voice("male", encoding), encoding)
    audio = voice("male", encoding)[: round(50 * expected["time_s"])]
    if protocol == "twilio":
        line = dial(busy_server, "http", harness.upgrade_request("/twilio"))
        line.recv(999)
        frames = map(harness.websocket_frame, harness.twilio_call(call_id, audio))
    else:
        line, frames = dial(busy_server, "audiosocket"), harness.audiosocket_call(call_id, audio)
    with line:
        trickle(line, frames)
        assert busy_server.result(call_id, 3).items() >= expected.items()


def test_a_short_goodbye_is_noticed(busy_server):
    call_id = new_id()
    with dial(busy_server, "audiosocket") as line:
        trickle(line, [*harness.audiosocket_call(call_id, [bytes(320)] * 3), END_FRAME])
        assert busy_server.result(call_id, 3)["time_s"] == 0.06
