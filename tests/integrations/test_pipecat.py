import asyncio

import pytest

from tests.integrations.support import EchoingPhone, pcm
from tests.released.manual import agent_examples
from tests.scenes import at_level
from tests.telephony.support import code_blocks, library_decision, voice

frames = pytest.importorskip("pipecat.frames.frames")


def run(processor, sent):
    from pipecat.tests.utils import run_test

    return asyncio.run(run_test(processor, frames_to_send=sent, expected_down_frames=None))


def test_every_frame_passes_and_one_hint_follows_the_frame_that_settled_it():
    from pipecat.tests.utils import SleepFrame, run_test

    from rtmeta.integrations.pipecat import VoiceHintFrame, VoiceHintProcessor

    audio = voice("female", sample_rate=16000)
    expected = library_decision(audio, sample_rate=16000)
    sent = [frames.InputAudioRawFrame(packet, 16000, 1) for packet in audio]
    kinds = [frames.InputAudioRawFrame] * len(sent)
    kinds.insert(settling := round(50 * expected["time_s"]), VoiceHintFrame)
    down, _ = asyncio.run(
        run_test(VoiceHintProcessor(), frames_to_send=[*sent, SleepFrame()], expected_down_frames=kinds)
    )
    assert vars(down[settling].hint) == {**expected, "label": "female"}
    assert [frame for frame in down if not isinstance(frame, VoiceHintFrame)] == sent


@pytest.mark.parametrize(("user_id", "label"), [(None, "female"), ("second", "male")])
def test_the_participants_of_a_room_are_never_blended(user_id, label):
    from pipecat.tests.utils import SleepFrame

    from rtmeta.integrations.pipecat import VoiceHintProcessor

    sent = [
        frames.UserAudioRawFrame(packet, 8000, 1, user_id=user)
        for pair in zip(voice("female"), voice("male"), strict=False)
        for user, packet in zip(("first", "second"), pair, strict=True)
    ]
    run(processor := VoiceHintProcessor(user_id=user_id), [*sent, SleepFrame()])
    assert vars(processor.tap.hint) == {**library_decision(voice(label)), "label": label}


@pytest.mark.parametrize(("label", "told"), [("male", ["masculine"]), (None, [])])
@pytest.mark.parametrize("example", agent_examples(1), ids=["today", "0.1.0"])
def test_the_documented_handler(example, label, told):
    from pipecat.tests.utils import SleepFrame

    from rtmeta.integrations.pipecat import VoiceHintProcessor

    names, messages, hints = {}, [], []
    exec(example, names)
    processor = names["make_processor"](type("Context", (), {"add_message": staticmethod(messages.append)}))
    assert isinstance(processor, VoiceHintProcessor)
    processor.add_event_handler("on_hint", lambda _, hint: hints.append(hint.label))
    run(
        processor,
        [*(frames.InputAudioRawFrame(packet, 8000, 1) for packet in (voice(label) if label else [])), SleepFrame()],
    )
    assert hints == [label or "unknown"]
    assert [message["content"].split()[-2] for message in messages] == told


def call(phone, speech, *processors):
    """A pipeline that ends in a real output transport, which says `speech`. Returns the frames that reach its end."""
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.processors.frame_processor import FrameProcessor
    from pipecat.tests.utils import run_test
    from pipecat.transports.base_output import BaseOutputTransport
    from pipecat.transports.base_transport import TransportParams

    arrived = asyncio.Event()

    async def send_packet():
        arrived.clear()
        await microphone.push_frame(frames.InputAudioRawFrame(phone.next_packet(), 16000, 1))
        await arrived.wait()

    class Speaker(BaseOutputTransport):
        async def start(self, frame):
            await super().start(frame)
            await self.set_transport_ready(frame)

        async def process_frame(self, frame, direction):
            await super().process_frame(frame, direction)
            if isinstance(frame, frames.InputAudioRawFrame):
                arrived.set()

        async def write_audio_frame(self, frame):
            phone.play(frame.audio)
            while phone.is_playing:  # As a WebSocket transport does, it returns once the audio has played.
                await send_packet()
            return True

    class Microphone(FrameProcessor):
        has_spoken = asyncio.Event()

        async def process_frame(self, frame, direction):
            await super().process_frame(frame, direction)
            if isinstance(frame, frames.BotStoppedSpeakingFrame):
                self.has_spoken.set()
            if isinstance(frame, frames.EndFrame):
                await self.has_spoken.wait()
                while not phone.has_ended:
                    await send_packet()
            await self.push_frame(frame, direction)

    microphone = Microphone()
    speaker = Speaker(
        TransportParams(audio_out_enabled=True, audio_out_sample_rate=16000, audio_out_end_silence_secs=0)
    )
    said = [frames.TTSAudioRawFrame(pcm(at_level(speech, -20), 16000), 16000, 1), frames.TTSStoppedFrame()]
    pipeline = Pipeline([microphone, *processors, speaker])
    return asyncio.run(asyncio.wait_for(run_test(pipeline, frames_to_send=said), 60))[0]


