"""Queries against closed forms, and the coverage of their intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayestrust as bt

CONFOUNDED = {"G": [("z", "x"), ("z", "y"), ("x", "y")]}
pytestmark = pytest.mark.filterwarnings("ignore::bayestrust.DataWarning")


def test_a_query_has_the_quantiles_of_its_beta_posterior():
    rows = pd.DataFrame({"x": list("ppqq"), "y": ["ill", "well"] * 2, "n": [3, 17, 9, 5]})
    result = bt.compare_graphs(rows, {"G": [("x", "y")]}, count="n", mechanisms="basic")
    found = result.query("y", given={"x": "p"}, draws=20_000).set_index("value").loc["ill"]
    exact = stats.beta(3.5, 17.5)
    assert found.tolist() == pytest.approx([exact.mean(), *exact.interval(0.9)], abs=0.005)


def test_seeing_differs_from_doing():
    cells = pd.DataFrame(np.indices((2, 2, 2)).reshape(3, -1).T, columns=list("zxy"))
    z, x, y = cells.to_numpy().T
    chance = 0.5 * np.where(x == z, 0.8, 0.2) * stats.bernoulli.pmf(y, 0.2 + 0.6 * z - 0.1 * x)
    result = bt.compare_graphs(cells.assign(n=(1e6 * chance).round()), CONFOUNDED, count="n")
    for expected, found in [
        (0.58, result.query("y", given={"x": 1})),
        (0.4, result.query("y", do={"x": True})),
        (0.7, result.query("y", do={"x": 1}, given={"z": "yes"})),
        (0.35 / 0.4, result.query("z", do={"x": 1}, given={"y": 1})),
        (-0.1, result.effect("x", "y")),
        (-0.1, result.strengths()),
    ]:
        assert found["mean"].iloc[-1] == pytest.approx(expected, abs=0.002)


def test_continuous_queries_follow_the_normal_formulas():
    z, u, v = np.random.default_rng(0).normal(size=(3, 20_000))
    table = pd.DataFrame({"z": z, "x": 10 + z + u, "y": 2 * (z + u) - 3 * z + v})
    result = bt.compare_graphs(table, CONFOUNDED)
    for expected, found in [
        (4, result.query("y", do={"x": 12}, draws=200)),
        (1, result.query("y", given={"x": 12}, draws=200)),
        (1, result.query("z", given={"x": 12}, draws=200)),
        (-1, result.effect("z", "y", values=[0, 1], draws=200)),
        (2, result.strengths(draws=200).tail(1)),
    ]:
        assert found["mean"].item() == pytest.approx(expected, abs=0.06)
    with pytest.warns(bt.ConvergenceWarning, match="so unlikely"):
        result.query("z", given={"x": 20}, draws=100)


@pytest.mark.parametrize("form", ["probit", "heavy tails"])
def test_effect_intervals_cover_in_worlds_not_of_the_models_form(form):
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        z, slope = rng.integers(3, size=300), rng.normal()
        x = rng.random(300) < 0.25 + 0.25 * z
        if form == "probit":
            y = z - 1 + slope * x > rng.normal(size=300)
            truth = np.mean(special.ndtr(np.arange(-1, 2) + slope) - special.ndtr(np.arange(-1, 2)))
        else:
            y, truth = z**2 + slope * x + rng.standard_t(4, 300), slope
        result = bt.compare_graphs(pd.DataFrame({"z": z, "x": x, "y": y}), CONFOUNDED, draws=1000)
        row = result.effect("x", "y", draws=100).iloc[0]
        covered.append(row["lower"] < truth < row["upper"])
    assert 0.9 - 2.5 * 0.047 < np.mean(covered) < 1


def test_a_learned_graphs_effect_covers_a_strong_truth():
    rng, covered = np.random.default_rng(1), []
    for _ in range(40):
        z = rng.random(300) < 0.5
        x = rng.random(300) < 0.2 + 0.6 * z
        table = pd.DataFrame({"z": z, "x": x, "y": rng.random(300) < 0.05 + 0.6 * x + 0.3 * z})
        learned = bt.learn_graph(table, tiers=["z", "x", "y"], draws=400, n_jobs=1)
        row = learned.effect("x", "y", draws=400).iloc[0]
        covered.append(row["lower"] < 0.6 < row["upper"])
    assert np.mean(covered) > 0.9 - 2.5 * 0.047


def test_an_explanation_follows_from_the_weights():
    cells = pd.DataFrame(np.indices((2, 2, 2)).reshape(3, -1).T, columns=list("aby"))
    a, b, y = cells.to_numpy().T
    cells["n"] = (1e6 * stats.bernoulli.pmf(y, 1 - 0.9 * 0.5**a * 0.8**b)).round()
    result = bt.compare_graphs(cells, {"G": [("a", "y", 1), ("b", "y", 1)]}, count="n")
    found = result.explain("y", {"a": 1, "b": 1}).set_index("cause")
    assert found["mean"].tolist() == pytest.approx(np.array([0.5, 0.2, 0.1]) / 0.64, abs=0.002)
    assert found.loc["a", "necessary"] == pytest.approx(0.5 * 0.72 / 0.64, abs=0.002)
    assert result.explain("y", {"a": 0, "b": 0})["mean"].tolist() == pytest.approx([1])
    assert result.strengths()["mean"].tolist() == pytest.approx([0.5, 0.2], abs=0.002)
    for call, message in [
        (lambda: result.explain("y", {"a": 1}), "whether 'b' was present"),
        (lambda: result.query("y", do={"a": 2}), "'a' has no level 2"),
        (lambda: result.query("y", do={"a": 1}, given={"a": 1}), "only one of"),
        (lambda: result.query("w"), "not among the variables"),
        (lambda: result.query("y", do=["a"]), "must map variables"),
    ]:
        with pytest.raises(bt.InputError, match=message):
            call()
