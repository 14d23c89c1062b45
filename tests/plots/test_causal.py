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
