"""What the tests of signed links share."""

import numpy as np
import pandas as pd


def random_links(users, count, seed):
    rng = np.random.default_rng(seed)
    source, target = np.divmod(rng.choice(users**2, count, replace=False), users)
    links = pd.DataFrame({"source": source, "target": target})
    return links[source != target].reset_index(drop=True), rng


def log_loss(truth, chance):
    return -np.log(np.where(truth, chance, 1 - chance)).mean()
