"""Measure turns and live changes of speaker on assembled conversations, and diarization's speed and memory."""

import time
import tracemalloc

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtmeta import Engine
from rtmeta.core.grid import HOP_S
from rtmeta.core.resample import RATE_HZ
from rtmeta.tasks.clustering import Numbers, totals_by
from rtmeta.tasks.turns import DEFAULT_MAX_SPEAKERS
from rtmeta.tasks.voices import bundled_voice_space
from tools.recipes.corpus import Corpus, recipe_parser
from tools.speakers.changes import score_changes
from tools.speakers.conversations import INTERJECTION_HOPS
from tools.speakers.trials import Trial, confused_share, hear, held_out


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


def main() -> None:
    parser = recipe_parser(__doc__)
    parser.add_argument("--split", default="dev")
    args = parser.parse_args()
    space, trials = bundled_voice_space(), hear(held_out(Corpus(args.data, args.cache), args.split))
    print("| Speakers | Conversations | `max_speakers` | Confused, % | Count right, % | Interjections found, % |")
    groups = {
        "1": [t for t in trials if t.size == 1],
        "2 of one gender": [t for t in trials if t.size == 2 and t.conversation.is_one_gender],
        "A woman and a man": [t for t in trials if t.size == 2 and not t.conversation.is_one_gender],
        "3 or 4": [t for t in trials if t.size > 2],
    }
    for name, group in groups.items():
        for most in (4 if group[0].size > 2 else 2, DEFAULT_MAX_SPEAKERS):
            found = [(trial, trial.blocks.speakers(space, most)) for trial in group]
            shares = np.mean([(confused_share(t, each), each.max() + 1 == t.size) for t, each in found], axis=0)
            brief = [is_found for pair in found for is_found in interjections_found(*pair)]
            cells = [f"{100 * share:.0f}" for share in shares] + [f"{100 * np.mean(brief):.0f}" if brief else ""]
            print(f"| {name} | {len(group)} | {most} | {' | '.join(cells)} |")
    print(score_changes(trials, space))
    engine, talk = Engine(), next(trial.conversation.samples for trial in trials if trial.size == 2)
    for minutes in (1, 1, 18, 180):  # The first loads the code.
        samples = np.resize((talk * 32767).astype(np.int16), minutes * 60 * RATE_HZ)
        tracemalloc.start()
        started_s = time.process_time()
        engine.segment(samples, sample_rate=RATE_HZ, diarize=True)
        speed, peak_mb = minutes * 60 / (time.process_time() - started_s), tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{minutes} minutes: {speed:,.0f} times real time, peak allocation {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
