import pandas as pd
import pytest
from matplotlib import pyplot as plt

import bayestrust as bt


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_reputations_show_both_ends_and_count_the_rest():
    table = pd.DataFrame(
        {"user": ["$x$", "b", "c", "d"], "mean": [0.5, 0.1, 0, -0.4], "received": 3}
    )
    ax = bt.plots.reputations(table.eval("lower = mean - 0.2").eval("upper = mean + 0.2"), n=1)
    ticks = dict(zip(ax.get_yticks(), (t.get_text() for t in ax.get_yticklabels()), strict=True))
    assert ticks == {0: "d (3)", 1: "… 2 others", 2: r"\$x\$ (3)"}
    assert ax.collections[-1].get_offsets().tolist() == [[-0.4, 0], [0.5, 2]]


def test_paths_show_each_contribution():
    links = pd.DataFrame(
        {"source": list("aabc"), "target": list("bcdd"), "weight": [0.9, 0.6, 0.5, -0.5]}
    )
    ax = bt.plots.paths(bt.trust.trust_paths(links, "a", "d"))
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["+0.300", "-0.200"]
    assert [line.get_linestyle() for line in ax.lines] == ["-", "-", "-", "--"]
    with pytest.raises(bt.InputError, match="no path"):
        bt.plots.paths(bt.trust.trust_paths(links, "d", "a"))
