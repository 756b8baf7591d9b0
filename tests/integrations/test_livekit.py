import asyncio
import time

import pytest

from rtmeta.integrations.tap import Tap
from tests.integrations.support import EchoingPhone, pcm
from tests.scenes import at_level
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


def converse(agent, phone, speech, **session_options):
    """Run a real session, whose agent says `speech` to `phone`. Returns the user's states."""
    from livekit.agents import stt
    from livekit.agents.voice.io import AudioInput, AudioOutput, AudioOutputCapabilities

    class Speaker(AudioOutput):
        is_flushed = has_started = False

        async def capture_frame(self, frame):
            await super().capture_frame(frame)
            phone.play(bytes(frame.data))
            if not self.has_started:
                self.has_started = True
                self.on_playback_started(created_at=time.time())

        def flush(self):
            super().flush()
            self.is_flushed = True
            has_audio.set()

        def clear_buffer(self):
            pass

    class Microphone(AudioInput):
        async def __anext__(self):
            await has_audio.wait()
            for _ in range(20):  # The session catches up.
                await asyncio.sleep(0)
            if speaker.is_flushed and not phone.is_playing:
                speaker.is_flushed = False
                speaker.on_playback_finished(playback_position=len(speech) / 8000, interrupted=False)
            if phone.has_ended:
                has_ended.set()
                await asyncio.Future()
            return rtc.AudioFrame(phone.next_packet(), 16000, 1, 320)

    class Recognition(stt.RecognizeStream):
        async def _run(self):
            async for _ in self._input_ch:
                pass

    class Recogniser(stt.STT):
        async def _recognize_impl(self, *_, **__):
            raise NotImplementedError

        def stream(self, *, conn_options, **_):
            return Recognition(stt=self, conn_options=conn_options)

    async def said():
        yield rtc.AudioFrame(data := pcm(at_level(speech, -20), 16000), 16000, 1, len(data) // 2)

    async def call():
        recogniser = Recogniser(capabilities=stt.STTCapabilities(streaming=True, interim_results=False))
        options = {"vad": None, "turn_handling": {"turn_detection": "stt"}, **session_options}
        session = agents.AgentSession(stt=recogniser, aec_warmup_duration=None, **options)
        session.input.audio, session.output.audio = Microphone(label="phone"), speaker
        session.on("user_state_changed", lambda event: states.append(event.new_state))
        await session.start(agent, record=False)
        session.say("Hello.", audio=said())
        await asyncio.wait_for(has_ended.wait(), 60)
        await session.aclose()

    has_audio, has_ended, states = asyncio.Event(), asyncio.Event(), []
    speaker = Speaker(label="phone", capabilities=AudioOutputCapabilities(pause=False), sample_rate=16000)
    asyncio.run(call())
    return states


@pytest.mark.parametrize(
    ("caller", "onset_s", "label"), [(None, 0, "unknown"), ("male", 1.2, "male"), ("male", 4.5, "male")]
)
def test_the_agent_is_not_taken_for_the_user(voices, caller, onset_s, label):
    names = {}
    exec(code_blocks("voice-agents.md", "python")[2], names)
    converse(agent := names["Assistant"](), EchoingPhone(voices.get(caller), onset_s), voices["female"][:32000])
    hint = agent.tap.finish()
    assert hint.label == label
    assert not caller or onset_s < hint.time_s < onset_s + 2
