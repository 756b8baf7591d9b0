"""What a burst means: a call-progress tone, a fax or a beep."""

from rtmeta.core.bursts import Burst
from rtmeta.core.event import Event
from rtmeta.core.grid import FRAME_SAMPLES, HOP_S
from rtmeta.core.resample import RATE_HZ

_PROGRESS_HZ = (385, 465)
_LOW_TONE_HZ = (485, 615)  # North America's busy, and its older dial tone
_COMMONEST_HZ = (411, 433)
_BEEP_HZ = (380, 2060)
_SIT_FIRST_HZ, _SIT_SECOND_HZ, _SIT_S, _MAX_SIT_GAP_S = (890, 1010), (1340, 1460), 0.22, 0.1
_CNG_HZ, _CNG_S, _CED_HZ = (1060, 1140), (0.41, 0.59), (2070, 2130)
_MAX_CODED_REST_DB, _MIN_CODED_CED_S = -11, 1.1  # Mobile codecs make high tones rough.
_MIN_DIAL_S, _MIN_DIAL_DB = 2.35, -42  # No ringback is on for so long.
_MIN_RING_S, _MAX_CONGESTION_S = 0.88, 0.275
_MAX_OFF_S = 0.85  # in any cadence but ringback's
_SAME_TONE_S, _MAX_REPEAT_GAP_S = 6.0, 1.1
_SAME_HZ = 12
# Seconds on, off and on again. Even cadences need no entry.
_CADENCES = {
    (0.4, 0.2, 0.4): "ringback",
    (0.2, 0.2, 0.6): "dial",
    (0.2, 0.3, 0.7): "dial",
    (0.33, 0.33, 0.66): "dial",
    (0.25, 0.25, 0.75): "congestion",
    (0.25, 0.75, 0.25): "congestion",
    (0.4, 0.35, 0.225): "congestion",
}
_CADENCE_TOLERANCE_S = 0.035


def frame_time_s(frame: float) -> float:
    """Where the frames before this one end and it begins."""
    return round(max(0.0, (frame - 0.5) * HOP_S + FRAME_SAMPLES / 2 / RATE_HZ), 3)


def _within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= value <= limits[1]


def _length_s(burst: Burst) -> float:
    return (burst.end_frame - burst.start_frame) * HOP_S


def _is_alone(burst: Burst) -> bool:
    """Whether it brings no other sound with it, as a voice or an instrument would."""
    return burst.rest_db < max(-16, min(max(burst.before_db, burst.after_db if burst.has_ended else -99) + 6, -5))


def _is_switched(burst: Burst) -> bool:
    return burst.before_db < -7 and (burst.after_db < -7 or not burst.has_ended)


def _is_sine(burst: Burst) -> bool:
    if burst.peak_share < 0.85 or burst.jitter_hz > 4.5 or burst.drift_hz > 3.5:
        return False
    if burst.ripple < 0.03 and burst.jitter_hz < 0.6 and burst.rest_db < -6:
        return True  # So even that it may have harmonics, as a square wave or a clipped sine does.
    return _is_alone(burst) and burst.second_db < max(-16, burst.rest_db - 2)  # Noise has no strong peak.


def _is_beep(burst: Burst) -> bool:
    if not (_within(burst.hz, _BEEP_HZ) and _is_sine(burst)):
        return False
    if burst.rest_db < -18 and max(burst.before_db, burst.after_db) < -22:
        return burst.ripple < 0.35  # In the clear, the unevenness is a codec's.
    # A beep may cut a greeting short, but then only a very pure one is told from a note.
    return burst.ripple < 0.14 and (_is_switched(burst) or (burst.after_db < -15 and burst.rest_db < -28))


def _gap_s(first: Burst, second: Burst) -> float:
    return (second.start_frame - first.end_frame) * HOP_S


def _cadence(first: Burst, second: Burst) -> str | None:
    heard = (_length_s(first), _gap_s(first, second), _length_s(second))
    mean_s = (heard[0] + 2 * heard[1] + heard[2]) / 4
    known = _CADENCES | {(mean_s,) * 3: "congestion" if mean_s < _MAX_CONGESTION_S else "busy"}
    error_s, kind = min(
        # Codecs and noise move a burst's end more than its start.
        (max(abs(heard[0] + heard[1] - on - off), abs(heard[0] - on) / 2, abs(heard[2] - again) / 2), kind)
        for (on, off, again), kind in known.items()
    )
    return kind if error_s <= _CADENCE_TOLERANCE_S and mean_s < _MAX_OFF_S else None


