import itertools
import subprocess
import sys
from math import log

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayestrust as bt
from bayestrust.causal import Beta, SparseStrong, classical_measures
from tests.causal.worlds import REFERENCE, human_correlations, tables

TABLE = [[6, 2], [4, 4]]


def trials_of(table):
    cells = np.repeat(np.arange(4), np.ravel(table))
    return pd.DataFrame({"drug": cells < 2, "rash": cells % 2 == 0})


@pytest.mark.parametrize("kind", ["generative", "preventive"])
def test_matches_rational_arithmetic(kind):
    exact = pd.read_csv(REFERENCE / "support_exact.csv")
    assert np.abs(bt.causal_support(tables(exact), kind) - exact[kind]).max() < 1e-9


def test_matches_published_values():
    rows = pd.read_csv(REFERENCE / "support_published.csv")
    for kind, column in [("generative", "pub_noisy_or"), ("preventive", "pub_noisy_and_not")]:
        assert np.abs(bt.causal_support(tables(rows), kind) - rows[column]).max() < 0.03


def test_every_branch_matches_the_plain_sum():
    def plain(a, b, c, d):
        n, j = a + b + 1, np.arange(a + 1)
        choose = -np.log(n + 1) - special.betaln(j + 1, n - j + 1)
        terms = special.logsumexp(choose + special.betaln(c + j + 1, d + n - j))
        return special.betaln(a + 1, b + 1) + terms - special.betaln(a + c + 1, b + d + 1)

    cells = list(itertools.product([0, 1, 9, 65, 2000], repeat=4))
    found = bt.causal_support(np.reshape(cells, (-1, 2, 2)))
    assert np.abs(found - [plain(*cell) for cell in cells]).max() < 1e-9


def test_a_billion_trials_match_closed_forms_and_quadrature():
    n = 10**9
    harmonic = special.digamma(n + 2) + np.euler_gamma
    assert bt.causal_support([[n, 0], [0, 0]]) == pytest.approx(log(harmonic), abs=1e-9)
    assert bt.causal_support([[0, n], [5, 7]]) == pytest.approx(-log(n + 1), abs=1e-9)
    # With equal rates the posterior is a Gaussian cut in half by the boundary.
    half_gaussian = 0.5 * log(2 * np.pi * 0.25 / n)
    assert bt.causal_support([[n, n], [n, n]]) == pytest.approx(half_gaussian, abs=1e-4)
    batch = np.reshape(list(itertools.product([0, 3e4, n], repeat=4)), (-1, 2, 2))
    by_quadrature = bt.causal_support(batch, prior=Beta(1, 1))
    assert np.abs(bt.causal_support(batch) - by_quadrature).max() < 2e-6


def published_density(kind, w0, w1, alpha=5, beta=20):
    if kind == "generative":
        sparse = np.exp(-alpha * w0 - alpha * (1 - w1)) + np.exp(-alpha * (1 - w0) - alpha * w1)
        return np.exp(-beta * (1 - w1)) * sparse, np.exp(-alpha * w0) + np.exp(-alpha * (1 - w0))
    common = np.exp(-alpha * (1 - w0))
    sparse = np.exp(-alpha * (1 - w1)) + np.exp(-alpha * w1)
    return np.exp(-beta * (1 - w1)) * common * sparse, common


@pytest.mark.parametrize("kind", ["generative", "preventive"])
@pytest.mark.parametrize("beta", [0, 20])
def test_sparse_and_strong_matches_its_published_density(kind, beta):
    nodes, mass = special.roots_sh_legendre(60)
    w0, w1 = np.meshgrid(nodes, nodes, indexing="ij")
    with_edge, without = (
        np.outer(mass, mass) * p for p in published_density(kind, w0, w1, 5, beta)
    )
    p = w0 + w1 - w0 * w1 if kind == "generative" else w0 * (1 - w1)
    edge = np.average(p**6 * (1 - p) ** 2 * w0**3 * (1 - w0) ** 5, weights=with_edge)
    none = np.average(w0**9 * (1 - w0) ** 7, weights=without)
    found = bt.causal_support([[6, 2], [3, 5]], kind, prior=SparseStrong(5, beta))
    assert found == pytest.approx(log(edge / none), abs=1e-9)


def test_a_spiked_beta_prior_matches_scipy():
    def given(w1):
        def likelihood(w0):
            return (w0 * (1 - w1)) ** 2 * (1 - w0 * (1 - w1)) ** 6 * w0**4 * (1 - w0) ** 4

        return integrate.quad(likelihood, 0, 1, weight="alg", wvar=(-0.5, 2))[0]

    edge = integrate.quad(given, 0, 1, weight="alg", wvar=(-0.8, -0.3))[0] / special.beta(0.2, 0.7)
    found = bt.causal_support([[2, 6], [4, 4]], "preventive", prior=Beta(0.2, 0.7, (0.5, 3)))
    assert found == pytest.approx(log(edge / given(0)), abs=1e-8)