@pytest.mark.parametrize(
    ("caller", "onset_s", "label"), [(None, 0, "unknown"), ("male", 1.2, "male"), ("male", 4.5, "male")]
)
def test_the_bot_is_not_taken_for_the_user(voices, caller, onset_s, label):
    from rtmeta.integrations.pipecat import VoiceHintProcessor

    call(EchoingPhone(voices.get(caller), onset_s), voices["female"][:32000], processor := VoiceHintProcessor())
    assert processor.tap.hint.label == label
    assert not caller or onset_s < processor.tap.hint.time_s < onset_s + 2


@pytest.mark.parametrize(("caller", "onset_s"), [(None, 0), ("male", 1.2), ("male", 4.5)])
def test_the_detector_hears_the_user_and_not_the_echo(voices, caller, onset_s):
    from pipecat.processors.audio.vad_processor import VADProcessor

    from rtmeta.integrations.pipecat import VoiceActivityAnalyzer, VoiceHintFrame, VoiceHintProcessor

    analyzer, phone = VoiceActivityAnalyzer(), EchoingPhone(caller and voices[caller][:24000], onset_s)
    processors = VoiceHintProcessor(analyzer), VADProcessor(vad_analyzer=analyzer, audio_idle_timeout=0)
    packets, changes, hints = 0, [], []
    for frame in call(phone, voices["female"][:32000], *processors):
        packets += isinstance(frame, frames.InputAudioRawFrame)
        if isinstance(frame, (frames.VADUserStartedSpeakingFrame, frames.VADUserStoppedSpeakingFrame)):
            changes.append(packets / 50)
        hints += [frame.hint.label] if isinstance(frame, VoiceHintFrame) else []
    assert hints == [caller or "unknown"]
    assert bool(changes) == bool(caller)
    assert len(changes) % 2 == 0
    assert all(onset_s < time_s < onset_s + 3.5 for time_s in changes)


def test_the_documented_aggregator_starts_the_users_turn():
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.processors.aggregators.llm_context import LLMContext
    from pipecat.tests.utils import SleepFrame

    names = {}
    exec(code_blocks("voice-agents.md", "python")[3], names)
    processor, aggregators = names["make_listeners"](LLMContext())
    sent = [frames.InputAudioRawFrame(packet, 16000, 1) for packet in voice("female", sample_rate=16000)[:100]]
    down, _ = run(Pipeline([processor, aggregators.user()]), [*sent, SleepFrame(1)])
    assert any(isinstance(frame, frames.UserStartedSpeakingFrame) for frame in down)
    assert processor.tap.hint.label == "female"


def test_the_detector_takes_new_parameters():
    from pipecat.audio.vad.vad_analyzer import VADParams, VADState

    from rtmeta.integrations.pipecat import VoiceActivityAnalyzer

    async def state_after_a_pause():
        await analyzer.analyze_audio(b"".join(voice("male")[:100]))
        return await analyzer.analyze_audio(bytes(16000))

    analyzer = VoiceActivityAnalyzer()
    analyzer.set_sample_rate(8000)
    assert asyncio.run(state_after_a_pause()) is VADState.QUIET
    analyzer.set_params(VADParams(stop_secs=2))
    assert asyncio.run(state_after_a_pause()) is VADState.SPEAKING
    assert analyzer.tap.hint.label == "male"
