"""Audio from an input device, through PortAudio."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from rtmeta.audio.ring import RingBuffer
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import Error
from rtmeta.core.pcm import BYTES_PER_SAMPLE, decode
from rtmeta.core.resample import checked_rate

_RING_S = 10
_POLL_S = 0.02
_STALL_S = 5.0


class MicrophoneError(Error):
    """No PortAudio, no such device, or one that failed."""


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    sample_rate: int
    is_default: bool


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise MicrophoneError(
            "PortAudio is not installed: on Debian or Ubuntu, run sudo apt install libportaudio2"
        ) from error
    except Exception as error:  # Importing starts PortAudio, whose error class a failed import does not leave us.
        raise MicrophoneError(f"PortAudio cannot start: {error}") from error
    return sounddevice


def input_devices() -> list[Device]:
    sounddevice = _sounddevice()
    try:
        default, found = sounddevice.default.device[0], sounddevice.query_devices()
    except (UnicodeDecodeError, sounddevice.PortAudioError) as error:  # One name that is not UTF-8 fails them all.
        raise MicrophoneError(f"cannot list the microphones: {error}") from error
    devices = [
        Device(info["index"], info["name"], round(info["default_samplerate"]), info["index"] == default)
        for info in found
        if info["max_input_channels"]
    ]
    if not devices:
        raise MicrophoneError("no microphone was found: is one plugged in, and may this program use it?")
    return devices


def find_device(wanted: int | str | None = None) -> Device:
    """By its number, its name or a part of its name; by default the system's own choice."""
    devices = input_devices()
    if wanted is None:
        return next((device for device in devices if device.is_default), devices[0])
    name = str(wanted).casefold()
    exact = [device for device in devices if name in (str(device.index), device.name.casefold())]
    matches = exact or [device for device in devices if name in device.name.casefold() and not name.isdigit()]
    if not matches:
        listing = ", ".join(f"{device.index} {device.name}" for device in devices)
        raise MicrophoneError(f"no microphone is called {wanted!r}; there are: {listing}")
    return matches[0]


class Microphone:
    """One channel at the device's own rate, which no device refuses. Open one with `open_microphone`."""

    def __init__(self, device: Device) -> None:
        self.device, self.sample_rate = device, checked_rate(device.sample_rate)
        self.has_lost_audio = False
        self._ring = RingBuffer(_RING_S * self.sample_rate * BYTES_PER_SAMPLE["f32le"])

    def on_audio(self, data: Any, _frames: int, _time: object, status: Any) -> None:
        """Runs on PortAudio's thread, so it only copies."""
        if not self._ring.write(bytes(data)) or status.input_overflow:
            self.has_lost_audio = True

    def read(self) -> Floats:
        """Wait for audio, and take all that has come."""
        for _ in range(round(_STALL_S / _POLL_S)):
            time.sleep(_POLL_S)
            if len(self._ring):
                return decode(self._ring.read(), "f32le")
        raise MicrophoneError(f"the microphone {self.device.name!r} has stopped sending audio")


@contextmanager
def open_microphone(device: int | str | None = None) -> Iterator[Microphone]:
    sounddevice, microphone = _sounddevice(), Microphone(find_device(device))
    try:
        stream = sounddevice.RawInputStream(
            microphone.sample_rate,
            device=microphone.device.index,
            channels=1,
            dtype="float32",
            callback=microphone.on_audio,
        )
        with closing(stream):
            stream.start()
            yield microphone
    except sounddevice.PortAudioError as error:
        raise MicrophoneError(f"cannot record from {microphone.device.name!r}: {error}") from error
