"""Exported graphs, and hand-written models in a comparison."""

import runpy
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special

import bayestrust as bt
from bayestrust.causal import SparseStrong, compare_models, estimate_cause
from bayestrust.causal.pymc.normalisation import normalising_offsets
from tests.causal.worlds import correlated_causes, draw_from, star

GALLERY = Path(__file__).parents[2] / "models"
# The sd over seeds of a small model's log evidence, from four chains of 1,000 particles. The error
# that four chains state has three degrees of freedom, and is too noisy to be a test's bound.
SMC_SD = 0.03
SEVEN = np.arange(10) < 7
pytestmark = pytest.mark.filterwarnings("ignore::bayestrust.ConvergenceWarning")


def coin(observed=SEVEN, n=None, name="e"):
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1)
        if n is None:
            pm.Bernoulli(name, p, observed=observed)
        else:
            pm.Binomial(name, n, p, observed=observed)
    return model


@pytest.mark.parametrize("chains", [1, 2, 4])
def test_seven_of_ten_by_smc(chains, tmp_path):
    result = compare_models({"binomial": coin(7, n=10)}, chains=chains, particles=1000)
    result.save(tmp_path / "smc.nc")
    value, error, _ = bt.load(tmp_path / "smc.nc").table.iloc[0]
    # SMC does no worse than one importance sample from the prior, whose error is known.
    sd = np.sqrt((special.beta(15, 7) / special.beta(8, 4) ** 2 - 1) / (1000 * chains))
    assert abs(value - special.betaln(8, 4)) < 3.5 * sd
    # The stated error is a sample's sd, widened by Student's t.
    widest = {2: 6.5 * 3.5 * sd, 4: 1.7 * 2.5 * sd}
    assert np.isnan(error) if chains == 1 else 0 < error < widest[chains]


def test_an_exported_graph_agrees_with_its_own_evidence():
    rng = np.random.default_rng(4)
    trials = draw_from(star([1, -1]), 60, rng, **correlated_causes(2, 60, rng))
    forced = {"c0": True, "c1": True, "e": trials.index < 5}
    exported = bt.compare_graphs(trials, {"G": star([1, -1])}, interventions=forced).to_pymc("G")
    result = bt.compare_graphs(
        trials, {"G": star([1, -1]), "SMC": exported}, interventions=forced, particles=1000
    )
    gap, error = result.bayes_factor("G", "SMC")
    assert abs(gap) < 4 * SMC_SD
    assert 0 < error < 6 * SMC_SD
    assert bool(result.unresolved) == (abs(gap) <= 3 * error)
    assert "scored as single trials" in repr(result)


@pytest.mark.parametrize(
    ("kind", "prior"), [("generative", bt.causal.Uniform()), ("preventive", SparseStrong(3, 2))]
)
def test_the_support_model_agrees_with_the_fast_path(kind, prior):
    result = estimate_cause([[6, 2], [4, 4]], kind, prior=prior)
    nodes, mass = special.roots_sh_legendre(14)

    def posterior(graph):
        """The model's own density, summed over a Gauss rule."""
        model = result.to_pymc(graph)
        logp = model.compile_fn(
            model.logp(jacobian=False), mode="FAST_COMPILE", point_fn=False, inputs=model.value_vars
        )
        cells = np.array(list(np.ndindex(*[len(nodes)] * len(model.free_RVs))))
        values = np.exp([logp(*point) for point in special.logit(nodes[cells])])
        return nodes[cells], values * mass[cells].prod(axis=1)

    (points, edge), (_, none) = posterior("edge"), posterior("no edge")
    assert np.log(edge.sum() / none.sum()) == pytest.approx(result.support, abs=1e-7)
    means = result.table.xs("edge", level="graph")["mean"][["background", "strength"]]
    assert edge @ points / edge.sum() == pytest.approx(means.to_numpy(), abs=1e-7)


def other_likelihood(distribution, **parameters):
    with pm.Model() as model:
        distribution("e", pm.HalfNormal("m"), observed=SEVEN.astype(int), **parameters)
    return model


def with_potential():
    with coin() as model:
        pm.Potential("bonus", model["p"])
    return model


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: coin(6, n=10), "6 successes in 10 trials"),
        (lambda: coin(SEVEN[:9]), "7 successes in 9 trials"),
        (lambda: coin(SEVEN[::-1]), "order"),
        (lambda: other_likelihood(pm.Normal), "density|only a Bernoulli"),
        (with_potential, "Potential 'bonus'"),
        (pm.Model, "observes nothing"),
    ],
)
def test_different_data_or_normalisation_is_refused(build, message):
    with pytest.raises(bt.InputError, match=message):
        compare_models({"a": coin(), "b": build()})
    with pytest.raises(bt.InputError, match=message):
        bt.compare_graphs(pd.DataFrame({"e": SEVEN}), {"a": nx.DiGraph(), "b": build()})


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_a_model_names_its_column_and_has_proper_priors():
    with pytest.raises(bt.InputError, match="name it after the column"):
        bt.compare_graphs(pd.DataFrame({"e": SEVEN}), {"b": coin(name="y")})
    with pm.Model() as flat:
        pm.Bernoulli("e", logit_p=pm.Flat("x"), observed=SEVEN)
    with pytest.raises(bt.InputError, match="proper priors"):
        compare_models({"flat": flat})


def test_the_gallery_builds_models_that_can_be_compared():
    def load(name):
        script = runpy.run_path(GALLERY / f"{name}.py")
        return script["build"], script["example"]()

    build, trials = load("hierarchical_noisy_or")
    groups = {"one": build(trials, varying=False), "many": build(trials)}
    build, periods = load("event_rates")
    rates = {kind: build(periods, kind) for kind in (None, "generative", "preventive")}
    build, trials = load("logistic_rival")
    logistic = {"logistic": build(trials, ["heat", "drought"], "fire")}
    for rivals in (groups, rates, logistic):
        offsets, _ = normalising_offsets(rivals)  # refuses rivals that observe different data
        assert len(set(offsets.values())) == 1
    # With no edge, the Poisson evidence has a closed form.
    events, time = periods["events"], periods["duration"]
    exact = special.gammaln(events.sum() + 1) - (events.sum() + 1) * np.log(time.sum() + 1)
    exact += (events * np.log(time) - special.gammaln(events + 1)).sum()
    value, error, _ = compare_models({"none": rates[None]}, particles=1000).table.iloc[0]
    assert abs(value - exact) < 4 * SMC_SD
    assert 0 < error < 6 * SMC_SD
