"""Whatever a parser is given, it answers or raises `rtmeta.Error`. The atheris fuzzers in tools/ search further."""

import io
import json
import math
import re
import warnings
from contextlib import suppress

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmeta
from rtmeta.audio.files import open_audio
from rtmeta.bundled import model_path
from rtmeta.core.model import Model
from rtmeta.core.pcm import BYTES_PER_SAMPLE
from rtmeta.core.spec import Head
from rtmeta.data.manifest import read_manifest
from rtmeta.overwriting import Kind, kind_of
from rtmeta.telephony.encoding_check import EncodingCheck
from rtmeta.telephony.options import CallOptions
from rtmeta.telephony.protocols.dialplan import assignments, channel_variables
from rtmeta.telephony.protocols.events import AudioFormat
from rtmeta.telephony.results import make_result
from rtmeta.telephony.transcode import CODEC_RATES_HZ, open_transcoder
from rtmeta.triage.lists import is_list, read_list
from tests.audio.support import Piped, encoded, muxed, through_ffmpeg

ODD_VALUES = st.sampled_from(
    [
        None,
        True,
        -1,
        0,
        1,
        3,
        1e-9,
        1.5,
        99_999,
        10**30,
        math.nan,
        math.inf,
        "",
        "x",
        "²",
        "ß",
        [],
        [[]],
        [1],
        {},
        {"a": 1},
    ]
)
ANY_PIECES = st.binary(min_size=1, max_size=8)
MOST_SAMPLES = 1 << 21  # A few bytes can stand for hours of silence.


@st.composite
def damaged(draw, data, pieces=ANY_PIECES):
    """With up to four runs of bytes overwritten, put in, or cut out. Headers get more than their share."""
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 4))):
        at, piece = draw(st.integers(0, 127) | st.integers(0, len(data))), draw(pieces)
        data[at : at + draw(st.sampled_from([len(piece), len(piece), 0, 500]))] = piece
    return bytes(data)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing")


@pytest.fixture(scope="module")
def files(voices):
    word, other = (voice[4000:8000] for voice in voices.values())
    with_gap = [(0, word), (3, other)]
    return {
        "joined.wav": encoded(word) + encoded(np.column_stack([word, other]), 16000, subtype="ULAW"),
        "joined.flac": encoded(word, format="FLAC") + encoded(other, 16000, "FLAC"),
        "chained.ogg": encoded(word, format="OGG") + encoded(other, 16000, "OGG", "OPUS"),
        "joined.m4a": through_ffmpeg(word, 8000, "mp4", "aac") * 2,
        "gap.opus": muxed("ogg", "libopus", with_gap),
        "tracks.webm": muxed("webm", "libopus", with_gap, [(1, other)]),
        "tracks.ts": muxed("mpegts", "mp2", with_gap, [(1, other)]),
        "bare.g723": through_ffmpeg(word, 8000, "g723_1", "g723_1", quality={"b": "6300"}),
        "bare.g729": bytes.fromhex("78 52 80 a0 00 fa c2 00 07 d6") * 50,
    }


@settings(max_examples=300)
@given(st.data(), st.sampled_from([io.BytesIO, Piped]))
def test_a_damaged_container(files, data, open_as):
    name = data.draw(st.sampled_from(sorted(files)))
    file, samples = open_as(data.draw(damaged(files[name]))), 0
    file.name = name
    with suppress(rtmeta.AudioError), open_audio(file, on_omission=lambda _: None) as recording:
        for block in recording.blocks:
            assert (block.dtype, block.shape[1]) == (np.float32, recording.channels)
            if (samples := samples + block.size) > MOST_SAMPLES:
                break


def with_one_value_replaced(value, data):
    if not (isinstance(value, (dict, list)) and value) or not data.draw(st.integers(0, 9)):
        return data.draw(ODD_VALUES)
    value = value.copy()
    key = data.draw(st.sampled_from(sorted(value) if isinstance(value, dict) else range(len(value))))
    value[key] = with_one_value_replaced(value[key], data)
    return value


@pytest.mark.parametrize("name", ["gender", "lin2003"])
@settings(max_examples=60)
@given(data=st.data())
def test_a_model_s_metadata(voices, name, data):
    graph = onnx.load(model_path(name))
    fields = json.loads(next(entry.value for entry in graph.metadata_props if entry.key == "rtmeta"))
    part = data.draw(st.sampled_from([None, "sampling", "heads", "heads"]))
    fields = (
        fields | {part: with_one_value_replaced(fields[part], data)} if part else with_one_value_replaced(fields, data)
    )
    onnx.helper.set_model_props(graph, {"rtmeta": json.dumps(fields)})
    with suppress(rtmeta.ModelError, rtmeta.OptionError):
        engine, voice = rtmeta.Engine(Model(graph.SerializeToString())), voices["male"][:12000]
        stream, monitor = engine.stream(), engine.monitor()
        for decision in engine.analyze(voice, sample_rate=8000), stream.push(voice) or stream.finish():
            assert 0 < decision.confidence <= 1
        monitor.push(voice)
        frames = engine.frames(voice, sample_rate=8000)
        assert len(frames.pitch_hz) == len(frames.speech) == len(frames.music) == len(frames)
        for diarize in False, True:
            assert engine.segment(voice, sample_rate=8000, diarize=diarize)[-1].end_s == 1.5


