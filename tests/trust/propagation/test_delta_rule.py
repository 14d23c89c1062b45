import numpy as np
import pandas as pd
import pytest

import bayestrust as bt
from bayestrust.trust import update_trust
from tests.trust.propagation.reference import table


def test_delta_rule_uses_the_ratings_known_at_each_moment():
    old = pd.DataFrame({"user": list("bcd"), "item": "x", "rating": [5, 1, 3]})
    links = table(("a", "b", 0.98), ("a", "c", 0), ("a", "d", 0.5), ("b", "a", 0))
    data = bt.Dataset(old, links, scale=(1, 5))
    new = pd.DataFrame(
        [
            ("b", "y", 2, 3.0, 3),  # a's 4 came earlier, on the wrong side
            ("a", "x", 4, 3.0, 1),  # b up to the cap, c down, d equals the prediction
            ("a", "y", 4, 3.0, 2),  # b has not rated y yet
            ("c", "x", 5, np.nan, 4),
            ("a", "x", 1, 2.0, 5),  # b, d, and c by the new rating, all down
            ("new", "x", 1, 2.0, 6),
        ],
        columns=["user", "item", "rating", "prediction", "time"],
    )
    assert update_trust(data, new, delta=0.1).weight.tolist() == pytest.approx(
        [0.9, -0.2, 0.4, -0.1]
    )
    with pytest.raises(bt.InputError, match="prediction"):
        update_trust(data, old)
    with pytest.raises(bt.InputError, match="delta must be"):
        update_trust(data, new, delta=0)
