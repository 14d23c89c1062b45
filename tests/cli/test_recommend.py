import io
import json
import os
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import bayestrust as bt
from bayestrust.cli import main
from bayestrust.cli.options import Reader
from bayestrust.posterior import batches

pytestmark = [
    pytest.mark.filterwarnings("ignore::bayestrust.ConvergenceWarning"),
    pytest.mark.usefixtures("short_chains"),
]

WORLD = bt.datasets.simulate(users=30, items=25, ratings=300, links=120)
USER, ITEM = WORLD.ratings["user"].iloc[-1], WORLD.ratings["item"].iloc[0]
OFFERED = WORLD.items.labels[:9]
RATED = ["ratings.csv", "--trust", "links.csv"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    WORLD.ratings.to_csv(folder / "ratings.csv", index=False)
    WORLD.trust.to_csv(folder / "links.csv", index=False)
    (folder / "own.toml").write_text('algorithm = "TrustWeighted"\ndepth = 1\n')
    (folder / "users.txt").write_text(f"user\n{USER}\nNobody\n")
    (folder / "items.txt").write_text("\n".join(["item", *OFFERED]))
    (folder / "pairs.csv").write_text(f"item,user,rating\n{ITEM},Nobody,1\n{ITEM},{USER},2\n")
    WORLD.select([0, 1]).save(folder / "data.nc")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["fit", *RATED, "--draws", "24", "--thin", "1", "--save", "fit.nc"]) == 0
    return folder


@pytest.fixture(autouse=True)
def fit(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return bt.load("fit.nc")


@pytest.fixture
def run(capsys):
    def table(*arguments):
        capsys.readouterr()
        assert main([*arguments, "--format", "csv"]) == 0
        printed, table.said = capsys.readouterr()
        return pd.read_csv(io.StringIO(printed))

    return table


def assert_same(printed, table):
    assert_frame_equal(printed, table.reset_index(drop=True), check_dtype=False)


def test_ratings_and_their_saved_fit_give_the_same_list(run, fit):
    for source in (RATED, ["fit.nc"]):
        assert_same(run("recommend", *source, "--user", USER), fit.recommend(USER))
        assert "300 ratings" in run.said


@pytest.mark.parametrize(("model", "depth"), [("trust-weighted", 2), ("own.toml", 1)])
def test_a_model_is_chosen_by_name_or_by_file(run, model, depth):
    printed = run("recommend", *RATED, "--user", USER, "--model", model, "--seed", "3")
    fit = bt.fit(
        bt.read("ratings.csv", "links.csv"), bt.recommend.TrustWeighted(depth=depth), seed=3
    )
    assert_same(printed, fit.recommend(USER))


def test_the_options_of_a_list_reach_it(run, fit, tmp_path):
    options = ["-n", "3", "--by", "lower", "--prob", "0.5", "--exclude", ITEM]
    picture = ["--candidates", "items.txt", "--plot", str(tmp_path / "top.svg")]
    wanted = fit.recommend(USER, 3, by="lower", prob=0.5, exclude=ITEM, candidates=OFFERED)
    assert_same(run("recommend", "fit.nc", "--user", USER, *options, *picture), wanted)
    assert wanted["item"][0] in (tmp_path / "top.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["all.parquet", "all.csv"])
def test_everyones_lists_are_written_block_by_block(fit, tmp_path, monkeypatch, name):
    wanted = fit.recommend(fit.users, 3, by="mean")
    monkeypatch.setattr(batches, "BLOCK_ROWS", 20)
    monkeypatch.setattr("bayestrust.posterior.ranking.top_n.ListMaker.users_per_task", 2)
    arguments = ["--all", "-n", "3", "--by", "mean", "-o", str(tmp_path / name)]
    assert main(["recommend", "fit.nc", *arguments]) == 0
    assert_same((pd.read_csv if "csv" in name else pd.read_parquet)(tmp_path / name), wanted)
    assert len(list(fit.recommend_blocks(fit.users, 3, by="mean"))) > 3


def test_unknown_ids_are_never_silent(run, fit):
    printed = run("recommend", "fit.nc", "--users", "users.txt", "--allow-unknown")
    assert_same(printed, fit.recommend([USER, "Nobody"]))
    assert "warning: unknown user in 1 of 2 rows" in run.said
    printed = run("predict", "fit.nc", "--pairs", "pairs.csv")
    assert_same(printed, fit.predict(pd.DataFrame({"user": ["Nobody", USER], "item": ITEM})))
    assert "'Nobody'" in run.said and printed["basis"][0] == "unknown user"


def test_predict_crosses_users_with_items(run, fit):
    printed = run("predict", "fit.nc", "--user", USER, "--item", ITEM, "--item", fit.items[1])
    assert_same(printed, fit.predict(pd.DataFrame({"user": USER, "item": fit.items[:2]})))


def test_explain_prints_the_parts(run, fit, capsys, tmp_path):
    asked, found = ["explain", "fit.nc", "--user", USER, "--item", ITEM], fit.explain(USER, ITEM)
    printed = run(*asked, "--plot", str(tmp_path / "why.png"))
    assert_same(printed[["part", "contribution"]], found.parts[["part", "contribution"]])
    assert printed["path"].dropna().str.startswith(f"{USER} > ").all() and printed["path"].count()
    assert main([*asked, "--format", "json"]) == 0
    assert any(
        row["path"] and row["path"][0] == USER for row in json.loads(capsys.readouterr().out)
    )
    assert main(asked) == 0 and f"{found.mean:.2f}" in capsys.readouterr().out


def test_a_saved_fit_is_ready_to_recommend_without_learning(run, monkeypatch):
    monkeypatch.delattr(type(bt.load("fit.nc").ranker), "fit")
    assert len(run("recommend", "fit.nc", "--user", USER, "-n", "3")) == 3


def test_update_saves_a_fit_that_knows_the_newcomer(run, fit, tmp_path):
    new = str(tmp_path / "new.nc")
    assert main(["update", "fit.nc", "--ratings", "pairs.csv", "--save", new]) == 0
    wanted = fit.update(pd.read_csv("pairs.csv")).recommend("Nobody")
    assert_same(run("recommend", new, "--user", "Nobody"), wanted)


def test_update_asks_for_the_scale_of_new_weights(fit, tmp_path, capsys):
    saved, links, later = (str(tmp_path / name) for name in ("fit.nc", "links.csv", "later.nc"))
    halved = fit.data.with_trust(fit.data.trust, max_weight=2)
    bt.fit(halved, chains=1, draws=20, thin=1).save(saved)
    Path(links).write_text(f"source,target,weight\nNobody,{USER},1\n")
    command = ["update", saved, "--trust", links, "--save", later]
    assert main(command) == 1 and "--max-weight 2" in capsys.readouterr().err
    assert main([*command, "--max-weight", "2"]) == 0
    assert bt.load(later).data.links.weight[-1] == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", *RATED, "--user", USER.lower()], f"did you mean '{USER}'"),
        (["recommend", "fit.nc", "--users", "users.txt"], "users.txt, line 3: there is no user"),
        (["recommend", "fit.nc"], "--user ID, --users FILE and --all"),
        (["recommend", "fit.nc", "--all", "--model", "user-cf"], "--model is already settled"),
        (["recommend", "fit.nc", "--all", "--scale", "1,5"], "--scale is already settled"),
        (["recommend", "fit.nc", "--all", "--plot", "a.png"], "one --user"),
        (["recommend", "fit.nc", "--all", "--exclude", "typo"], "no item 'typo'"),
        (["recommend", "fit.nc", "--all", "-o", "fit.nc", "--format", "csv"], "overwrite"),
        (["recommend", *RATED, "--all", "--model", "best"], "trust-weighted"),
        (["recommend", "fit.nc", "--all", "--liked", "9"], "scale of 1 to 5"),
        (["recommend", "data.nc", "--all"], "holds a saved Dataset"),
        (["recommend", "missing.csv", "--all"], "missing.csv"),
        (["predict", "fit.nc", "--user", USER], "both --user ID and --item ID"),
        (["explain", "fit.nc", "--user", USER, "--item", "typo"], "no item 'typo'"),
        (["fit", *RATED, "--save", "links.csv"], "overwrite"),
        (["fit", "fit.nc", "--save", "again.nc"], "a fit already"),
        (["update", "fit.nc", "--save", "new.nc"], "--ratings FILE"),
        (["update", "fit.nc", "--ratings", "pairs.csv", "--save", "fit.nc"], "overwrite"),
    ],
)
def test_a_mistake_costs_one_line(capsys, arguments, message):
    capsys.readouterr()
    assert main(arguments) == 1
    printed, said = capsys.readouterr()
    assert not printed and said.count("\n") == 1 and message in said


