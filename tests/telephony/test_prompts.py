"""Each way of telling the server about a prompt keeps its echo from being taken for the caller."""

import io
import json

import numpy as np
import pytest
import soundfile

from tests.telephony.support import audiosocket, dialplan, new_id, websocket
from tools.telephony import harness

STOP = json.dumps({"type": "stop"})
PACKET, DELAY = 160, 1600


@pytest.fixture(scope="module")
def scene(voices):
    """The caller's side and ours: a woman's prompt, its echo 12 dB down, and then a man's answer."""
    prompt, answer = voices["female"], voices["male"]
    heard = np.concatenate([np.zeros(DELAY), prompt / 4, np.zeros(8000), answer])
    heard = heard[: len(heard) // PACKET * PACKET]
    return heard, np.pad(prompt, (0, len(heard) - len(prompt)))


def packets(*channels, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), np.stack(channels, axis=1), 8000, subtype, "LITTLE", "RAW")
    data = file.getvalue()
    size = len(data) // len(channels[0]) * PACKET
    return [data[at : at + size] for at in range(0, len(data), size)]


def streamed(server, query, messages):
    return json.loads(websocket(server, f"/stream?sample_rate=8000&{query}", [*messages, STOP])[-1])


def test_untold_the_echo_passes_for_the_caller(server, scene):
    assert streamed(server, "", packets(scene[0]))["label"] == "female"


@pytest.mark.parametrize("platform", harness.MULAW_PLATFORMS)
def test_the_outbound_track_is_the_prompt(server, scene, platform):
    heard, played = (packets(side, subtype="ULAW") for side in scene)
    messages = harness.WEBSOCKET_CALLS[platform](call_id := new_id(), heard)
    opening, inbound = messages[: -len(heard)], messages[-len(heard) :]
    outbound = [harness.media(packet, n, "outbound") for n, packet in enumerate(played, 1)]
    websocket(server, f"/{platform}", [*opening, *(m for pair in zip(inbound, outbound, strict=True) for m in pair)])
    result = server.result(call_id)
    assert result["label"] == "male"
    assert result["other_models"]["lin2003"]["time_s"] == result["time_s"]


@pytest.mark.parametrize("platform", ["freeswitch", "jambonz", "stream", "audiosocket"])
def test_the_second_channel_is_the_prompt(server, scene, platform):
    call_id, stereo = new_id(), packets(*scene)
    if platform == "audiosocket":
        dialplan(server, "start", call_id=call_id, stereo=1)
        audiosocket(server, call_id, stereo)
    elif platform == "stream":
        streamed(server, f"channels=2&call_id={call_id}", stereo)
    else:
        messages = harness.WEBSOCKET_CALLS[platform](call_id, stereo, mix="stereo", mixType="stereo")
        websocket(server, f"/{platform}", messages)
    assert server.result(call_id)["label"] == "male"


def test_a_second_channel_that_copies_the_first_is_no_prompt(server, voices):
    assert streamed(server, "channels=2", packets(voices["male"], voices["male"]))["label"] == "male"


def test_a_prompt_may_be_marked_instead(server, scene, voices):
    heard, end = packets(scene[0]), len(voices["female"]) // PACKET
    ended = json.dumps({"type": "prompt", "playing": False})
    assert streamed(server, "prompt_playing=1", [*heard[:end], ended, *heard[end:]])["label"] == "male"


def test_listening_after_a_prompt_leaves_out_the_last_of_its_echo(server, voices):
    loudest = np.convolve(voices["female"] ** 2, np.ones(4000), "valid").argmax()
    heard = packets(np.concatenate([voices["female"][loudest : loudest + 4000], np.zeros(8000), voices["male"]]))
    assert streamed(server, "after_prompt=1", heard)["label"] == "male"


def test_a_long_prompt_does_not_use_up_the_wait_for_speech(server, scene):
    assert streamed(server, "channels=2&no_speech_timeout_s=2", packets(*scene))["label"] == "male"
    assert streamed(server, "channels=2&no_speech_timeout_s=2", packets(0 * scene[0], scene[1]))["time_s"] <= 2.1


def test_the_level_floor_is_a_call_option(server, voices):
    faint = packets(voices["male"] / voices["male"].std() * 10 ** (-56 / 20))
    assert streamed(server, "", faint).items() >= {"label": "unknown", "reason": "faint"}.items()
    assert streamed(server, "min_level_db=-200", faint)["label"] == "male"