class CallProgress:
    """Names bursts as they come. A tone is reported once, however long its cadence goes on."""

    def __init__(self) -> None:
        self.due_frame = float("inf")
        """When to call `release`: a beep is held back while it could be the start of a cadence."""
        self.kind: str | None = None
        self.ringing_until_s = 0.0
        """The end of the last burst that may be ringback."""
        self._held: Event | None = None
        self._previous: Burst | None = None  # the last that ended
        self._latest: Burst | None = None  # of the tone that was reported

    @property
    def held_start_frame(self) -> float | None:
        return self._previous.start_frame if self._held and self._previous else None

    def add(self, burst: Burst, after_speech: bool) -> list[Event]:
        previous, latest = self._previous, self._latest
        if burst.has_ended:
            self._previous = burst
        if _within(burst.hz, _PROGRESS_HZ) and _is_alone(burst):
            self.ringing_until_s = frame_time_s(burst.end_frame)
        repeats = previous and abs(burst.hz - previous.hz) < _SAME_HZ and _gap_s(previous, burst) < _MAX_REPEAT_GAP_S
        if repeats:
            self.release()  # A beep that repeats is some other signal.
        is_recent = latest is not None and _gap_s(latest, burst) < _SAME_TONE_S
        continues = latest and is_recent and (abs(burst.hz - latest.hz) < _SAME_HZ or self._is_in_sit(burst, latest))
        kind, first = self._name(burst, previous, after_speech)
        if kind or continues:
            self._latest = burst
            # A cadence that is cut off can look like the other of these two.
            if kind is None or (continues and (kind == self.kind or {kind, self.kind} == {"busy", "congestion"})):
                return []
            self.kind = kind
            return [*self.release(), Event("tone", frame_time_s(first.start_frame), kind)]
        if repeats or not burst.has_ended or not _is_beep(burst):
            return []
        confidence = 0.5 if _within(burst.hz, _PROGRESS_HZ) and not after_speech else 1.0  # or a ring, cut short
        earlier, self._held = self.release(), Event("beep", frame_time_s(burst.end_frame), None, confidence)
        if _within(burst.hz, _COMMONEST_HZ if after_speech else _PROGRESS_HZ) and _length_s(burst) < _MAX_OFF_S:
            self.due_frame = burst.end_frame + (max(_length_s(burst), 0.5) * 2 + 0.2) / HOP_S
            return earlier
        return earlier + self.release()

    def _is_in_sit(self, burst: Burst, latest: Burst) -> bool:
        return self.kind == "sit" and (_gap_s(latest, burst) < _MAX_SIT_GAP_S or _within(burst.hz, _SIT_FIRST_HZ))

    def release(self) -> list[Event]:
        held, self._held, self.due_frame = self._held, None, float("inf")
        return [held] if held else []

    def _name(self, burst: Burst, previous: Burst | None, after_speech: bool) -> tuple[str | None, Burst]:
        """The kind of tone, and its first burst."""
        hz, length_s = burst.hz, _length_s(burst)
        if _within(hz, _PROGRESS_HZ) or _within(hz, _LOW_TONE_HZ):
            if not _is_alone(burst):
                return None, burst
            if previous and burst.has_ended and abs(hz - previous.hz) < _SAME_HZ and _is_alone(previous):
                is_alike = abs(burst.level_db - previous.level_db) < 3 and previous.after_db < -7
                if is_alike and _is_switched(burst) and (kind := _cadence(previous, burst)):
                    return kind, previous
            return _name_long_burst(burst), burst
        if burst.rest_db > _MAX_CODED_REST_DB and not _is_sine(burst):
            return None, burst
        if _within(hz, _CED_HZ) and length_s > (_CNG_S[1] if _is_sine(burst) else _MIN_CODED_CED_S):
            return "fax", burst
        if _within(hz, _CNG_HZ) and burst.has_ended and _within(length_s, _CNG_S) and _is_switched(burst):
            return None if after_speech else "fax", burst
        if (
            previous
            and _within(hz, _SIT_SECOND_HZ)
            and _within(previous.hz, _SIT_FIRST_HZ)
            and min(length_s, _length_s(previous)) > _SIT_S
            and _gap_s(previous, burst) < _MAX_SIT_GAP_S
            and (previous.rest_db < _MAX_CODED_REST_DB or _is_sine(previous))
        ):
            return "sit", previous
        return None, burst


def _name_long_burst(burst: Burst) -> str | None:
    hz, length_s, is_pair = burst.hz, _length_s(burst), burst.ripple > 0.3 or burst.peak_share < 0.85
    if burst.drift_db > 1.5 or burst.drift_hz > (6 if is_pair else 3.5) or length_s < 0.55:
        return None
    if length_s >= _MIN_DIAL_S:
        is_dial = _within(hz, _PROGRESS_HZ) or (hz > 585 and burst.peak_share < 0.99)
        return "dial" if is_dial and burst.level_db > _MIN_DIAL_DB else None
    if not _within(hz, _PROGRESS_HZ) or not _is_switched(burst):
        return None
    if is_pair and hz > 447:  # 440 and 480 Hz
        return "ringback"
    if burst.has_ended and length_s > _MIN_RING_S:
        # France's 440 Hz is on for 1.5 s. A second of it is a common beep.
        is_beep = not is_pair and abs(hz - 440) < 5 and length_s < 1.3
        return None if is_beep else "ringback"
    return None
