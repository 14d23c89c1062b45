from dataclasses import dataclass
from functools import partial

import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.core import checks, errors, specs
from bayestrust.core.display import Result, Summary, counted, format_cell


@dataclass(repr=False)
class Shown(Result):
    table: pd.DataFrame

    def summary(self):
        return Summary("about <i>\x1b[2J", self.table, ("note <u>",))


def test_users_text_stays_text_in_both_displays():
    ids = ["<b>", "[red]", "$x$", "\x1b[31m", "a\nb", "\u202e"]
    shown = Shown(pd.DataFrame({"<th>\a": 1.0}, pd.Index(ids, name="user")))
    text, page = repr(shown), shown._repr_html_()
    assert all(spelled in text for spelled in ["<b>", "[red]", r"\x1b[31m", r"a\nb", r"\u202e"])
    assert not set("\x1b\a\u202e") & set(text + page)
    assert not any(tag in page for tag in ["<b>", "<i>", "<u>"]) and "&lt;b&gt;" in page
    assert page.index("mathjax_ignore") < page.index("$x$")


def test_a_long_table_is_cut_and_says_so():
    assert "(12 of 1,000 rows)" in repr(Shown(pd.DataFrame({"n": range(1000)})))


def test_numbers_are_short_but_a_small_one_is_not_zero():
    assert [format_cell(x) for x in (1 / 3, 2e-7, 0.0, 7)] == ["0.333", "2e-07", "0.000", "7"]
    assert (counted(1, "link"), counted(1200, "link")) == ("1 link", "1,200 links")


@pytest.mark.parametrize(
    ("check", "arguments"),
    [
        *((checks.check_prob, (prob,)) for prob in (0, 1, 90, "0.9", float("nan"))),
        *((checks.check_count, (count, "n")) for count in (0, 1.0, True, None)),
        *((checks.check_range, (x, "x", 0, 1)) for x in (-0.1, 1.1, True, "1", float("nan"))),
        (checks.check_range, (float("inf"), "x", 0)),
        (partial(checks.check_range, above_low=True), (0, "x", 0)),
        (checks.check_seed, (-1,)),
        (checks.check_n_jobs, (0,)),
        (checks.check_choice, (["a"], {"a"}, "kind")),
    ],
)
def test_bad_arguments_are_refused_with_their_value(check, arguments):
    with pytest.raises(bt.InputError, match="got"):
        check(*arguments)


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(ImportError, match=r'pip install ".\[dask\]"'):
        errors.import_extra("bayestrust.no_such_module", "dask")


def test_specifications_are_found_by_name_or_by_path(tmp_path, monkeypatch):
    monkeypatch.setattr(specs, "_GALLERY", tmp_path)
    (tmp_path / "graphs").mkdir()
    (tmp_path / "graphs" / "chain.toml").write_bytes(b"\xef\xbb\xbfdepth = 2\r\n")
    (tmp_path / "broken.toml").write_text("depth = 2\nwidth =")
    assert specs.read_spec("chain", "graphs") == {"depth": 2}
    assert specs.read_spec(tmp_path / "graphs" / "chain.toml", "markets") == {"depth": 2}
    with pytest.raises(bt.InputError, match="neither a file nor one of: chain"):
        specs.read_spec("fork", "graphs")
    with pytest.raises(bt.InputError, match=r"broken\.toml: not valid"):
        specs.read_spec(tmp_path / "broken.toml", "graphs")
