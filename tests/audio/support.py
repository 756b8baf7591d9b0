import io

import av
import numpy as np
import soundfile
import soxr

from rtmeta.audio.files import read_audio


class Piped(io.BytesIO):
    def seekable(self):
        return False


def encoded(samples, rate=8000, format="WAV", subtype=None, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format, **options)
    return file.getvalue()


def through_ffmpeg(samples, rate, container, codec, options=None, quality=None, layout="mono"):
    file = io.BytesIO()
    with av.open(file, "w", container, container_options=options) as output:
        stream = output.add_stream(codec, rate, layout=layout, options=quality)
        frame = av.AudioFrame.from_ndarray(soxr.resample(samples, 8000, rate)[None], "flt", "mono")
        frame.sample_rate = rate
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def saved(folder, name, data):
    (folder / name).write_bytes(data)
    return folder / name


def duration_s(source, **options):
    samples, rate = read_audio(source, **options)
    return len(samples) / rate


def muxed(container, codec, *tracks, rate=48000):
    """Each track is a list of (start in seconds, 8 kHz samples)."""
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        streams = [output.add_stream(codec, rate, layout="mono") for _ in tracks]
        packets = []
        for stream, track in zip(streams, tracks, strict=True):
            joined = soxr.resample(np.concatenate([samples for _, samples in track]), 8000, rate)
            frame = av.AudioFrame.from_ndarray(joined[None], "flt", "mono")
            frame.sample_rate, frame.pts = rate, 0
            joins_s = np.cumsum([0] + [len(samples) / 8000 for _, samples in track[:-1]])
            for packet in stream.encode(frame) + stream.encode(None):
                piece = max(0, np.searchsorted(joins_s, float(packet.pts * packet.time_base)) - 1)
                packet.pts = packet.dts = packet.pts + round((track[piece][0] - joins_s[piece]) / packet.time_base)
                packets.append(packet)
        output.mux(sorted(packets, key=lambda packet: packet.pts * packet.time_base))
    return file.getvalue()
