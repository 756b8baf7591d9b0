import io
import os
import struct

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmeta
from rtmeta.audio.files import find_audio, read_audio
from tests.audio.support import Piped, duration_s, encoded, muxed, saved, through_ffmpeg


def start_s(samples, rate, clip):
    """Where in the samples an 8 kHz clip is, checked to be there."""
    heard = soxr.resample(samples, rate, 8000)
    size = len(heard) + len(clip)
    start = np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(clip, size).conj())[: len(heard)].argmax()
    assert np.corrcoef(heard[start : start + 16000], clip[:16000])[0, 1] > 0.7
    return start / 8000


@pytest.mark.parametrize("open_as", [io.BytesIO, Piped])
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (44100, 2)])
@pytest.mark.parametrize(
    ("format", "subtype"),
    [("WAV", "PCM_16"), ("WAV", "FLOAT"), ("FLAC", None), ("OGG", None), ("MP3", None), ("AIFF", None), ("AU", None)],
)
def test_joined_files_are_read_to_the_end(voices, format, subtype, rate, channels, open_as):
    she, he = voices["female"], voices["male"]
    first = encoded(she, format=format, subtype=subtype)
    second = encoded(np.outer(soxr.resample(he, 8000, rate), [1] * channels) * 0.8, rate, format, subtype)
    samples, heard_rate = read_audio(open_as(first + second + first))
    slack_s = 0.6 if format == "MP3" else 0.05
    assert len(samples) / heard_rate == pytest.approx((2 * len(she) + len(he)) / 8000, abs=slack_s)
    assert start_s(samples[:, 0], heard_rate, he) == pytest.approx(len(she) / 8000, abs=slack_s)


@pytest.mark.parametrize(("container", "codec"), [("mp4", "aac"), ("webm", "libopus"), ("mpegts", "mp2")])
def test_joined_videos_are_read_to_the_end(voices, container, codec):
    she, he = voices["female"], voices["male"]
    samples, rate = read_audio(io.BytesIO(b"".join(muxed(container, codec, [(0, clip)]) for clip in (she, he))))
    assert start_s(samples[:, 0], rate, he) == pytest.approx(len(she) / 8000, abs=0.2)


@settings(max_examples=30)
@given(st.lists(st.integers(300, 2000), min_size=1, max_size=4), st.integers(1, 700), st.booleans())
def test_joined_wavs_give_their_samples_however_a_pipe_cuts_them(lengths, piece_bytes, is_streamed):
    class Trickling(Piped):
        def read1(self, size):
            return self.read(min(size, piece_bytes))

    clips = [np.arange(length, dtype=np.int16) for length in lengths]
    files = [bytearray(encoded(clip)) for clip in clips]
    for file in files * is_streamed:
        file[4:8] = file[40:44] = b"\xff" * 4
    for open_as in (Trickling, io.BytesIO):
        np.testing.assert_array_equal(read_audio(open_as(b"".join(files)))[0][:, 0] * 32768, np.concatenate(clips))


def test_a_part_that_cannot_be_read_is_named(voices):
    good = encoded(voices["male"])
    assert duration_s(io.BytesIO(good + good[:30])) == len(voices["male"]) / 8000
    with pytest.raises(rtmeta.AudioError, match=r"part 2 of this joined file: .*codec is unknown"):
        read_audio(io.BytesIO(good + good[:20] + b"\x34\x12" + good[22:]))


def stopped_early(samples, format, subtype):
    """As a recorder leaves a file whose header it last wrote after a second."""
    early, whole = (encoded(clip, format=format, subtype=subtype) for clip in (samples[:8000], samples))
    header_bytes = {"AU": 24, "AIFF": 54}.get(format) or early.index(b"data") + 8
    return early[:header_bytes] + whole[header_bytes:]


@pytest.mark.parametrize(
    ("format", "subtype"),
    [*(("WAV", kind) for kind in ("PCM_16", "ALAW", "PCM_24", "FLOAT", "GSM610")), ("RF64", "PCM_16"), ("AU", "ULAW")],
)
def test_audio_after_the_length_in_the_header_is_read(tmp_path, voices, format, subtype):
    data = stopped_early(voices["male"], format, subtype)
    piped = [Piped(data)] if (format, subtype) in (("WAV", "PCM_16"), ("WAV", "ALAW")) else []
    for source in (saved(tmp_path, "a", data), io.BytesIO(data), *piped):
        samples, rate = read_audio(source)
        assert len(samples) == pytest.approx(len(voices["male"]), abs=640)
        assert start_s(samples[:, 0], rate, voices["male"]) == 0


def test_audio_that_cannot_be_reached_is_counted(voices):
    with pytest.raises(rtmeta.AudioError, match="leaves out the last 16000 bytes"):
        read_audio(io.BytesIO(stopped_early(voices["male"][:16000], "AIFF", "PCM_16")))


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT"])
@pytest.mark.parametrize("trailer", [b"iXML" + struct.pack("<I", 900), b"ID3\4\0\0", b"APETAGEX", b"<?xml "])
def test_what_follows_the_audio_is_not_heard(voices, subtype, trailer):
    data = encoded(voices["male"], subtype=subtype) + trailer + b"some words" * 90
    assert len(read_audio(io.BytesIO(data))[0]) == len(voices["male"])