def test_batches_keep_their_shape_for_any_number_of_workers():
    batch = np.random.default_rng(0).integers(0, 20_000, (3, 700, 2, 2))
    found = bt.causal_support(batch, "preventive", n_jobs=2)
    assert np.array_equal(found, bt.causal_support(batch[..., ::-1], n_jobs=1))
    assert found[2, 699] == bt.causal_support(batch[2, 699], "preventive")
    assert bt.causal_support(np.empty((0, 2, 2))).shape == (0,)


def test_crosstabs_are_read_by_their_labels():
    table = [[7, 2], [3, 5]]
    trials, expected = trials_of(table), bt.causal_support(table)
    words = trials.map({True: "Yes", False: "no"}.get)
    for frame in [
        pd.crosstab(trials["drug"], trials["rash"]),
        pd.crosstab(trials["drug"].astype(int), trials["rash"].astype(int)),
        pd.crosstab(trials["drug"], trials["rash"], margins=True),
        pd.crosstab(words["drug"], words["rash"]),
        trials.value_counts().unstack(),
        pd.DataFrame(table),
        pd.DataFrame(table[::-1], index=["no drug", "drug"], columns=["rash", "no rash"]),
        trials.rename(columns={"drug": "cause", "rash": "effect"}),
    ]:
        assert bt.causal_support(frame) == expected
    assert bt.causal_support([pd.crosstab(words["drug"], words["rash"])] * 2)[1] == expected
    for frame in [trials, words, pd.crosstab(trials["rash"], trials["drug"])]:
        assert bt.causal_support(frame, cause="drug", effect="rash") == expected


def test_a_crosstab_may_lack_a_value():
    trials = trials_of([[8, 0], [8, 0]])
    found = bt.causal_support(pd.crosstab(trials["drug"], trials["rash"]))
    assert found == bt.causal_support([[8, 0], [8, 0]])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[6, -2], [4, 4]], r"table\[0, 1\] is -2"),
        ([[[1, 1], [1, 1]], [[1, 1], [0.5, 1]]], r"table\[1, 1, 0\] is 0.5"),
        ([[6, 2], [4, np.nan]], r"table\[1, 1\] is nan"),
        ([6, 2, 4, 4], r"shape \(4,\)"),
        ([[6, 2], [4]], "must hold counts"),
        ([[6, 2], [4, 1e12]], "past the limit"),
        (pd.DataFrame(TABLE, index=["drug", "placebo"]), "which of the row labels"),
        (trials_of(TABLE), "cause= and effect="),
        (pd.DataFrame({"cause": [1, 0], "effect": [1, 0], "count": [5, 5]}), "count column"),
    ],
)
def test_bad_tables_name_the_place(table, message):
    with pytest.raises(bt.InputError, match=message):
        bt.causal_support(table)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Beta(0, 1), "each shape"),
        (lambda: Beta(1, 1, background=3), "background must be a pair"),
        (lambda: SparseStrong(alpha=-1), "alpha"),
        (lambda: bt.causal_support(TABLE, prior="uniform"), "prior must be"),
        (lambda: bt.causal_support(TABLE, "noisy-or"), "kind must be"),
    ],
)
def test_bad_priors_and_kinds_are_refused(attempt, message):
    with pytest.raises(bt.InputError, match=message):
        attempt()


@pytest.mark.parametrize("words", [("Y", "n"), ("TRUE", "false"), ("present", " absent"), "10"])
def test_trials_may_be_words(words):
    trials = trials_of(TABLE).map({True: words[0], False: words[1]}.get)
    assert bt.causal.count_trials(trials, "drug", "rash").tolist() == TABLE


def test_classical_measures():
    found = classical_measures([[[2, 6], [6, 2]], [[0, 8], [0, 8]]], "preventive")
    chi_square = stats.chi2_contingency([[2, 6], [6, 2]], correction=False).statistic
    assert found.iloc[0].tolist() == pytest.approx([-0.5, 2 / 3, chi_square])
    assert found.iloc[1].isna().tolist() == [False, True, True]


def test_correlations_with_human_judgments():
    expected = [[0.968, 0.889, 0.872, 0.889], [0.922, 0.800, 0.895, 0.790]]
    assert human_correlations().to_numpy() == pytest.approx(np.array(expected), abs=0.001)


def test_one_support_loads_nothing_heavy():
    code = (
        "import sys, bayestrust as bt; bt.causal_support([[6, 2], [4, 4]]);"
        "print(list({'pymc', 'pandas', 'networkx', 'scipy.special',"
        " 'bayestrust.causal.evidence.gauss'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_rows_labelled_0_and_1_are_read_by_their_labels():
    table = pd.DataFrame({"no": [4, 2], "yes": [4, 6]})  # its index cannot be told from positions
    with pytest.warns(bt.DataWarning, match="read as absent and present"):
        assert bt.causal_support(table) == bt.causal_support([[6, 2], [4, 4]])
