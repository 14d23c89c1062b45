import itertools

import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.causal import read_graphs


@pytest.mark.filterwarnings("ignore::bayestrust.DataWarning")
@pytest.mark.filterwarnings("ignore::bayestrust.ConvergenceWarning")  # the losers tie
@pytest.mark.parametrize(
    "name", ["one-cause", "two-causes", "confounding", "mediation", "direction"]
)
def test_ready_made_sets_run_by_name(name):
    columns = list(next(iter(read_graphs(name).values())))
    independent = pd.DataFrame(itertools.product([0, 1], repeat=len(columns)), columns=columns)
    result = bt.compare_graphs(independent.assign(n=40), name, count="n")
    assert result.ranking[0] in ("none", "neither", "unrelated")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[graphs.g]\nedges = [["a", "b"]]', "graph 'g': unknown key 'edges'"),
        ('[graphs.g]\ngenerative = ["a", "b"]', "graph 'g': write generative as"),
        ('[graphs.g]\ngenerative = [["a", "b"]]\npreventive = [["a", "b"]]', "twice"),
        ('variables = ["a"]', r"needs tables \[graphs.NAME\]"),
    ],
)
def test_bad_files_name_the_place(tmp_path, text, message):
    (tmp_path / "graphs.toml").write_text(text)
    with pytest.raises(bt.InputError, match=message):
        read_graphs(tmp_path / "graphs.toml")
