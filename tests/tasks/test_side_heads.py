"""Several heads on one live call cost one pass of the network."""

import numpy as np
import pytest

import rtmeta
from rtmeta.telephony.options import CallOptions
from rtmeta.telephony.protocols.events import AudioFormat


@pytest.mark.parametrize("listen", [rtmeta.Engine.stream, rtmeta.Engine.monitor])
def test_a_side_head_answers_from_the_others_rows(voices, listen):
    age, listener = rtmeta.Engine("age"), listen(rtmeta.Engine(), min_confidence=1)
    side = age.side_head(listener.caller)
    listener.push(voices["male"])
    assert side.decision.label == age.stream().push(voices["male"]).label == "adult"


def test_a_reset_starts_a_side_head_afresh(voices):
    stream = rtmeta.Engine().stream(min_confidence=1)
    side = rtmeta.Engine().side_head(stream.caller)
    for label, voice in voices.items():
        stream.push(voice)
        assert side.finish(stream.caller).label == label
        stream.reset()


def test_the_server_runs_a_shared_network_once_and_keeps_the_models_in_order(voices, monkeypatch):
    pytest.importorskip("aiohttp")
    from rtmeta.telephony.server.call_audio import CallAudio

    engines = [rtmeta.Engine(name) for name in ("gender", "age", "lin2003")]
    monkeypatch.setattr(engines[1].model, "run", None)
    audio = CallAudio(engines, AudioFormat("f32le", 8000), CallOptions(min_confidence=1), lambda: None, None, None)
    audio.push(voices["male"].astype(np.float32).tobytes())
    assert [decision.label for decision in audio.finish()[0][1:]] == ["adult", "male"]