def test_the_demo_answers_three_questions_on_one_screen(capsys):
    capsys.readouterr()
    assert main(["demo"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    assert [line[0] for line in lines if line[1:3] == ". "] == ["1", "2", "3"]


def test_filmtrust_gives_ten_unseen_films(run, real_data, request):
    data, files = (
        real_data("filmtrust"),
        Path(request.config.invocation_params.dir, os.environ["BAYESTRUST_DATA"], "filmtrust"),
    )
    top = run("recommend", f"{files}/ratings.txt", "--trust", f"{files}/trust.txt", "--user", "509")
    assert len(top) == 10 and top.merge(data.ratings, on=["user", "item"]).empty
    assert top["mean"].between(top["lower"], top["upper"]).all()


def test_small_files_are_read_with_the_kinds_of_the_fits_columns(run, tmp_path, monkeypatch):
    """On its own, a column that holds only yes, or only 12, would be one of numbers."""
    monkeypatch.chdir(tmp_path)
    rows = WORLD.ratings.drop(columns="time").assign(paid=["yes", "no", "part"] * 100)
    films = pd.DataFrame({"item": OFFERED, "dubbed": ["yes", "no", "some"] * 3})
    data = bt.Dataset(rows, item_features=films)
    fit = bt.fit(data, formula="paid", draws=8, thin=1)
    fit.save("paid.nc")
    rows[:1].to_csv("one.csv", index=False)
    assert_same(run("predict", "paid.nc", "--pairs", "one.csv"), fit.predict(rows[:1]))
    Path("new.csv").write_text("item,dubbed\nNew,yes\n")
    files = ["--ratings", "one.csv", "--item-features", "new.csv"]
    assert main(["update", "paid.nc", *files, "--save", "later.nc"]) == 0
    later = bt.load("later.nc").data
    assert later.context["paid"].iloc[-1] == later.item_features.table["dubbed"].iloc[-1] == "yes"
    Path("titles.csv").write_text("item,title\n" + "".join(f"{i},007\n" for i in fit.items))
    listed = ["--user", USER, "--by", "mean", "--titles", "titles.csv", "-o", "top.json"]
    assert main(["recommend", "later.nc", *listed, "--exclude", "New"]) == 0
    assert json.loads(Path("top.json").read_text())[0]["title"] == "007"


def test_a_file_of_pairs_shares_the_ratings_form_of_dates(tmp_path):
    path = tmp_path / "dated.csv"
    for written in ("01/02/2025", "2025-02-01"):
        path.write_text(f"user,time\na,{written}\n")
        table = Reader(date_format="%d/%m/%Y").side_table(path, "user", optional={"time": "time"})
        assert table["time"].tolist() == [pd.Timestamp("2025-02-01")]
