"""Choose each phrase's label in the light of its neighbours: a Viterbi search that answers as it goes."""

from rtmeta.tasks.phrases import Phrase

_MAX_WAITING_PHRASES = 64


class Smoother:
    """Holds phrases back until every path that could still win agrees on them."""

    def __init__(self, labels: int) -> None:
        self._costs = [0.0] * labels
        self._waiting: list[Phrase] = []
        # With one cost for any change, the best path to a label is a run of it that branches off an earlier best path.
        self._paths: list[tuple[int, ...]] = [()] * labels

    def add(self, phrase: Phrase, label_costs: list[float], change_cost: float) -> list[tuple[Phrase, int]]:
        """Returns the phrases whose labels are now settled."""
        best_path, costs, paths = self._paths[self._costs.index(0.0)], [], []
        for label, cost in enumerate(self._costs):
            stays = cost < change_cost
            paths.append((self._paths[label] if stays else best_path) + (label,))
            costs.append((cost if stays else change_cost) + label_costs[label])
        least = min(costs)
        self._costs, self._paths = [cost - least for cost in costs], paths
        self._waiting.append(phrase)
        if len(self._waiting) > _MAX_WAITING_PHRASES:
            return self.flush()
        first, last = min(paths), max(paths)
        settled: list[tuple[Phrase, int]] = []
        while (label := first[len(settled)]) == last[len(settled)]:  # Where these two agree, so do all between them.
            settled.append((self._waiting.pop(0), label))
        if settled:
            self._paths = [path[len(settled) :] for path in paths]
        return settled

    def likeliest(self) -> list[tuple[Phrase, int]]:
        """The waiting phrases, with the labels that they would get now."""
        return list(zip(self._waiting, self._paths[self._costs.index(0.0)], strict=True))

    def flush(self) -> list[tuple[Phrase, int]]:
        settled, self._waiting, self._paths = self.likeliest(), [], [()] * len(self._costs)
        return settled