@pytest.mark.parametrize("open_as", [io.BytesIO, Piped])
@pytest.mark.parametrize(
    ("container", "codec"), [("mpegts", "mp2"), ("webm", "libopus"), ("flv", "aac"), ("ogg", "libopus")]
)
def test_times_are_those_that_a_player_shows(voices, container, codec, open_as):
    data = muxed(container, codec, [(0, voices["female"]), (45, voices["male"])])
    samples, rate = read_audio(open_as(data))
    assert start_s(samples[:, 0], rate, voices["male"][8000:]) == pytest.approx(46, abs=0.1)


def test_a_clock_that_was_set_anew_leaves_no_gap(voices):
    data = muxed("matroska", "mp2", [(0, voices["female"]), (50_000, voices["male"])])
    assert duration_s(io.BytesIO(data)) == pytest.approx(sum(map(len, voices.values())) / 8000, abs=0.1)


@pytest.mark.parametrize(
    ("container", "codec", "late_s"),
    [("matroska", "aac", 0), ("matroska", "aac", 40), ("mp4", "aac", 0), ("mpegts", "mp2", 2), ("ogg", "libopus", 0)],
)
def test_tracks_are_further_channels(voices, container, codec, late_s):
    data = muxed(container, codec, [(0, np.tile(voices["female"], 2))], [(late_s, voices["male"])])
    samples, rate = read_audio(io.BytesIO(data))
    assert start_s(samples[:, 1], rate, voices["male"]) == pytest.approx(late_s, abs=0.1)
    assert [decision.label for decision in rtmeta.Engine().analyze_channels(io.BytesIO(data))] == ["female", "male"]


@pytest.mark.parametrize("open_as", [io.BytesIO, Piped])
@pytest.mark.parametrize(("codec", "cause"), [(b"A_NEW/ONE", "its codec is unknown"), (b"A_AC3\0\0\0\0", "none of it")])
def test_a_track_that_cannot_be_decoded_is_named_and_the_others_are_heard(voices, open_as, codec, cause):
    data = muxed("matroska", "mp2", [(0, voices["female"])], [(0, voices["male"])])
    data, engine = codec.join(data.rsplit(b"A_MPEG/L2", 1)), rtmeta.Engine()
    for options in {}, {"downmix": True}, {"channel": 0}:
        with pytest.warns(rtmeta.AudioWarning, match=f"^sound track 2 was left out: {cause}") as warned:
            assert engine.analyze(open_as(data), **options).label == "female"
        assert [warning.filename for warning in warned] == [__file__]


def test_bare_g723_keeps_the_voice(tmp_path, voices):
    data = through_ffmpeg(voices["male"], 8000, "g723_1", "g723_1", quality={"b": "6300"})
    assert rtmeta.analyze(saved(tmp_path, "a.g723", data)).label == "male"


def test_bare_g729_is_decoded(tmp_path):
    frame = bytes.fromhex("78 52 80 a0 00 fa c2 00 07 d6")  # What encoders send for silence.
    assert duration_s(saved(tmp_path, "a.g729", frame * 150)) == 1.5


def test_a_folder_gives_whatever_would_be_read_when_named(tmp_path, voices):
    video = muxed("mpegts", "mp2", [(0, voices["male"])])
    audio = {"a.ts": video, "b.odd": video, "c": encoded(voices["male"]), "d.sphere": encoded([0.0], format="NIST")}
    others = {"e.ts": b"let x = 1;\n", "f.txt": b"words", "g.png": b"\x89PNG\r\n\x1a\n" + bytes(500), "h": b""}
    for name, data in (audio | others).items():
        saved(tmp_path, name, data)
    os.mkfifo(tmp_path / "pipe.wav")
    skipped = []
    assert list(find_audio([tmp_path], skipped.append)) == [str(tmp_path / name) for name in audio]
    assert skipped == [str(tmp_path / name) for name in [*others, "pipe.wav"]]


def test_the_shared_inputs_get_their_right_answers(shared_data):
    engine, inputs = rtmeta.Engine(), shared_data / "inputs"
    assert engine.analyze(inputs / "woman.g723").label == "female"
    assert [decision.label for decision in engine.analyze_channels(inputs / "two-tracks.mkv")] == ["female", "male"]
    assert duration_s(inputs / "chained.ogg") == pytest.approx(12, abs=0.1)
    assert 13.9 < min(s.start_s for s in engine.segment(inputs / "gap.ts") if s.label == "male") < 15.5


@pytest.mark.parametrize("open_as", [io.BytesIO, Piped])
@pytest.mark.parametrize(
    ("container", "codec"),
    [("flv", "aac"), ("asf", "wmav2"), ("wv", "wavpack"), ("voc", "pcm_s16le"), ("w64", "pcm_s24le"), ("avi", "mp2")],
)
def test_rarer_formats_are_read_past_a_join(voices, open_as, container, codec):
    parts = [
        through_ffmpeg(voice, rate, container, codec, quality={"b": "64000"})
        for voice, rate in zip(voices.values(), (44100, 32000), strict=True)
    ]
    samples, rate = read_audio(open_as(b"".join(parts)))
    assert start_s(samples[:, 0], rate, voices["male"]) == pytest.approx(len(voices["female"]) / 8000, abs=0.2)


def test_a_part_in_another_format_is_read_or_counted(voices):
    wav, flac = encoded(voices["female"]), encoded(voices["male"], format="FLAC")
    samples, rate = read_audio(io.BytesIO(wav + flac + flac))
    assert len(samples) == len(voices["female"]) + 2 * len(voices["male"])
    with pytest.warns(rtmeta.AudioWarning, match=r"at least \d\d,\d{3} bytes after the end of the FLAC"):
        assert duration_s(io.BytesIO(flac + wav)) == len(voices["male"]) / rate
