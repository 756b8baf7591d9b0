"""Measure turns and live changes of speaker on assembled and real conversations, and diarization's speed and memory."""

import time
import tracemalloc
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtmeta import Engine
from rtmeta.core.compiled import Floats
from rtmeta.core.grid import HOP_S
from rtmeta.core.resample import RATE_HZ
from rtmeta.tasks.clustering import Numbers, totals_by
from rtmeta.tasks.turns import find_overlaps, find_speakers
from rtmeta.tasks.voices import VoiceSpace, bundled_voice_space
from tools.recipes.corpus import Corpus, recipe_parser
from tools.speakers.changes import score_changes
from tools.speakers.conversations import INTERJECTION_HOPS, Conversation, annotated
from tools.speakers.trials import Trial, assembled, confused_share, hear, live_frames


def interjections_found(trial: Trial, speakers: Numbers) -> list[bool]:
    """Whether most of each went to its speaker."""
    found_as = dict(zip(*linear_sum_assignment(totals_by(trial.alone_s, speakers).T, maximize=True), strict=True))
    blocks, found = trial.blocks, []
    for speaker, at, hops in trial.conversation.turns:
        if hops == INTERJECTION_HOPS and trial.size > 1:
            is_theirs = (blocks.end_s > at * HOP_S) & (blocks.start_s < (at + hops) * HOP_S)
            given_s = trial.alone_s[is_theirs & (speakers == found_as.get(speaker)), speaker].sum()
            found.append(given_s > trial.conversation.is_speaking[speaker, at : at + hops].sum() * HOP_S / 2)
    return found


def overlap_figures(trials: Sequence[Trial], space: VoiceSpace) -> str:
    true_s = marked_s = right_s = 0.0
    for trial in trials:
        speakers = find_speakers(trial.blocks, space, trial.size)
        is_marked = find_overlaps(trial.blocks, speakers, space.overlap_threshold) >= 0
        true_s, marked_s = true_s + trial.overlap_s.sum(), marked_s + trial.blocks.speech_s[is_marked].sum()
        right_s += trial.overlap_s[is_marked].sum()
    return f"of {true_s:.0f} s of overlap {right_s:.0f} are marked, and {marked_s - right_s:.0f} s besides"


def real_figures(conversations: Sequence[Conversation], is_limited: bool) -> tuple[float, float]:
    """The confused and the covered share of the time in which one person speaks, through `Engine.segment`."""
    engine, totals = Engine(), np.zeros(3)
    for conversation in conversations:
        truth, shared = conversation.is_speaking, defaultdict(float)
        alone, limit = truth & (truth.sum(axis=0) == 1), len(truth) if is_limited else None
        for each in engine.segment(conversation.samples, sample_rate=RATE_HZ, diarize=True, max_speakers=limit):
            if each.speaker:
                shared[each.speaker] += alone[:, round(each.start_s / HOP_S) : round(each.end_s / HOP_S)].sum(axis=1)
        hops = np.reshape(list(shared.values()), (-1, len(truth)))
        totals += hops[linear_sum_assignment(hops, maximize=True)].sum(), hops.sum(), alone.sum()
    return 1 - totals[0] / totals[1], totals[1] / totals[2]


def main() -> None:
    parser = recipe_parser(__doc__)
    parser.add_argument("--split", default="dev")
    parser.add_argument("--speed", action="store_true", help="also time three hours")
    args = parser.parse_args()
    space, talks = bundled_voice_space(), assembled(Corpus(args.data, args.cache), args.split)
    trials = hear(talks)
    print("| Speakers | Conversations | `max_speakers` | Confused, % | Count right, % | Interjections found, % |")
    groups = {
        "1": [t for t in trials if t.size == 1],
        "2 of one gender": [t for t in trials if t.size == 2 and t.conversation.is_one_gender],
        "A woman and a man": [t for t in trials if t.size == 2 and not t.conversation.is_one_gender],
        "3 or 4": [t for t in trials if t.size > 2],
    }
    for (name, group), is_limited in product(groups.items(), (True, False)):
        found = [(t, find_speakers(t.blocks, space, max(2, t.size) if is_limited else None)) for t in group]
        shares = np.mean([(confused_share(t, each), each.max() + 1 == t.size) for t, each in found], axis=0)
        brief = [is_found for pair in found for is_found in interjections_found(*pair)]
        cells = [f"{100 * share:.0f}" for share in shares] + [f"{100 * np.mean(brief):.0f}" if brief else ""]
        limit = ("2" if group[0].size < 3 else "Their number") if is_limited else "None"
        print(f"| {name} | {len(group)} | {limit} | {' | '.join(cells)} |")
    print(overlap_figures(trials, space), score_changes(talks, live_frames(talks), space), sep="\n")
    for source, real in annotated(args.data / "conversations").items():
        (limited, covered), (free, _) = real_figures(real, True), real_figures(real, False)
        print(f"{source}: {limited:.1%} confused, or {free:.1%} with no limit; {covered:.0%} covered")
        _, noticed, false = score_changes(real, live_frames(real), space)
        print(f"  {overlap_figures(hear(real), space)}; {noticed:.0%} of changes, {false:.1f} false in five minutes")
    if args.speed:
        print_speed(next(trial.conversation.samples for trial in trials if trial.size == 2))


def print_speed(talk: Floats) -> None:
    engine = Engine()
    for minutes in (1, 18, 180):
        samples = np.resize((talk * 32767).astype(np.int16), minutes * 60 * RATE_HZ)
        tracemalloc.start()  # It slows the work, so that is timed apart.
        engine.segment(samples, sample_rate=RATE_HZ, diarize=True)
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        started_s = time.process_time()
        engine.segment(samples, sample_rate=RATE_HZ, diarize=True)
        speed = minutes * 60 / (time.process_time() - started_s)
        print(f"{minutes} minutes: {speed:,.0f} times real time, peak allocation {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
