"""How the default model's heads do on hard audio: python -m tools.measure_network DATA [--split test]."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import parselmouth
import soxr
from scipy.signal import butter, sosfilt

import rtmeta
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import in_condition
from rtmeta.data.lines import excerpt
from rtmeta.data.signals import coloured_noise, find_onset, gain, unit_level
from rtmeta.data.vocal import vocal_noise, whisper
from tools.recipes.calls import LEFT_OUT
from tools.recipes.corpus import Clip, Corpus, recipe_parser
from tools.recipes.teachers import WIDE_HZ

LEVEL = gain(-26)


def _first(clips: list[Clip], per_speaker: int) -> list[Clip]:
    taken = Counter()
    return [c for c in clips if taken.update([(c.corpus, c.speaker)]) or taken[c.corpus, c.speaker] <= per_speaker]


def _voice(clip: Clip) -> np.ndarray:
    """Up to 4 s at 8 kHz and unit level, from 0.3 s before the speech."""
    samples = soxr.resample(clip.samples, WIDE_HZ, RATE_HZ)
    return unit_level(np.pad(samples, (2400, 0))[find_onset(samples) :][: 4 * RATE_HZ])


def _live(engine: rtmeta.Engine, samples: np.ndarray) -> rtmeta.Decision:
    stream = engine.stream()
    return stream.push(samples.astype(np.float32)) or stream.finish()


def _by_group(title: str, decisions: list[rtmeta.Decision], truth: list[str]) -> str:
    labels, truth = np.array([decision.label for decision in decisions]), np.array(truth)
    cells = [
        f"{group} {np.mean((own != group) & (own != 'unknown')):.1%} / {np.mean(own == 'unknown'):.1%} of {len(own)}"
        for group in sorted(set(truth))
        if len(own := labels[truth == group])
    ]
    claimed, answered = np.array([decision.confidence for decision in decisions]), labels != "unknown"
    excess = (
        f"; claims {claimed[answered].mean():.1%}, right {(labels == truth)[answered].mean():.1%}"
        if answered.any()
        else ""
    )
    return f"{title}, wrong / unknown: {', '.join(cells)}{excess}"


def measure(corpus: Corpus, split: str, model: str) -> Iterator[str]:
    engine, random, around = rtmeta.Engine(model), np.random.default_rng(0), corpus.surroundings(split)
    clips = [clip for clip in _first(corpus.clips(split), 1) if clip.age_group == "adult"]
    voices, genders = list(map(_voice, clips)), [clip.gender for clip in clips]

    def phone(samples: np.ndarray) -> np.ndarray:
        return in_condition(samples, "phone", random)

    def live(title: str, change: Callable[[np.ndarray], np.ndarray]) -> str:
        return _by_group(title, [_live(engine, change(voice)) for voice in voices], genders)

    def labelled_s(change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Rightly, for women and for men."""
        timelines = (engine.segment(change(voice), sample_rate=RATE_HZ) for voice in voices)
        found = [sum(s.end_s - s.start_s for s in t if s.label == g) for t, g in zip(timelines, genders, strict=True)]
        return np.bincount(np.equal(genders, "male"), found)

    def kept(
        title: str, line: Callable[[np.ndarray], np.ndarray], sound: Callable[[int], np.ndarray], db: float
    ) -> str:
        women, men = labelled_s(lambda voice: line(voice + sound(len(voice)) * gain(db))) / labelled_s(line)
        return f"{title}, share of the clean clips' rightly labelled time: female {women:.1%}, male {men:.1%}"

    def rumble(size: int) -> np.ndarray:
        return unit_level(sosfilt(butter(8, 120, fs=RATE_HZ, output="sos"), coloured_noise(random, size)))

    yield live("Phone", phone)
    yield kept("Rumble 10 dB over the voice", lambda samples: samples * LEVEL, rumble, 10)
    for snr_db in 5, 0:
        yield kept(f"Music at {snr_db} dB SNR", phone, lambda size: excerpt(random, around.music, size), -snr_db)
    wrong_rates = {
        "16 kHz taken for 8 kHz": lambda voice: soxr.resample(voice, RATE_HZ, WIDE_HZ) * LEVEL,
        "8 kHz taken for 16 kHz": lambda voice: soxr.resample(voice, WIDE_HZ, RATE_HZ) * LEVEL,
        "Stereo taken for mono": lambda voice: np.repeat(voice, 2) * LEVEL,
    }
    for title, change in wrong_rates.items():
        yield live(title, change)
        yield _by_group("  as files", [engine.analyze(change(voice), sample_rate=RATE_HZ) for voice in voices], genders)
    yield live("Simulated whispers", lambda voice: phone(whisper(random, voice)))
    noises = [_live(engine, phone(vocal_noise(random, voice, 3 * RATE_HZ))).label != "unknown" for voice in voices]
    yield f"Simulated coughs, laughs and sighs, labelled: {np.mean(noises):.1%}"
    for name in "noises", "events", "music":
        sounds = (excerpt(random, getattr(around, name), 5 * RATE_HZ, random.uniform(0.85, 1.15)) for _ in range(200))
        is_labelled = [_live(engine, phone(sound)).label != "unknown" for sound in sounds]
        yield f"Five seconds of {name}, labelled: {np.mean(is_labelled):.1%}"

    for corpus_name in LEFT_OUT:
        unmet = [clip for clip in corpus.clips(split) if clip.corpus == corpus_name]
        yield _by_group(corpus_name, [_live(engine, phone(_voice(c))) for c in unmet], [c.gender for c in unmet])
    if engine.model.spec.find("age", "labels"):
        age, aged = rtmeta.Engine(model, head="age"), [c for c in corpus.clips(split) if c.age_group != "teen"]
        own = [clip for clip in aged if clip.corpus == "speechocean762"]
        for title, group in ("Age, speechocean762", own), ("Age, all corpora", _first(aged, 3)):
            yield _by_group(title, [_live(age, phone(_voice(clip))) for clip in group], [c.age_group for c in group])
        ratios = []
        for voice in voices:
            praat, frames = (
                parselmouth.Sound(voice.astype(float), RATE_HZ).to_pitch(),
                engine.frames(phone(voice), sample_rate=RATE_HZ),
            )
            expected = np.array([praat.get_value_at_time(time_s) for time_s in frames.time_s])
            ratios.append((frames.pitch_hz / expected)[expected > 0])
        ratio = np.concatenate(ratios)
        off = np.abs(ratio[~np.isnan(ratio)] - 1)
        yield (
            f"Pitch by phone, on the frames that Praat calls voiced in the clean clip: {np.isnan(ratio).mean():.1%} "
            f"get none; of the rest {np.mean(off > 0.2):.1%} are over 20% off, the median {np.median(off):.1%}"
        )


if __name__ == "__main__":
    parser = recipe_parser(__doc__)
    parser.add_argument("--split", default="dev")
    parser.add_argument("--model", default="gender")
    args = parser.parse_args()
    for line in measure(Corpus(args.data, args.cache), args.split, args.model):
        print(line, flush=True)
