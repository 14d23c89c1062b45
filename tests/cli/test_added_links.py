"""The scale of the weights that `links --add` takes in."""

import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.cli import main


@pytest.mark.parametrize(("option", "expected"), [([], 0.1), (["--max-weight", "1"], 1.0)])
def test_one_files_scale_does_not_replace_that_of_the_fit(option, expected, tmp_path):
    saved, added, later = (str(tmp_path / name) for name in ("fit.nc", "new.csv", "later.nc"))
    rows = [(a, b, -10 if b < 2 else 1) for a in range(12) for b in range(12)]
    table = pd.DataFrame(rows, columns=["source", "target", "weight"])
    bt.fit_links(table, max_weight=10).save(saved)
    table[-1:].assign(target=99).to_csv(added, index=False)
    assert main(["links", saved, "--add", added, "--save", later, *option]) == 0
    fit = bt.load(later)
    assert fit.graph.weight[-1] == expected and fit.max_weight == 10
