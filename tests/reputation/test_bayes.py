import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bayestrust.reputation import Ledger
from bayestrust.reputation.bayes.messages import CHANGE, ReporterMessages, forward
from bayestrust.reputation.bayes.segments import Segments
from bayestrust.reputation.grid import CELLS, CHANCES, central_interval
from bayestrust.reputation.statistics import NONE


def outcomes(rng, chances, rounds, liars=0):
    """Every client tries every provider each round. The last `liars` report the opposite."""
    _, client, provider = np.indices((rounds, *chances.shape)).reshape(3, -1)
    success = rng.random(len(client)) < chances[client, provider]
    success ^= client >= len(chances) - liars
    return pd.DataFrame({"client": client, "provider": provider, "level": success})


def by_provider(ledger, client):
    return ledger.rank(client).table.set_index("provider").sort_index()


@pytest.mark.parametrize(("successes", "failures"), [(1, 0), (7, 3), (30, 30)])
def test_a_short_history_is_near_jeffreys_posterior(successes, failures):
    levels = np.random.default_rng(0).permutation([True] * successes + [False] * failures)
    row = Ledger(pd.DataFrame({"provider": "x", "level": levels})).rank().table.iloc[0]
    exact = stats.beta(successes + 0.5, failures + 0.5)
    expected = [exact.mean(), *exact.interval(0.9)]
    assert row[["mean", "lower", "upper"]].tolist() == pytest.approx(expected, abs=0.03)


def test_intervals_of_the_grid_match_the_beta_distribution():
    lower, upper = central_interval((CHANCES**6 * (1 - CHANCES) ** 2)[None].astype(float), 0.8)
    assert [*lower, *upper] == pytest.approx(stats.beta(6.5, 2.5).interval(0.8), abs=0.003)


def test_the_forward_algorithm_agrees_with_summing_over_every_set_of_changes():
    rng, count, clients = np.random.default_rng(0), 6, 4
    likelihood = rng.gamma(1, size=(count, CELLS)).astype(np.float32)
    likelihood /= likelihood.mean(axis=1, keepdims=True)
    segments = Segments(
        start=np.array([0, count]),
        reporter=rng.integers(clients, size=count),
        end_time=1.5 + np.cumsum(rng.uniform(0, 0.03, count)),
        change_factor=rng.uniform(size=count),
        likelihood=likelihood,
        prior=2 * CHANCES[None],
    )
    segments.change_factor[0] = 1
    types, outlier_share, change_rate, if_failing = rng.dirichlet([1, 1, 1], clients), 0.1, 50, 0.7
    messages = ReporterMessages(
        type_likelihood=types,
        to_type=np.full((count, 3), if_failing),
        type_shares=np.ones(3),
        rates=np.array([outlier_share, change_rate]),
        outlier_density=np.ones((1, CELLS), np.float32),
        predicted=np.empty((count, CELLS)),
        emission=np.empty((count, CHANGE + 1)),
    )
    density = np.empty((1, CELLS))
    log_evidence = forward(segments, messages, 0, NONE, 1.0, density)

    honest, inverted, failing = types[segments.reporter].T[..., None]
    emitted = (1 - outlier_share) * (honest * likelihood + inverted * likelihood[:, ::-1])
    emitted += outlier_share * (honest + inverted) + if_failing * failing
    time = segments.end_time
    odds = change_rate * segments.change_factor[1:] * np.diff(time) / time[:-1]
    joint = np.zeros(CELLS)
    for changes in itertools.product([0, 1], repeat=count - 1):
        parts = np.split(emitted, np.flatnonzero(changes) + 1)
        *past, last = (segments.prior[0] * part.prod(axis=0) for part in parts)
        weight = np.prod(odds ** np.array(changes) / (1 + odds))
        joint += weight * np.prod([part.mean() for part in past]) * last
    assert log_evidence == pytest.approx(np.log(joint.mean()), abs=1e-5)
    assert density[0] == pytest.approx(joint / joint.mean(), rel=1e-4)


