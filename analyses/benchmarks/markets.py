"""Each policy in each ready-made market, and the ledger's calibration there.

The defaults of "bayes" were chosen on seeds 777, 900 and from 1000 on, which are not used here.
"""

import numpy as np
import pandas as pd

from analyses.benchmarks.report import publish
from bayestrust.reputation import Ledger, simulate
from bayestrust.reputation.market.spec import Market

# The repeats of each market. Those with false reports vary most from run to run.
SCENARIOS = {
    "liars": 24,
    "liars-turncoat": 12,
    "colluders": 12,
    "paper": 3,
    "turncoat": 3,
    "newcomers": 3,
}
RIVALS = ["model1", "model2", "beta"]


def calibration_error(forecast: pd.Series, outcome: pd.Series) -> float:
    """The mean gap between forecast and outcome, over bins of the forecast a tenth wide."""
    gaps = (forecast - outcome).groupby((forecast * 10).astype(int)).sum()
    return gaps.abs().sum() / len(forecast)


def percent(value: float, error: float) -> str:
    return f"{100 * value:.2f} ± {100 * error:.2f}"


def paper_figures() -> pd.DataFrame:
    policies = ["random", "model1-own", "model2-own", "model1", "model2"]
    table = simulate(policy=policies, repeats=200).table
    rates = map(percent, table["success_rate"], table["se"])
    return pd.DataFrame([["Successes, %", *rates]], columns=["", *policies])


def excess_failures() -> pd.DataFrame:
    rows = []
    for scenario, repeats in SCENARIOS.items():
        result = simulate(scenario, policy=["bayes", *RIVALS], repeats=repeats)
        table, runs = result.table, result.totals[0].sum(axis=1)
        cells = dict(
            zip(table.index, map(percent, table["excess"], table["excess_se"]), strict=True)
        )
        ratio = table.loc["bayes", "excess"] / table.loc[RIVALS, "excess"].min()
        lead = {"Market": scenario, "Repeats": repeats}
        worst = f"{100 * (runs[:, 2] / runs[:, 0]).max():.1f}"
        rows.append(
            {**lead, **cells, "bayes / best other": f"{ratio:.2f}", "Worst run of bayes": worst}
        )
        print(rows[-1], flush=True)
    return pd.DataFrame(rows)


def rankings(scenario: str, log: pd.DataFrame) -> pd.DataFrame:
    """Five truthful clients' rankings, every seventh round, beside the true chances."""
    market = Market.read(scenario, {})
    chances = market.outcomes(slice(0, market.rounds), np.random.default_rng(0)).chances[:, 0]
    truth = pd.DataFrame(chances, columns=market.provider_ids)
    truthful = (log["level"] == log["reported"]).groupby(log["client"]).all()
    reports = log[["client", "provider"]].assign(level=log["reported"])
    ledger, tables = Ledger(), []
    for done, part in reports.groupby(log["round"]):
        ledger.extend(part.assign(time=done - 1 + np.arange(len(part)) / len(part)))
        if done % 7 == 1 and done < market.rounds:
            for client in truthful.index[truthful][:5]:
                table = ledger.rank(client).table
                tables.append(table.assign(chance=truth.loc[done, table["provider"]].to_numpy()))
    return pd.concat(tables, ignore_index=True)


def calibration(seeds: int = 1) -> pd.DataFrame:
    rows = []
    for scenario in SCENARIOS:
        logs = [simulate(scenario, repeats=1, seed=seed).log for seed in range(1, seeds + 1)]
        chosen = pd.concat(logs, ignore_index=True)
        error = calibration_error(chosen["forecast"], chosen["chance"])
        cells = [scenario, f"{100 * error:.1f}", "", ""]
        # A log leaves out the colluders' inventions, so their ledger cannot be built from it.
        if scenario != "colluders":
            ranked = pd.concat([rankings(scenario, log) for log in logs], ignore_index=True)
            held = ranked["chance"].between(ranked["lower"], ranked["upper"]).mean()
            error = calibration_error(ranked["mean"], ranked["chance"])
            cells[2:] = f"{100 * error:.1f}", f"{100 * held:.1f}"
        rows.append(cells)
    columns = ["Market", "Gap, chosen provider", "Gap, every provider", "90% intervals hold, %"]
    return pd.DataFrame(rows, columns=columns)


if __name__ == "__main__":
    publish("market-paper", paper_figures())
    publish("market-excess", excess_failures())
    publish("market-calibration", calibration())
