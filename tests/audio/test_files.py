import io
import os
import struct
import threading

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

import rtmeta
from rtmeta.audio import mislabelling
from rtmeta.audio.files import find_audio, open_audio, read_audio
from rtmeta.audio.headerless import FORMAT_BY_SUFFIX
from rtmeta.audio.wav import read_header
from tests.audio.support import Piped, duration_s, encoded, saved, through_ffmpeg


@pytest.mark.parametrize(
    ("name", "format", "subtype"),
    [
        ("a.wav", "WAV", "PCM_16"),
        ("a.wav", "WAV", "FLOAT"),
        ("a.wav", "WAV", "ALAW"),
        ("a.flac", "FLAC", "PCM_24"),
        ("a.sph", "NIST", "PCM_16"),
        ("a.sph", "NIST", "ULAW"),
        ("a.ulaw", "RAW", "ULAW"),
        ("A.AL", "RAW", "ALAW"),
        ("a.sln", "RAW", "PCM_16"),
        ("mislabelled.mp3", "WAV", "PCM_16"),
        ("mislabelled.ulaw", "WAV", "PCM_16"),
        ("mislabelled.raw", "FLAC", "PCM_16"),
        ("no extension", "AIFF", "PCM_16"),
    ],
)
def test_reads_the_samples_that_were_written(tmp_path, voices, name, format, subtype):
    path = saved(tmp_path, name, encoded(voices["male"], format=format, subtype=subtype))
    with path.open("rb") as file:
        for source in (path, str(path), file):
            samples, rate = read_audio(source)
            assert rate == 8000
            np.testing.assert_allclose(samples[:, 0], voices["male"], atol=0.02)
        assert not file.closed


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.gsm", lambda x: encoded(x, format="RAW", subtype="GSM610")),
        ("a.vox", lambda x: encoded(x[: len(x) // 2 * 2], format="RAW", subtype="VOX_ADPCM")),
        ("a.sln16", lambda x: encoded(soxr.resample(x, 8000, 16000), format="RAW", subtype="PCM_16")),
        ("a.g722", lambda x: through_ffmpeg(x, 16000, "g722", "g722")),
        ("a.m4a", lambda x: through_ffmpeg(x, 16000, "mp4", "aac")),
        ("a.webm", lambda x: through_ffmpeg(x, 48000, "webm", "libopus")),
        ("a.mp3", lambda x: through_ffmpeg(x, 22050, "mp3", "libmp3lame")),
        ("mislabelled.wav", lambda x: through_ffmpeg(x, 16000, "mp4", "aac")),
    ],
)
def test_lossy_formats_keep_the_voice(tmp_path, voices, name, make):
    decision = rtmeta.analyze(saved(tmp_path, name, make(voices["male"])))
    assert decision.label == "male"
    assert decision.time_s == pytest.approx(len(voices["male"]) / 8000, abs=0.2)


def test_reads_every_sample_of_the_public_format_suites(shared_data):
    paths = list((shared_data / "formats").glob("*/*"))
    assert sorted(find_audio([shared_data / "formats"])) == sorted(map(str, paths))
    for path in paths:
        samples, _ = read_audio(path, sample_rate=8000 if path.suffix == ".raw" else None)
        assert len(samples) and np.isfinite(samples).all(), path
    assert duration_s(shared_data / "formats/media3/bear_no_seek_table_no_num_samples.flac") == 131568 / 48000


def test_a_rate_is_never_guessed(tmp_path, voices):
    data = encoded(voices["male"], format="RAW", subtype="PCM_16", endian="BIG")
    with pytest.raises(rtmeta.Error, match="needs its sample_rate and encoding"):
        read_audio(saved(tmp_path, "a.raw", data))
    with pytest.raises(rtmeta.Error, match="means 8000 Hz, not 16000"):
        read_audio(saved(tmp_path, "a.sln", data), sample_rate=16000)
    for source in (tmp_path / "a.raw", io.BytesIO(data)):
        samples, rate = read_audio(source, sample_rate=11025, encoding="s16be")
        assert rate == 11025
        np.testing.assert_allclose(samples[:, 0], voices["male"], atol=1e-4)


@pytest.mark.parametrize("claimed_bytes", [0, 0x7FFF0000, 0xFFFFFFFF])
def test_a_streamed_or_boastful_header_gives_the_audio_that_is_there(tmp_path, voices, claimed_bytes):
    data = bytearray(encoded(voices["male"]))
    data[4:8] = data[40:44] = struct.pack("<I", claimed_bytes)
    assert len(read_audio(saved(tmp_path, "a.wav", data))[0]) == len(voices["male"])


@pytest.mark.parametrize("format", ["WAV", "FLAC", "MP3", "OGG"])
def test_a_truncated_file_gives_the_audio_that_is_there(tmp_path, voices, format):
    data = encoded(np.tile(voices["male"], 4), format=format)
    whole_s = 4 * len(voices["male"]) / 8000
    assert 0.35 < duration_s(saved(tmp_path, "cut", data[: len(data) // 2])) / whole_s < 0.55


def test_an_mp3_whose_length_must_be_estimated_is_read_to_the_end(tmp_path, voices):
    loud_start = np.concatenate([np.random.default_rng(0).uniform(-0.5, 0.5, 8000), np.zeros(80000), voices["male"]])
    variable_rate = {"flags": "+qscale", "global_quality": "236"}
    data = through_ffmpeg(np.float32(loud_start), 16000, "mp3", "libmp3lame", {"write_xing": "0"}, variable_rate)
    assert soundfile.info(io.BytesIO(data)).duration < 10
    assert duration_s(saved(tmp_path, "a.mp3", data)) == pytest.approx(len(loud_start) / 8000, abs=0.3)


def with_header(channels=1, rate=8000):
    data = bytearray(encoded(np.zeros(8000)))
    data[22:34] = struct.pack("<HIIH", channels, rate, rate * channels * 2 % 2**32, channels * 2 % 2**16)
    return data


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"path,gender\nx.wav,female\n" * 50, "not audio"),
        (with_header()[:30], "damaged"),
        (with_header()[:44], "no audio"),
        (with_header()[:20] + b"\x34\x12" + with_header()[22:], "codec is unknown"),
        (with_header(channels=300), "300 channels"),
        (with_header(channels=0), "damaged|no audio"),
        (with_header(rate=1), "1 Hz"),
        (with_header(rate=0), "0 Hz"),
        (with_header(rate=2_000_000_000), "2000000000 Hz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, data, cause):
    for source in (saved(tmp_path, "a.wav", data), io.BytesIO(data)):
        with pytest.raises(rtmeta.AudioError, match=cause):
            read_audio(source)


@pytest.mark.parametrize("format", ["WAV", "AIFF", "AU", "NIST", "FLAC", "OGG", "MP3", "M4A"])
def test_random_damage_gives_audio_or_our_error_and_leaks_no_file(tmp_path, voices, format):
    clip, random = voices["male"], np.random.default_rng(0)
    good = through_ffmpeg(clip, 8000, "mp4", "aac") if format == "M4A" else encoded(clip, format=format)
    open_before, outcomes = len(os.listdir("/dev/fd")), set()  # noqa: PTH208
    for _ in range(40):
        data = np.frombuffer(good, np.uint8).copy()
        data[random.integers(0, random.choice([48, len(data)]), 3)] = random.integers(0, 256, 3)
        try:
            outcomes.add(type(rtmeta.analyze(saved(tmp_path, "a", data.tobytes()))))
        except rtmeta.AudioError:
            outcomes.add(rtmeta.AudioError)
    assert rtmeta.Decision in outcomes
    assert len(os.listdir("/dev/fd")) <= open_before  # noqa: PTH208


def test_a_playlist_does_not_open_other_files(tmp_path, voices, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, "other.wav", encoded(voices["male"]))
    with pytest.raises(rtmeta.AudioError):
        read_audio(saved(tmp_path, "list.wav", b"ffconcat version 1.0\nfile other.wav\n"))


@pytest.mark.parametrize("format", ["WAV", "AU", "RAW"])
def test_a_pipe_gives_audio_before_it_ends(voices, format):
    data = encoded(voices["male"], format=format, subtype="PCM_16")
    options = {"sample_rate": 8000, "encoding": "s16le"} if format == "RAW" else {}
    reading, writing = os.pipe()
    os.write(writing, data[:12001])
    giving_up = threading.Timer(10, os.close, [writing])
    giving_up.start()
    with open(reading, "rb") as pipe, open_audio(pipe, **options) as recording:  # noqa: PTH123
        blocks = [next(recording.blocks)]
        giving_up.cancel()
        os.write(writing, data[12001:24044])
        os.close(writing)
        samples = np.concatenate(blocks + list(recording.blocks))[:12000, 0]
    np.testing.assert_allclose(samples, voices["male"][:12000], atol=1e-4)


@pytest.mark.parametrize("claimed_size", [None, b"\xff" * 4, bytes(4)])
@pytest.mark.parametrize("subtype", ["PCM_16", "ULAW", "ALAW"])
def test_a_piped_wav_ends_where_its_header_says_if_it_says(voices, subtype, claimed_size):
    data = bytearray(encoded(np.outer(voices["male"][:8000], [1, -0.5]), subtype=subtype))
    expected, size_at = soundfile.read(io.BytesIO(data), dtype="float32")[0], data.index(b"data") + 4
    if claimed_size:
        data[4:8] = data[size_at : size_at + 4] = claimed_size
    reading, writing = os.pipe()
    os.write(writing, data + (b"" if claimed_size else b"id3 " * 500))
    os.close(writing)
    with open(reading, "rb", buffering=0) as pipe:  # noqa: PTH123
        np.testing.assert_array_equal(read_audio(pipe)[0], expected)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("format", ["WAV", "WAVEX"])
@pytest.mark.parametrize("subtype", ["PCM_16", "ULAW", "ALAW"])
def test_a_telephone_wav_comes_in_large_blocks_with_libsndfile_s_samples(subtype, format, channels):
    every_code = np.linspace(-1, 1, 30001 * channels).reshape(-1, channels)  # An odd size is followed by a pad byte.
    data = encoded(every_code, format=format, subtype=subtype)
    expected = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)[0]
    data = data[:12] + b"JUNK\x03\0\0\0fmt\0" + data[12:]
    for source in (io.BytesIO(data), Piped(data)):
        with open_audio(source) as recording:
            blocks = list(recording.blocks)
        assert len(blocks) <= 2  # A pipe first gives back the bytes that were looked at.
        np.testing.assert_array_equal(np.concatenate(blocks), expected)


@given(st.lists(st.tuples(st.integers(0, 79), st.integers(0, 255)), max_size=4), st.integers(0, 100))
def test_a_damaged_wav_header_is_read_or_left_to_the_decoders(changes, size):
    data = bytearray(encoded(np.zeros(99), format="WAVEX", subtype="ULAW"))
    for place, value in changes:
        data[place] = value
    header = read_header(bytes(data[:size]))
    assert header is None or (header.size_bytes < size and header.channels > 0 and header.max_frames > 0)


def test_any_kind_of_array_is_read_with_no_further_compiling(voices):
    floats = voices["male"]
    codes = (floats * 32767).astype(np.int16)
    arrays = [np.frombuffer(floats.tobytes(), np.float32), np.ma.array(codes), codes[None].view(np.matrix)]
    assert [rtmeta.analyze(array, sample_rate=8000).label for array in arrays] == ["male"] * 3
    assert len(mislabelling._scale_if_jumpy.signatures) == 1


def test_max_s_cuts_the_audio(voices):
    assert duration_s(io.BytesIO(encoded(voices["male"])), max_s=1.5) == 1.5


def test_folders_give_their_audio_in_order(tmp_path):
    for name in ("b.WAV", "a/z.ulaw", "a/notes.txt", "a/._z.wav", ".git/x.wav", "c/d/e.mp3"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "circle").symlink_to(tmp_path)
    (tmp_path / "c" / "knot").symlink_to("knot")
    found = find_audio([tmp_path, tmp_path / "a/notes.txt", tmp_path / "missing"])
    assert list(found) == [
        str(tmp_path / name) for name in ("a/z.ulaw", "b.WAV", "c/d/e.mp3", "a/notes.txt", "missing")
    ]


@pytest.mark.parametrize("suffix", sorted(FORMAT_BY_SUFFIX))
def test_random_bytes_under_a_telephony_extension_get_no_label(tmp_path, suffix):
    for seed in range(3):
        try:
            label = rtmeta.analyze(saved(tmp_path, f"a{suffix}", np.random.default_rng(seed).bytes(33000))).label
        except rtmeta.AudioError:
            label = "refused"
        assert label in ("unknown", "refused")


@pytest.mark.parametrize(("name", "subtype"), [("a.wav", "ALAW"), ("a.wav", "ULAW"), ("a.sw", "PCM_16")])
def test_bare_samples_under_another_name_are_not_guessed_at(tmp_path, voices, name, subtype):
    data = encoded(np.concatenate([np.zeros(4000), voices["female"]]), format="RAW", subtype=subtype)
    with pytest.raises(rtmeta.AudioError, match="not audio in a known format"):
        read_audio(saved(tmp_path, name, data))


@pytest.mark.parametrize("format", ["WAV", "FLAC", "AAC"])
@pytest.mark.parametrize("failure", [OSError(5, "Input/output error"), RuntimeError("gone"), KeyboardInterrupt()])
def test_a_read_that_fails_is_not_taken_for_the_end(voices, format, failure):
    clip = np.tile(voices["male"], 8)
    data = through_ffmpeg(clip, 16000, "adts", "aac") if format == "AAC" else encoded(clip, format=format)

    class Failing(io.BytesIO):
        def read(self, size):
            if 0.4 < self.tell() / len(data) < 0.95:
                raise failure
            return super().read(size)

    with pytest.raises(rtmeta.AudioError if isinstance(failure, OSError) else type(failure)) as raised:
        read_audio(Failing(data))
    assert raised.value.args == failure.args[-1:]


@pytest.mark.parametrize("format", ["WAV", "AIFF", "FLAC"])
def test_a_short_read_is_not_taken_for_the_end(voices, format):
    class Trickling(io.BytesIO):
        def read(self, size):
            return super().read(min(size, 999))

    samples, _ = read_audio(Trickling(encoded(voices["male"], format=format)))
    np.testing.assert_allclose(samples[:, 0], voices["male"], atol=1e-4)


def test_a_change_of_loudspeaker_layout_is_followed(voices):
    parts = [through_ffmpeg(voices["male"], 32000, "ac3", "ac3", layout=layout) for layout in ("4.0", "3.1")]
    assert duration_s(io.BytesIO(b"".join(parts))) == pytest.approx(2 * len(voices["male"]) / 8000, abs=0.2)


def test_a_piped_m4a_with_its_index_at_the_end_says_so(voices):
    class Pipe(io.RawIOBase):
        read = io.BytesIO(through_ffmpeg(np.tile(voices["male"], 4), 16000, "mp4", "aac")).read

    with pytest.raises(rtmeta.AudioError, match="from a pipe"):
        read_audio(Pipe())


def test_an_open_file_can_be_read_on_afterwards(tmp_path, voices):
    data = encoded(voices["male"])
    with saved(tmp_path, "a.wav", data).open("rb") as file:
        start = file.read(4)
        assert len(read_audio(file)[0]) == len(voices["male"])
        assert start + file.read() == data


def test_a_live_wav_that_is_complete_does_not_wait_for_the_pipe_to_close(voices):
    class StillOpen(io.BytesIO):
        def seekable(self):
            return False

        def read1(self, size):
            return self.read(size) or pytest.fail("this read would wait")

    with open_audio(StillOpen(encoded(voices["male"])), live=True) as recording:
        assert sum(map(len, recording.blocks)) == len(voices["male"])


def test_vox_from_a_pipe_is_refused():
    class Pipe(io.RawIOBase):
        name, read = "a.vox", io.BytesIO(bytes(99)).read

    with pytest.raises(rtmeta.AudioError, match="from a pipe"):
        read_audio(Pipe())
