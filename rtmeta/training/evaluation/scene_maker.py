"""What an evaluation adds to each recording."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rtmeta.core.compiled import Floats
from rtmeta.core.decision import DEFAULT_MIN_LEVEL_DB
from rtmeta.core.errors import OptionError
from rtmeta.data.conditions import PHONE_LEVEL_DB, in_condition
from rtmeta.data.manifest import Manifest
from rtmeta.data.recordings import Paths, load_noises, load_voice, voice_onset
from rtmeta.data.scenes import SCENES, WITH_OTHER_VOICE, Scene, make_scene
from rtmeta.data.signals import gain, unit_level

_OTHER_SPEAKERS_PER_LABEL = 12
_QUIET_DB = DEFAULT_MIN_LEVEL_DB + 6  # The floor is on the telephone band alone.


def load_other_voices(paths: Paths, manifest: Manifest, channel: int | None) -> list[tuple[str, Floats]]:
    """Speakers and their speech: from `paths`, or else from some of each label's speakers in the manifest."""
    voices = [("", samples) for samples in load_noises(paths)]
    for label in () if voices else manifest.labels:
        speakers = list({manifest.unit(entry): entry for entry in manifest.entries if entry.label == label}.items())
        step = -(-len(speakers) // _OTHER_SPEAKERS_PER_LABEL)
        voices += [(speaker, load_voice(entry, channel)) for speaker, entry in speakers[::step]]
    return [(speaker, samples[onset:]) for speaker, samples in voices if (onset := voice_onset(samples)) is not None]


@dataclass
class SceneMaker:
    noises: Sequence[Floats]
    other_voices: Sequence[tuple[str, Floats]]
    amplified: int = 0
    """How many recordings so far were too quiet for a live stream to answer as they are."""

    def _audible(self, voice: Floats) -> Floats:
        levelled = unit_level(voice)
        if not voice.any() or np.abs(voice).max() >= np.abs(levelled).max() * gain(_QUIET_DB):
            return voice
        self.amplified += 1
        return levelled * gain(PHONE_LEVEL_DB)

    def scenes(self, voice: Floats, speaker: str, conditions: Sequence[str]) -> Iterator[Scene]:
        onset = voice_onset(voice) or 0
        others = [samples for other, samples in self.other_voices if other != speaker]
        for condition in conditions:
            if condition in WITH_OTHER_VOICE and not others:
                raise OptionError(f"{condition} needs a second voice: list more speakers, or see --other-voice")
            # Seeded by the sound, so that a recording meets the same noise whatever else is listed.
            random = np.random.default_rng(zlib.crc32(voice.data))
            if condition in SCENES:
                yield make_scene(condition, voice[onset:], others, random)
            elif condition == "recorded":
                yield Scene(self._audible(voice), onset)
            else:
                yield Scene(in_condition(voice, condition, random, self.noises), onset)
