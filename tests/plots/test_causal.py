import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import bayestrust as bt


def test_plots_show_the_results_and_keep_names_as_text():
    odd = r"$\nonsense$"
    rows = pd.DataFrame({odd: [1, 1, 0, 0], "e": [1, 0, 1, 0], "n": [2, 6, 4, 4]})
    rivals = {odd: nx.DiGraph([(odd, "e", {"sign": -1})]), "none": nx.DiGraph()}
    result = bt.compare_graphs(rows, rivals, count="n")
    survey = bt.causal.prior_sensitivity(result)
    search = bt.causal.find_causes(rows, "e", count="n")
    estimate = bt.causal.estimate_cause([[6, 2], [4, 4]])
    axes = [
        bt.plots.rival_graphs(result),
        bt.plots.sensitivity(survey),
        bt.plots.causes(search),
        bt.plots.strength(estimate),
    ]
    for ax in axes:
        ax.figure.canvas.draw()  # would fail on text read as mathematics
        plt.close(ax.figure)
    assert {"0.592", "0.408"} <= {text.get_text() for text in axes[0].texts}
    assert sum(bar.get_width() for bar in axes[2].patches) == pytest.approx(
        search.table["probability"][odd]
    )
    x, density = axes[3].lines[0].get_data()
    assert (x @ density) / density.sum() == pytest.approx(estimate.table["mean"].iloc[0], abs=1e-3)
    points = np.concatenate([bars.lines[0].get_xdata() for bars in axes[1].containers])
    assert sorted(points) == sorted(survey.table["log_bayes_factor"])


def test_thirty_nodes_do_not_overlap_and_the_rivals_difference_is_marked():
    rng = np.random.default_rng(0)
    names = [f"variable {k}" for k in range(30)]
    rows = pd.DataFrame(rng.normal(size=(40, 30)), columns=names)
    edges = {(names[rng.integers(k)], names[k]) for k in [*range(1, 30), *range(20, 30)]}
    lacking = sorted(edges)[1:]
    ax = bt.plots.rival_graphs(bt.compare_graphs(rows, {"all": sorted(edges), "fewer": lacking}))
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    widths = [patch.get_linewidth() for patch in ax.patches if hasattr(patch, "get_arrowstyle")]
    assert sorted(widths) == [1] * 2 * len(lacking) + [2]
    plt.close(ax.figure)


def test_a_learned_edge_is_as_wide_as_it_is_probable():
    rows = pd.DataFrame({"$a": [1, 1, 0, 0], "b": [1, 0, 1, 0]})
    widths = []
    for counts in ([20, 80, 60, 40], [35, 65, 55, 45]):
        result = bt.learn_graph(rows.assign(n=counts), count="n")
        ax = bt.plots.learned_graph(result)
        ax.figure.canvas.draw()
        widths.append(ax.patches[0].get_linewidth() / result.edges["joined"][0])
        plt.close(ax.figure)
    assert widths[0] == pytest.approx(widths[1])
