"""What the policies make of a ledger's log. Each reads the new rows when it is next asked."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayestrust.reputation import singh
from bayestrust.reputation.bayes import regimes
from bayestrust.reputation.bayes.filter import advance
from bayestrust.reputation.bayes.forecast import Asker, forecast, p_mirrored
from bayestrust.reputation.bayes.learning import learn, rows_learned_from
from bayestrust.reputation.bayes.model import Parameters
from bayestrust.reputation.follower import Follower
from bayestrust.reputation.log import OutcomeLog


class Question(NamedTuple):
    """Whose view of which providers. A newcomer, and a pair that has not met, get a spare code."""

    client: int
    providers: np.ndarray  # sorted
    pairs: np.ndarray  # the client's with each


class InheritedWeights(NamedTuple):
    """Reporters' weights in Models 1 and 2 after a log's first `outcomes`, whose order is lost."""

    outcomes: int
    reporter: np.ndarray  # as in `singh.CLIENT`
    tenths: np.ndarray


class BayesPolicy:
    """The posterior of the "bayes" model, and its learned parameters."""

    def __init__(self) -> None:
        self.follower = Follower(regimes.LAYOUT, "moment")
        self.parameters, self._learned = Parameters(), 0

    def follow(self, log: OutcomeLog, sizes: dict[str, int]) -> None:
        first, rows = self.follower.read(log), self.follower.rows
        due = rows_learned_from(len(rows))
        if due and rows["time"][0] == rows["time"][due - 1] < rows["time"][-1]:
            # Rates need a span of time, so go on to the first later row.
            due = bisect_right(rows["time"], rows["time"][0]) + 1
        if due != self._learned or first < due:
            self.parameters, self._learned = learn(rows[:due]), due
            self.follower.restart()
        self.follower.make_room(sizes)
        self.follower.catch_up(lambda beliefs, rows, _: advance(beliefs, self.parameters, rows))

    def mixtures(self, question: Question, now: float) -> np.ndarray:
        client, providers, pairs = question
        return forecast(self.follower.state, self.parameters, Asker(client), providers, pairs, now)

    def kinds(self, client: int, clients: int) -> np.ndarray:
        """For each of so many clients: P(honest), P(inverted) and P(failing), as one sees them."""
        beliefs = self.follower.state
        inverted, failing = self.parameters.inverted, self.parameters.failing
        own = beliefs.clients[client]
        mirrored = p_mirrored(beliefs, self.parameters, own) * (1 - failing)
        honest, mirrored, _ = regimes.kind_probabilities(mirrored, failing, own["inverted"], 0.0)
        mirrored /= honest + mirrored
        others = beliefs.clients[:clients]
        ratios = np.column_stack([np.zeros(clients), others["inverted"], others["failing"]])
        kinds = softmax(ratios + np.log([1 - inverted - failing, inverted, failing]), axis=1)
        return (1 - mirrored) * kinds + mirrored * kinds[:, [1, 0, 2]]


class CountingPolicies:
    """Models 1 and 2, and Beta reputation."""

    def __init__(self, acquainted: np.ndarray, inherited: InheritedWeights | None) -> None:
        self.follower = Follower(singh.LAYOUT, "time")
        self.acquainted, self.inherited = acquainted, inherited

    @property
    def counts(self) -> singh.Counts:
        return self.follower.state

    def follow(self, log: OutcomeLog, sizes: dict[str, int]) -> None:
        self.follower.read(log)
        self.follower.make_room(sizes)
        settled = 0 if self.inherited is None else self.inherited.outcomes
        if self.inherited is not None and not self.follower.done:
            clients = self.counts.clients[: len(self.inherited.reporter)]
            clients["reporter"], clients["tenths"] = self.inherited[1:]
        self.follower.catch_up(
            lambda counts, rows, at: singh.advance(counts, self.acquainted, rows, at >= settled)
        )

    def total_trust(self, question: Question, clients: int, model: int) -> np.ndarray:
        client, providers, pairs = question
        advice = singh.advised_trust(
            self.counts, self.acquainted, client, clients, providers, model
        )
        return self.counts.pairs["trust"][pairs, model] + advice

    def pooled_beta(self, question: Question) -> np.ndarray:
        """(successes + 1) / (outcomes + 2), counting everyone's outcomes alike."""
        pooled, asked = self.counts.providers, question.providers
        return (pooled["successes"][asked] + 1) / (pooled["outcomes"][asked] + 2)
