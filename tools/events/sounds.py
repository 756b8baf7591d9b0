"""Keys, beeps and the countries' tones, at 8 kHz. Shared by the measurements here and by the tests."""

import configparser
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rtmeta.core.compiled import Floats
from rtmeta.core.dtmf import COLUMNS_HZ, KEYS, ROWS_HZ
from rtmeta.core.resample import RATE_HZ

INDICATIONS = Path(os.environ.get("RTMETA_ASTERISK_ROOT", "/opt/rtmeta-asterisk"), "etc/asterisk/indications.conf")
_KINDS = {"dial": "dial", "ring": "ringback", "busy": "busy", "congestion": "congestion", "info": "sit"}


def silence(seconds: float) -> Floats:
    return np.zeros(round(seconds * RATE_HZ), np.float32)


def sine(hz: float, seconds: float, level_db: float = -20, phase: float = 0) -> Floats:
    angle = 2 * np.pi * hz * np.arange(round(seconds * RATE_HZ)) / RATE_HZ + phase
    return (np.sqrt(2) * 10 ** (level_db / 20) * np.sin(angle)).astype(np.float32)


def key_tone(
    key: str, seconds: float, level_db: float = -20, twist_db: float = 0, errors: tuple[float, float] = (0, 0)
) -> Floats:
    """`twist_db` is the column's level over the row's, and `errors` are shares of their frequencies."""
    row, column = divmod(KEYS.index(key), 4)
    low = sine(ROWS_HZ[row] * (1 + errors[0]), seconds, level_db)
    return low + sine(COLUMNS_HZ[column] * (1 + errors[1]), seconds, level_db + twist_db, phase=1)


def indication(tone_list: str, seconds: float, level_db: float = -20) -> Floats:
    """In Asterisk's notation: `425/500,0/500`, with + to mix, * to modulate and ! to play a part only once."""
    parts, texts = list[Floats](), tone_list.replace(" ", "").split(",")
    while texts and sum(map(len, parts)) < seconds * RATE_HZ:
        for text in texts:
            hz, sign, other_hz, ms = re.fullmatch(r"!?(\d+)([+*]?)(\d*)/?(\d*)", text).groups()
            length_s = int(ms) / 1000 if ms else seconds
            part = sine(int(hz), length_s, level_db)
            if sign == "+":
                part += sine(int(other_hz), length_s, level_db)
            elif sign == "*":
                part *= 1 + sine(int(other_hz), length_s, -4)  # 90% deep
            parts.append(part)
        texts = [text for text in texts if not text.startswith("!")]
    return np.concatenate([*parts, silence(seconds)])[: round(seconds * RATE_HZ)]


def countries() -> Iterator[tuple[str, str, str]]:
    """Country, kind and tone list, from Asterisk's table."""
    table = configparser.ConfigParser(inline_comment_prefixes=";", interpolation=None, strict=False)
    table.read(INDICATIONS)
    for country in table.sections():
        for name, kind in _KINDS.items():
            if name in table[country]:
                yield country, kind, table[country][name].split(";")[0]
