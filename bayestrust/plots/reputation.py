"""Plots of how policies do in a market, and of one client's ranking of providers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayestrust.core.checks import check_count
from bayestrust.plots.style import BLUE, GREEN, GREY, PURPLE, VERMILION, axes, check_result, label

if TYPE_CHECKING:
    from bayestrust.reputation import Ranking, Simulation

_COLOURS = {"bayes": BLUE, "model1": PURPLE, "model2": VERMILION, "beta": GREEN, "random": GREY}


def success_curves(
    result: Simulation, *, prob: float = 0.9, cumulative: bool = True, ax: Axes | None = None
) -> Axes:
    """Plot each policy's share of successes over the rounds, with a band for its mean.

    Parameters
    ----------
    result : Simulation
        What `bt.reputation.simulate` or `replay` returned.
    prob : float
        Probability of each interval in a band.
    cumulative : bool
        Whether a share covers all rounds so far, or that round alone.
    ax : Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import bayestrust as bt
    >>> result = bt.reputation.simulate(policy=["beta", "random"], rounds=5, repeats=2)
    >>> [line.get_label() for line in success_curves(result).lines]
    ['beta', 'random']
    """
    check_result(result, "Simulation")
    curves = result.curves(prob, cumulative=cumulative)
    ax = axes(ax, 7.2)
    for policy, curve in curves.groupby("policy", sort=False):
        name, _, own_only = str(policy).partition("-")
        x, colour = curve["interactions" if cumulative else "round"], _COLOURS[name]
        ax.fill_between(x, curve["lower"], curve["upper"], color=colour, alpha=0.18, linewidth=0)
        ax.plot(x, curve["mean"], "--" if own_only else "-", color=colour, label=policy)
    ax.set_xlabel("Interactions" if cumulative else "Round")
    ax.set_ylabel("Successes so far" if cumulative else "Successes in the round")
    ax.set_title(f"{label(result.name, 50)}, with {prob * 100:g}% bands", fontsize="medium")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def provider_ranking(result: Ranking, *, n: int = 15, ax: Axes | None = None) -> Axes:
    """Plot the best providers, each with its chance of success and the credible interval.

    Parameters
    ----------
    result : Ranking
        What `Ledger.rank` returned.
    n : int
        Number of providers to show.
    ax : Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import bayestrust as bt
    >>> ledger = bt.reputation.Ledger()
    >>> ledger.record("shop", "north", "L")
    >>> ledger.record("shop", "south", "H")
    >>> [name.get_text() for name in provider_ranking(ledger.rank()).get_yticklabels()]
    ['south', 'north']
    """
    check_result(result, "Ranking")
    check_count(n, "n")
    table = result.table.head(n)
    ax = axes(ax, height=1.5 + 0.3 * len(table))
    ax.hlines(table["rank"], table["lower"], table["upper"], color=BLUE, alpha=0.5, linewidth=3)
    tried = table["outcomes"] > 0
    for rows, face, name in ((table[tried], BLUE, "tried"), (table[~tried], "white", "not tried")):
        if len(rows):
            ax.plot(rows["mean"], rows["rank"], "o", color=BLUE, markerfacecolor=face, label=name)
    ax.set_yticks(table["rank"], [label(provider) for provider in table["provider"]])
    ax.set(xlim=(-0.02, 1.02), ylim=(len(table) + 0.6, 0.4))
    ax.set_xlabel(f"Chance of success, with its {result.prob * 100:g}% interval")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    who = "a newcomer" if result.client is None else f"client {label(result.client)}"
    shown = f" ({n} of {len(result.table):,})" if n < len(result.table) else ""
    ax.set_title(f"Providers for {who}{shown}", fontsize="medium")
    ax.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0)
    return ax
