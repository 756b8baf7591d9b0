"""Search an archive of mono calls, in each of which a caller says 8 s and one of three agents the rest of a minute."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rtmeta.audio.recording import from_array
from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import in_condition
from rtmeta.data.lines import Surroundings, excerpt
from rtmeta.data.signals import gain
from rtmeta.speakers import Speakers, analyze, segment
from rtmeta.speakers.parties import parties
from rtmeta.speakers.recognizers import DEFAULT_RECOGNIZER, Embedding
from rtmeta.speakers.scoring import PartyScorer
from rtmeta.speakers.windows import windows
from rtmeta.triage.jobs import file_scores
from rtmeta.triage.searching import default_richness
from tools.recipes.corpus import Corpus, recipe_parser
from tools.speakers.conversations import spoken

AGENTS, _CALLS_EACH = 3, 10
_CALLER_S, _AGENT_S, _ENROLMENT_S = 8, 50, 30


@dataclass(frozen=True)
class Reader:
    gender: str
    enrolment: Floats
    speech: Floats
    """From other chapters."""


def readers(corpus: Corpus, split: str) -> list[Reader]:
    found = []
    for person in corpus.people(split):
        if person.corpus == "librispeech" and len(person.sessions) > 1:
            first, *others = (spoken(session).samples for session in person.sessions)
            enrolment = in_condition(first[: _ENROLMENT_S * RATE_HZ], "phone", np.random.default_rng(0))
            found.append(Reader(person.gender, enrolment, np.concatenate(others)))
    return found


def _call(random: Generator, agent: Reader, caller: Reader, around: Surroundings) -> Floats:
    turns = random.integers(1, 4)
    said = [
        np.split(
            excerpt(random, [reader.speech], seconds * RATE_HZ) * gain(random.uniform(-4, 4)),
            (np.cumsum(random.dirichlet(np.full(count, 4))) * seconds * RATE_HZ).astype(int)[:-1],
        )
        for reader, seconds, count in ((agent, _AGENT_S, turns + 1), (caller, _CALLER_S, turns))
    ]
    order = [said[number % 2][number // 2] for number in range(2 * turns + 1)]
    samples = np.concatenate([np.pad(turn, (0, random.integers(800, 5000))) for turn in order])
    noise = excerpt(random, around.noises, len(samples)) * gain(-random.uniform(18, 45))
    return in_condition(samples + noise, "phone", random)


def calls(people: list[Reader], around: Surroundings, seed: int) -> Iterator[tuple[int, int, Floats]]:
    """Each with its agent's and its caller's place among the people."""
    random = np.random.default_rng(seed)
    agents, callers = np.split(random.permutation(len(people)), [AGENTS])
    for caller in callers:
        for agent in random.choice(agents, _CALLS_EACH):
            yield agent, caller, _call(random, people[agent], people[caller], around)


def _enrolled(people: list[Reader], numbers: Sequence[int]) -> Speakers:
    voices = [[window.samples for window in windows(from_array(people[n].enrolment, RATE_HZ))] for n in numbers]
    return Speakers(tuple(map(str, numbers)), {DEFAULT_RECOGNIZER: Embedding().enroll(voices)})


def print_search(by_party: list[np.ndarray], callers: np.ndarray) -> None:
    """Every caller is searched for, first alone and then with all the others."""
    wanted = np.unique(callers)
    alone = np.array([[file_scores(rows[:, [n]], default_richness(1))[0] for n in wanted] for rows in by_party])
    is_theirs = callers[:, None] == wanted
    tops = np.take_along_axis(is_theirs, np.argsort(-alone, axis=0)[:_CALLS_EACH], axis=0)
    print(f"{len(callers)} calls. A caller's top ten right: {tops.mean():.2f}")
    print(f"Alone: {(alone > 0).sum()} rows at 0.5 or more, {is_theirs[alone > 0].mean():.0%} right")
    print(f"The most wrong ones in one search: {((alone > 0) & ~is_theirs).sum(axis=0).max()}")
    together = np.array([file_scores(rows[:, wanted], default_richness(len(wanted))) for rows in by_party])
    is_right = (wanted[together.argmax(axis=1)] == callers)[together.max(axis=1) > 0]
    print(f"All {len(wanted)} enrolled: {len(is_right)} rows at 0.5 or more, {is_right.mean():.0%} right")


def main() -> None:
    parser = recipe_parser(__doc__)
    parser.add_argument("--split", default="dev")
    args = parser.parse_args()
    corpus = Corpus(args.data, args.cache)
    people = readers(corpus, args.split)
    heard = list(calls(people, corpus.surroundings(args.split), 0))
    scorer = PartyScorer(_enrolled(people, range(len(people))))
    found = (parties(from_array(samples, RATE_HZ)) for *_, samples in heard)
    by_party = [np.array([scorer.match(party).in_whole_or_part() for party in each]) for each in found]
    print_search(by_party, np.array([caller for _, caller, _ in heard]))
    agents, outcomes, names = _enrolled(people, sorted({agent for agent, *_ in heard})), Counter(), Counter()
    for agent, caller, samples in heard[::5]:
        label = analyze(samples, sample_rate=RATE_HZ, exclude=agents).label
        outcomes["right" if label == people[caller].gender else label if label == "unknown" else "wrong"] += 1
        given = {stretch.speaker for stretch in segment(samples, agents, sample_rate=RATE_HZ)} & {*agents.names}
        names.update(calls=1, right=str(agent) in given, wrong=bool(given - {str(agent)}))
    print(f"The caller's label, with the agents left out: {dict(outcomes)}. Agents' names in turns: {dict(names)}")


if __name__ == "__main__":
    main()