@pytest.mark.parametrize(
    ("clients", "rounds", "liars", "spread"),
    [(1, 30, 0, 0), (1, 600, 0, 0), (10, 8, 0, 0), (10, 8, 3, 0), (20, 20, 0, 1.0)],
    ids=["alone", "long", "advised", "liars", "served-unequally"],
)
def test_probabilities_and_intervals_are_calibrated(clients, rounds, liars, spread):
    rng, tables = np.random.default_rng(5), []
    for _ in range(25):
        logit = stats.logistic.ppf(rng.uniform(0.02, 0.98, 12))
        chances = stats.logistic.cdf(logit + spread * rng.normal(size=(clients, 12)))
        ledger = Ledger(outcomes(rng, chances, rounds, liars))
        tables.append(by_provider(ledger, 0).assign(chance=chances[0]))
    rows = pd.concat(tables, ignore_index=True)
    assert 0.84 < rows["chance"].between(rows["lower"], rows["upper"]).mean() < 0.97
    gaps = (rows["mean"] - rows["chance"]).groupby(pd.qcut(rows["mean"], 3)).mean()
    # The prior favours extreme chances, which these uniform ones are not.
    assert gaps.abs().max() < 0.07


@pytest.mark.parametrize("liars", [4, 6])
def test_liars_are_found_even_as_a_majority(liars):
    chances = np.tile([0.95, 0.9, 0.1, 0.6], (10, 1))
    ledger = Ledger(outcomes(np.random.default_rng(0), chances, 8, liars))
    advisers = ledger.advisers(0).set_index("adviser").sort_index()
    assert (advisers["p_inverted"] > 0.9).tolist() == (advisers.index >= 10 - liars).tolist()
    for liar in range(10 - liars, 10):
        ledger.record(liar, 4, False)
    assert by_provider(ledger, 0).loc[4, "mean"] > 0.75


def test_a_change_is_noticed_from_a_few_reports_and_one_failure_is_not_a_change():
    # Who failed by chance, and how lately, moves these means: hence the median of several pasts.
    rng, means = np.random.default_rng(0), np.empty((9, 6))
    for past in means:
        ledger = Ledger(outcomes(rng, np.full((20, 1), 0.98), 50))
        for failures, client in enumerate([1, 2, 3, 4, 5, 0]):
            ledger.record(client, 0, False)
            past[failures] = by_provider(ledger, 0).loc[0, "mean"]
    after_one, *_, after_five, after_own = np.median(means, axis=0)
    assert after_one > 0.9
    assert after_five < 0.7
    assert after_own < 0.3


def test_one_loud_client_seldom_outvotes_many():
    rng, resisted = np.random.default_rng(0), []
    praise = pd.DataFrame({"client": ["shill"] * 300, "provider": 0, "level": "H"})
    for _ in range(40):
        ledger = Ledger(outcomes(rng, np.tile([0.05, 0.9], (10, 1)), 5))
        ledger.extend(praise)
        resisted.append(ledger.choose() == ledger.choose(0) == 1)
    # The praise may be read as a change in the provider, so the rate is about 0.82 and not 1. Its
    # standard error here is 0.06.
    assert np.mean(resisted) > 0.6


def test_a_client_who_fails_everywhere_learns_it_and_misleads_nobody():
    chances = np.full((10, 5), 0.95)
    chances[0] = 0
    ledger = Ledger(outcomes(np.random.default_rng(0), chances, 6))
    ledger.record(1, 5, True)
    assert by_provider(ledger, 0).loc[5, "mean"] < 0.4
    assert by_provider(ledger, 1)["mean"][:5].min() > 0.85


def test_middle_levels_do_not_hide_a_reliable_provider():
    log = pd.DataFrame({"provider": "x", "level": ["M"] * 60})
    assert Ledger(log).rank().table.loc[0, "mean"] > 0.97
