import pandas as pd
import pytest
from matplotlib import pyplot as plt

import bayestrust as bt
from bayestrust.plots.style import BLUE, VERMILION

LINKS = pd.DataFrame(
    [
        (7, "$x^$", 0.8, 0.6, 0.9),
        (7, "foe", -0.5, -0.7, 0.0),
        (7, "faint", 0.1, 0.0, 0.4),
        (8, "other", 0.9, 0.8, 1.0),
    ],
    columns=["source", "target", "mean", "lower", "upper"],
)


def test_the_strongest_links_of_one_person_show_their_sign_and_interval():
    ax = bt.plots.trust_network(LINKS, "7", n=2)
    ax.figure.canvas.draw()
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["foe", r"\$x^\$"]
    drawn = {(line.get_color(), *line.get_xdata()) for line in ax.lines}
    assert {(VERMILION, -0.7, 0.0), (BLUE, 0.6, 0.9)} <= drawn
    plt.close(ax.figure)


def test_a_person_without_links_is_named():
    with pytest.raises(bt.InputError, match="no link from 'foe'"):
        bt.plots.trust_network(LINKS, "foe")


def test_uncertain_links_are_hollow_and_indirect_ones_dashed():
    ax = bt.plots.trust_network(LINKS.assign(basis=["direct", "indirect", "direct", "direct"]), 7)
    fill = {line.get_xdata()[0]: line.get_mfc() for line in ax.lines if line.get_marker() in "<>"}
    assert fill == {0.8: BLUE, -0.5: "white", 0.1: "white"}
    assert [line.get_color() for line in ax.lines if line.get_linestyle() == "--"] == [VERMILION]
    plt.close(ax.figure)
