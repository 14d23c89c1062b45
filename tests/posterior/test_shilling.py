"""Injected profiles are set aside, and honest ratings are not."""

import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.evaluate import inject

pytestmark = pytest.mark.filterwarnings("ignore::bayestrust.ConvergenceWarning")


def set_aside(data):
    return bt.fit(data, priors=bt.Priors(0, 0), chains=1, draws=8, thin=1).set_aside


@pytest.mark.parametrize("ring", [0, 3])
def test_profiles_that_nobody_trusts_barely_move_an_item(ring):
    data = bt.datasets.simulate(seed=0, links=6000)
    means = data.ratings.groupby("item")["rating"].agg(["mean", "size"])
    target = means[means["size"].between(10, 40)]["mean"].idxmin()
    attacked = inject(data, "average", target, profiles=30, ring=ring)
    pairs = pd.DataFrame({"user": data.users.labels, "item": target})
    fits = bt.fit(data, thin=3), bt.fit(attacked, thin=3), bt.fit(attacked, thin=3, screen=False)
    clean, screened, exposed = (fit.predict(pairs)["mean"].mean() for fit in fits)
    assert screened - clean < 0.5 * (exposed - clean)
    assert set(fits[1].set_aside["item"]) >= {target}
    assert "were not used" in repr(fits[1])


def test_screening_leaves_honest_data_alone():
    data = bt.datasets.simulate(seed=0)
    assert not data.ratings["user"].isin(data.trust.query("weight > 0")["target"]).all()
    assert set_aside(data).empty and set_aside(data.with_trust(None)).empty


def test_an_item_that_only_strangers_rated_gets_no_confident_wrong_answer():
    values = [5] * 40 + [4] * 4 + [3] * 4 + [2] * 4
    new = pd.DataFrame({"user": [f"new {k}" for k in range(52)], "item": "Hit", "rating": values})
    aside = set_aside(bt.datasets.simulate(seed=0).extend(new))
    assert set(aside["item"]) == {"Hit"}
    assert aside["rating"].mean() == pytest.approx(np.mean(values), abs=0.1)


def test_an_update_keeps_aside_what_was_set_aside_before_the_graph_was_learned():
    data = bt.datasets.simulate(seed=0, users=100)
    fakes = pd.DataFrame({"user": [f"fake {k}" for k in range(60)], "rating": 5})
    attacked = data.extend(fakes.assign(item=data.ratings["item"].value_counts().index[-1]))
    with pytest.warns(bt.ConvergenceWarning):
        fit = bt.fit(attacked, learn_trust=bt.infer_trust, draws=8, thin=1)
    later = fit.update(data.ratings[:1].assign(rating=3))
    assert len(fit.set_aside) > 40 and later.set_aside.equals(fit.set_aside)
