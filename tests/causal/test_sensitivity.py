import networkx as nx
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.causal import Beta, estimate_cause, prior_sensitivity


def test_sensitivity_of_one_table(tmp_path):
    weak = prior_sensitivity(estimate_cause([[4, 4], [6, 2]], "preventive"), [Beta(8, 1)])
    expected = [
        bt.causal_support([[4, 4], [6, 2]], "preventive", prior=p) for p in (Beta(1, 1), Beta(8, 1))
    ]
    assert weak.table["log_bayes_factor"].tolist() == pytest.approx(expected)
    assert weak.table["holds"].tolist() == [True, False]
    weak.save(tmp_path / "weak.nc")
    assert "depends on the prior" in repr(bt.load(tmp_path / "weak.nc"))
    against = prior_sensitivity([[10, 90], [60, 40]])
    assert (against.leader, against.survives) == ("no edge", True)


def test_sensitivity_repeats_the_comparison():
    trials = pd.DataFrame({"c": [1, 1, 0, 0], "e": [1, 0, 1, 0], "n": [6, 2, 4, 4]})
    rivals = {"G0": nx.DiGraph(), "G1": [("c", "e", 1)]}
    found = prior_sensitivity(bt.compare_graphs(trials, rivals, count="n"))
    expected = prior_sensitivity([[6, 2], [4, 4]])
    columns = ["log_bayes_factor", "probability", "holds"]
    pd.testing.assert_frame_equal(found.table[columns], expected.table[columns])
    assert (found.leader, found.survives) == ("G1", False)


def test_n_jobs_is_checked_even_where_one_core_is_enough():
    with pytest.raises(bt.InputError, match="n_jobs"):
        prior_sensitivity([[6, 2], [4, 4]], n_jobs=0)
