import asyncio
import time
from functools import partial

import pytest

from rtmeta.integrations.tap import Tap
from tests.integrations.support import EchoingPhone, pcm
from tests.released.manual import agent_examples
from tests.scenes import at_level, placed, quiet_line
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


@pytest.mark.parametrize("example", agent_examples(2), ids=["today", "0.1.0"])
def test_the_documented_agent_in_a_real_session(example):
    """The session has no room: its microphone is the clip, and its recogniser keeps what it is given."""
    from livekit.agents import stt
    from livekit.agents.voice.io import AudioInput

    names, sent, received = {}, frames_of("female", 24000), []
    exec(example, names)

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


def converse(agent, phone, speech, make_session=None):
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
            pass  # The phone has it all already.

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
        handling = {"turn_detection": "vad" if make_session else "stt", "interruption": {"mode": "vad"}}
        open_session = make_session or partial(agents.AgentSession, vad=None)
        session = open_session(stt=recogniser, aec_warmup_duration=None, turn_handling=handling)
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


@pytest.mark.parametrize("caller", [None, "male"])
def test_the_documented_detector_hears_a_barge_in_and_not_the_echo(voices, caller):
    names, detectors = {}, []
    exec(code_blocks("voice-agents.md", "python")[4], names)

    def make_session(**options):
        session, detector = names["make_session"](**options)
        detectors.append(detector)
        return session

    phone = EchoingPhone(caller and voices[caller][:24000], 1.2)
    states = converse(agents.Agent(instructions=""), phone, voices["female"][:32000], make_session)
    assert states[:2] == (["speaking", "listening"] if caller else [])
    assert asyncio.run(detectors[0].wait(0)).label == (caller or "unknown")


def test_the_detector_cuts_utterances_for_a_recogniser_that_does_not_stream(voices):
    from livekit.agents import stt

    from rtmeta.integrations.livekit import VoiceActivityDetector

    class Recogniser(stt.STT):
        async def _recognize_impl(self, buffer, **_):
            heard = [stt.SpeechData(language="en", text=bytes(buffer.data).hex())]
            return stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=heard)

    async def call():
        recogniser = Recogniser(capabilities=stt.STTCapabilities(streaming=False, interim_results=False))
        async with stt.StreamAdapter(stt=recogniser, vad=detector).stream() as stream:
            for start in range(0, len(data), 2400):
                stream.push_frame(rtc.AudioFrame(data[start : start + 2400], 24000, 1, 1200))
            stream.end_input()
            return [bytes.fromhex(event.alternatives[0].text) async for event in stream if event.alternatives]

    words, detector = at_level(voices["male"][4000:12000], -20), VoiceActivityDetector(min_silence_duration=0.5)
    data = pcm(placed(words, 1) + placed(words, 5) + quiet_line(), 24000)
    utterances = asyncio.run(call())
    assert len(utterances) == 2
    for utterance, start_s in zip(utterances, (1, 5), strict=True):
        assert data[start_s * 48000 :][:48000] in utterance
        assert len(utterance) < 2.5 * 48000
    assert detector.hint.label == "male"


def test_a_flush_starts_the_detectors_speech_afresh(voices):
    from rtmeta.integrations.livekit import VoiceActivityDetector

    async def call():
        stream = VoiceActivityDetector(min_silence_duration=1).stream()
        for number, frame in enumerate(frames_of("male", 16000)):
            stream.push_frame(frame)
            if number == 100:
                stream.flush()
        stream.end_input()
        return [event async for event in stream if event.type != "inference_done"]

    first, second = asyncio.run(call())
    assert first.type == second.type == "start_of_speech"
    assert first.timestamp < 2 < second.timestamp - second.speech_duration < 2.1