TEXT_PIECES = st.sampled_from(
    [b"\0", b"\n", b"\r", b"\t", b",", b'"', b"\xff", b"://", b"#", b"a" * 5000, b"\xef\xbb\xbf"]
)


@given(damaged(b'path,speaker\r\na.wav,x\r\n"b, c.wav",y\r\n', TEXT_PIECES), st.sampled_from(["txt", "csv"]))
def test_a_list_of_recordings(folder, data, suffix):
    (path := folder / f"list.{suffix}").write_bytes(data)
    with suppress(rtmeta.Error):
        assert all(each and "\0" not in each for each in (is_list(str(path)) and read_list(str(path))) or ())


@given(
    damaged(b"client_id\taudio_file\ttranscription\tgender\n" + b'c1\ta.mp3\t"so\tmale_masculine\n' * 3, TEXT_PIECES)
)
def test_a_spontaneous_speech_release(folder, data):
    (release := folder / "release" / "audios").mkdir(parents=True, exist_ok=True)
    (release / "a.mp3").touch()
    (release.parent / "ss-corpus-en.tsv").write_bytes(data)
    with suppress(rtmeta.Error):
        assert read_manifest(release.parent).labelled("gender").entries


@given(st.sampled_from([b"", b"{", b"\x08\x08", b"PK\x03\x04", b"<?xml "]), st.binary(max_size=200))
def test_a_file_with_a_zero_byte_never_passes_for_a_table(folder, start, rest):
    (folder / "output").write_bytes(start + rest + b"\0")
    assert kind_of(folder / "output") is not Kind.TEXT


@given(st.sampled_from(sorted(BYTES_PER_SAMPLE)), st.binary(min_size=1), st.integers(1, 9000), st.integers(0, 99))
def test_the_check_of_a_stream_s_encoding(encoding, pattern, size, seed):
    check = EncodingCheck(encoding)
    with suppress(rtmeta.AudioError), warnings.catch_warnings(action="error"):
        check.add(np.resize(np.frombuffer(pattern, np.uint8), size).tobytes())
        check.add(np.random.default_rng(seed).bytes(size))
        check.finish(has_label=False)


@given(st.sampled_from(sorted(CODEC_RATES_HZ)), st.lists(st.binary(max_size=80), max_size=12))
def test_a_call_s_compressed_packets(codec, packets):
    _, decode = open_transcoder(AudioFormat(codec, 8000))
    samples = [len(decode(packet)[0]) // 2 for packet in packets]
    assert samples == [len(packet) // 10 * 80 if codec == "g729" else len(packet) * 2 for packet in packets]


@given(st.dictionaries(st.sampled_from(sorted(CallOptions.__dataclass_fields__)), ODD_VALUES | st.text(), max_size=3))
def test_the_call_options_that_pass_suit_the_engine(parameters):
    try:
        options = CallOptions().updated(parameters)
    except rtmeta.OptionError:
        return
    names = "min_confidence", "max_speech_s", "no_speech_timeout_s", "min_level_db"
    stream = rtmeta.engine.default_engine().stream(**{name: getattr(options, name) for name in names})
    assert stream.finish().label == "unknown"


@given(st.sampled_from(["prompt", "dtmf", "stop"]), ODD_VALUES | st.text(max_size=2))
def test_our_own_client_s_messages(kind, value):
    pytest.importorskip("orjson")
    from rtmeta.telephony.protocols.plain import Plain

    protocol = Plain({"sample_rate": "8000"})
    with suppress(rtmeta.Error):
        for event in protocol.receive(json.dumps({"type": kind, "playing": value, "key": value})):
            assert kind != "dtmf" or re.fullmatch(r"[0-9*#A-D]", event.key)


@given(st.text(min_size=1), st.text(min_size=1))
def test_no_text_can_add_a_dialplan_variable_or_call_a_function(call_id, model):
    nothing = rtmeta.analyze(np.zeros(80), sample_rate=8000)
    result = make_result(call_id, "final", {"gender": nothing, model: nothing})
    assert len(assignments(result).split(",")) == len(channel_variables(result))
    assert not set(assignments(result)) & set('${}()"\\\r\n\0;')


def test_a_head_s_column_is_a_whole_number():
    with pytest.raises(rtmeta.ModelError, match="out of range"):
        Head("speech", "probability", True, 1)
