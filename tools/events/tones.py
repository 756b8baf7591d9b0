"""Keys, call-progress tones and beeps through lines, and false ones in speech and music."""

import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import soxr
from numpy.random import Generator

from rtmeta import Event
from rtmeta.core.compiled import Floats
from rtmeta.core.dtmf import KEYS
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.lines import through_soundfile
from rtmeta.tasks.tones import ToneDetector
from tools.events.sounds import countries, indication, key_tone, silence, sine
from tools.recipes.corpus import through_commands

Row = dict[str, object]
LEVEL_DB = -20
_MULAW = partial(through_soundfile, "ULAW")


def _through_opus(samples: Floats) -> Floats:
    """As VoIP sets it, which libsndfile cannot."""
    raw, opus = f"-f f32le -ar {RATE_HZ} -ac 1", "-c:a libopus -b:a 16k -application voip -compression_level 1"
    return through_commands(samples, f"ffmpeg -v error {raw} -i - {opus} -f ogg -", f"ffmpeg -v error -i - {raw} -")


# The codec, and how far the noise is under one sinusoid.
LINES: dict[str, tuple[Callable[[Floats], Floats], float]] = {
    "µ-law": (_MULAW, 45),
    "µ-law, noise 20 dB down": (_MULAW, 20),
    "µ-law, noise 10 dB down": (_MULAW, 10),
    "G.726 at 32 kbit/s": (partial(through_soundfile, "G721_32"), 35),
    "GSM": (partial(through_soundfile, "GSM610"), 35),
    "Opus at 16 kbit/s": (_through_opus, 35),
}


def transmit(random: Generator, line: str, samples: Floats) -> Floats:
    codec, snr_db = LINES[line]
    return codec(samples + random.standard_normal(len(samples), np.float32) * 10 ** ((LEVEL_DB - snr_db) / 20))


def detect(samples: Floats) -> list[Event]:
    detector = ToneDetector()
    return detector.process(np.ascontiguousarray(samples, np.float32)) + detector.finish()


def our_keys(samples: Floats) -> list[str]:
    return [str(event.value) for event in detect(samples) if event.type == "dtmf"]


def multimon_keys(samples: Floats) -> list[str]:
    pcm = (np.clip(soxr.resample(samples, RATE_HZ, 22050, "LQ"), -1, 1) * 32767).astype("<i2").tobytes()
    command = ["multimon-ng", "-q", "-a", "DTMF", "-t", "raw", "-"]
    return subprocess.run(command, input=pcm, capture_output=True, check=True).stdout.decode().split()[1::2]


def keys(random: Generator) -> list[Row]:
    """Each key is pressed eight times. The figures are keys reported per hundred presses."""

    def presses(seconds: float = 0.06, pause_s: float = 0.06, broken_s: float = 0, **options: object) -> Floats:
        parts = [silence(0.1)]
        for key in KEYS * 4:
            for _ in range(2):
                tone = key_tone(key, seconds, **options)
                tone[len(tone) // 2 :][: round(broken_s * RATE_HZ)] = 0
                parts += [tone, silence(pause_s + random.uniform(0, 0.01))]
        return np.concatenate(parts)

    cases = {
        "40 ms on, 40 ms off": (100, presses(0.04, 0.04)),
        "1.5% high": (100, presses(errors=(0.015, 0.015))),
        "1.5% low": (100, presses(errors=(-0.015, -0.015))),
        "Row 8 dB over column": (100, presses(twist_db=-8)),
        "Column 4 dB over row": (100, presses(twist_db=4)),
        "-42 dBFS": (100, presses(level_db=-42)),
        "A 10 ms break": (100, presses(0.12, broken_s=0.01)),
        "23 ms": (0, presses(0.023)),
        "Row 3.5% off": (0, presses(errors=(0.035, 0))),
        "Column 3.5% off": (0, presses(errors=(0, -0.035))),
    }
    heard = {name: (right, transmit(random, "µ-law", samples)) for name, (right, samples) in cases.items()}
    heard |= {f"80 ms, {line}": (100, transmit(random, line, presses(0.08, 0.08))) for line in list(LINES)[1:]}
    rows = list[Row]()
    for name, (right, samples) in heard.items():
        row: Row = {"Presses": name, "Right": right}
        for system, find in (("rtmeta", our_keys), ("multimon-ng", multimon_keys)):
            row[system] = round(100 * len(find(samples)) / (8 * len(KEYS)))
        rows.append(row)
    return rows


def _each_through(random: Generator, line: str, sounds: Sequence[Floats]) -> list[Floats]:
    joined = transmit(random, line, np.concatenate(sounds))
    return np.split(joined, np.cumsum([len(sound) for sound in sounds])[:-1])


def progress(random: Generator) -> list[Row]:
    """A tone is right if its kind is the one and only event."""
    plans = [*countries(), ("CNG", "fax", "1100/500,0/3000"), ("CED", "fax", "!2100/3000,0")]
    distinct = sorted({tone_list for _, _, tone_list in plans})
    sounds = [
        np.concatenate([silence(random.uniform(0.2, 0.3)), indication(each, 5.5), silence(0.1)]) for each in distinct
    ]
    rows = list[Row]()
    for line in LINES:
        found = dict(zip(distinct, map(detect, _each_through(random, line, sounds)), strict=True))
        right, total, swapped = Counter[str](), Counter[str](), 0
        for _, kind, tone_list in plans:
            names = [event.value or event.type for event in found[tone_list]]
            total[kind], right[kind] = total[kind] + 1, right[kind] + (names == [kind])
            swapped += len(names) == 1 and {kind, *names} == {"busy", "congestion"}
        shares = {kind: f"{right[kind]}/{total[kind]}" for kind in total}
        rows.append({"Line": line, **shares, "busy and congestion swapped": swapped})
    return rows


def beeps(random: Generator, count: int = 200) -> list[Row]:
    """400 to 2,000 Hz and 0.15 to 0.8 s, as after a greeting."""
    lengths_s = np.exp(random.uniform(np.log(0.15), np.log(0.8), count))
    tones = [sine(400 * 5 ** random.random(), length_s) for length_s in lengths_s]
    sounds = [np.concatenate([silence(0.3), tone, silence(0.3)]) for tone in tones]
    rows = list[Row]()
    for line in LINES:
        errors_s = []
        for samples, length_s in zip(_each_through(random, line, sounds), lengths_s, strict=True):
            detector = ToneDetector()
            events = detector.process(samples.astype(np.float32), after_speech=True) + detector.finish()
            if [event.type for event in events] == ["beep"]:
                errors_s.append(abs(events[0].time_s - 0.3 - length_s))
        found, error_ms = 100 * len(errors_s) / count, 1000 * np.quantile(errors_s, 0.95)
        rows.append({"Line": line, "Found, %": round(found, 1), "Error of the end at p95, ms": round(error_ms)})
    return rows


def false_events(name: str, recordings: Iterable[Floats]) -> Row:
    hours, peer, counts = 0.0, 0, Counter[str]()
    for samples in recordings:
        hours += len(samples) / RATE_HZ / 3600
        counts.update(event.type for event in detect(samples))
        peer += len(multimon_keys(samples))
    found = {"Keys": counts["dtmf"], "Tones": counts["tone"], "Beeps": counts["beep"]}
    return {"Audio": name, "Hours": round(hours, 2), **found, "multimon-ng's keys": peer}
