import asyncio

import pytest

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
def test_the_documented_handler(label, told):
    from pipecat.tests.utils import SleepFrame

    from rtmeta.integrations.pipecat import VoiceHintProcessor

    names, messages, hints = {}, [], []
    exec(code_blocks("voice-agents.md", "python")[1], names)
    processor = names["make_processor"](type("Context", (), {"add_message": staticmethod(messages.append)}))
    assert isinstance(processor, VoiceHintProcessor)
    processor.add_event_handler("on_hint", lambda _, hint: hints.append(hint.label))
    run(
        processor,
        [*(frames.InputAudioRawFrame(packet, 8000, 1) for packet in (voice(label) if label else [])), SleepFrame()],
    )
    assert hints == [label or "unknown"]
    assert [message["content"].split()[-2] for message in messages] == told
