"""The causal commands."""

import io
import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import bayestrust as bt
from bayestrust.cli.app import app

ROWS = "drug,rash,n,set\nyes,1,36,drug\nyes,0,4,drug\nno,1,8,drug\nno,0,32,drug\nno,1,0,\n"
SUPPORT = 20.2703310811373


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def trials(tmp_path):
    (tmp_path / "trials.csv").write_text(ROWS)
    return tmp_path / "trials.csv"


def test_support_from_counts_and_from_a_file(trials):
    assert run("support", 6, 2, 4, 4).startswith("Support 0.374: weak evidence for")
    options = ["--cause", "drug", "--effect", "rash", "--count", "n", "--format", "json"]
    assert json.loads(run("support", trials, *options))[0]["support"] == pytest.approx(SUPPORT)
    options = ["--kind", "preventive", "--prior", "beta(3,1)", "--show", "sensitivity"]
    shown = run("support", 2, 6, 6, 2, *options, "--format", "csv")
    rows = pd.read_csv(io.StringIO(shown), index_col="prior")
    expected = bt.causal_support([[2, 6], [6, 2]], "preventive", prior=bt.causal.Beta(3, 1))
    assert rows.loc["beta(3, 1)", "log_bayes_factor"] == pytest.approx(expected, abs=1e-3)


def test_compare_and_causes(trials):
    options = ["--count", "n", "--interventions", "set", "--format", "csv"]
    shown = run("compare", trials, "direction", "--rename", "first=drug,second=rash", *options)
    evidence = pd.read_csv(io.StringIO(shown), index_col="name")["log_evidence"]
    assert evidence["forward"] - evidence["unrelated"] == pytest.approx(SUPPORT, abs=1)
    assert evidence["backward"] == evidence["unrelated"]
    found = pd.read_csv(io.StringIO(run("causes", trials, "--effect", "rash", *options)))
    assert found["cause"].tolist() == ["drug"]
    assert found["p_generative"][0] > 0.999


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([6, 2, 4], "four counts"),
        ([6, -2, 4, 4], r"table\[0, 1\] is -2"),
        ([6, 2, 4, 4, "--prior", "beta(2)"], "is not a prior"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(bt.InputError, match=message):
        run("support", *arguments)


def test_a_bad_cell_names_its_line(trials):
    trials.write_text(ROWS.replace("yes,0,4", "yes,2,4"))
    with pytest.raises(bt.InputError, match=r"trials.csv, line 3: rash 2"):
        run("support", trials, "--cause", "drug", "--effect", "rash")


def test_learn_and_compare_save_what_query_answers(trials, tmp_path):
    (tmp_path / "cures.dot").write_text("digraph { drug -> rash }")
    (tmp_path / "none.dag").write_text("dag { drug rash }")
    saved, picture = tmp_path / "saved.nc", tmp_path / "graph.svg"
    options = ["--count", "n", "--interventions", "set", "--save", saved, "--format", "json"]
    for command, first_row in [
        (["learn", trials, "--plot", picture], {"source": "drug", "direction": "->"}),
        (["compare", trials, tmp_path / "cures.dot", tmp_path / "none.dag"], {"name": "cures"}),
    ]:
        assert first_row.items() <= json.loads(run(*command, *options))[0].items()
        rows = json.loads(run("query", saved, "rash", "--do", "drug=yes", "--format", "json"))
        assert rows[1]["lower"] < 36 / 40 < rows[1]["upper"]
        (row,) = json.loads(run("query", saved, "rash", "--effect-of", "drug", "--format", "json"))
        assert row["mean"] == pytest.approx(0.7, abs=0.04)
    assert "<svg" in picture.read_text()
    with pytest.raises(bt.InputError, match="no level 'maybe'"):
        run("query", saved, "rash", "--given", "drug=maybe")
