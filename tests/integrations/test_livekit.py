import asyncio

import pytest

from rtmeta.integrations.tap import Tap
from tests.telephony.support import code_blocks, voice

agents = pytest.importorskip("livekit.agents")
rtc = pytest.importorskip("livekit.rtc")


def frames_of(label, rate_hz):
    return [rtc.AudioFrame(packet, rate_hz, 1, rate_hz // 50) for packet in voice(label, sample_rate=rate_hz)]


@pytest.mark.parametrize(("label", "timeout_s"), [("male", 20), ("unknown", 0.2)])
def test_a_track(label, timeout_s):
    from rtmeta.integrations.livekit import hear_track

    async def call():
        source = rtc.AudioSource(48000, 1, queue_size_ms=10_000)
        track = rtc.LocalAudioTrack.create_audio_track("microphone", source)
        hearing = asyncio.create_task(hear_track(Tap(), track, timeout_s=timeout_s))
        await asyncio.sleep(0)
        for frame in frames_of(label, 48000) if label != "unknown" else []:
            await source.capture_frame(frame)
        hint = await hearing
        await source.aclose()
        return hint

    assert asyncio.run(call()).label == label


def test_the_documented_agent_in_a_real_session():
    """The session has no room: its microphone is the clip, and its recogniser keeps what it is given."""
    from livekit.agents import stt
    from livekit.agents.voice.io import AudioInput

    names, sent, received = {}, frames_of("female", 24000), []
    exec(code_blocks("voice-agents.md", "python")[2], names)

    class Microphone(AudioInput):
        frames = iter(sent)

        async def __anext__(self):
            await asyncio.sleep(0.002)
            return next(self.frames, None) or await asyncio.Future()

    class Recognition(stt.RecognizeStream):
        async def _run(self):
            async for frame in self._input_ch:
                received.append(frame)

    class Recogniser(stt.STT):
        async def _recognize_impl(self, *_, **__):
            raise NotImplementedError

        def stream(self, *, conn_options, **_):
            return Recognition(stt=self, conn_options=conn_options)

    async def call():
        recogniser = Recogniser(capabilities=stt.STTCapabilities(streaming=True, interim_results=False))
        session = agents.AgentSession(stt=recogniser, vad=None, turn_handling={"turn_detection": "stt"})
        session.input.audio = Microphone(label="clip")
        agent = names["Assistant"]()
        await session.start(agent, record=False)
        async with asyncio.timeout(20):
            while len(received) < len(sent):
                await asyncio.sleep(0.05)
        await session.aclose()
        return " ".join(item.text_content for item in agent.chat_ctx.items if item.type == "message")

    assert "feminine" in asyncio.run(call())
    assert [bytes(frame.data) for frame in received[: len(sent)]] == [bytes(frame.data) for frame in sent]
