import io

import av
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
