"""The public sets of ratings, as the benchmarks read them."""

import os
from functools import cache
from pathlib import Path

import pandas as pd

import bayestrust as bt

TITLES = {
    "filmtrust": "FilmTrust",
    "ml-100k": "ML-100K",
    "ciaodvd": "CiaoDVD",
    "epinions": "Epinions",
    "amazon": "Amazon",
    "ml-1m": "ML-1M",
}
# Files that are read from $BAYESTRUST_DATA/<name>/: the file, its columns and its origin.
_LOCAL = {
    "amazon": (
        "ratings.csv.gz",
        "user, item, rating and time, under a header",
        "McAuley's Amazon reviews, as cut in "
        "https://github.com/librahu/HIN-Datasets-for-Recommendation-and-Network-Embedding",
    ),
    "ml-1m": (
        "ratings.csv.gz",
        "user, item and rating, under a header",
        "MovieLens 1M, as cut in https://github.com/quanmingyao/niAPG",
    ),
    "ciaodvd": (
        "movie-ratings.txt",
        "as published",
        "https://guoguibing.github.io/librec/datasets/CiaoDVD.zip",
    ),
}


@cache
def load(name: str) -> bt.Dataset:
    """A set with any times and links that it has. A repeated pair keeps its latest rating."""
    return bt.read(_local_file(name)) if name in ("amazon", "ml-1m") else bt.datasets.load(name)


def in_file_order(name: str) -> bt.Dataset:
    """As `load`, but a repeated pair keeps its last row, so that folds do not depend on times."""
    if name != "ciaodvd":  # the only set that has both repeats and times
        return load(name)
    columns = ["user", "item", "genre", "review", "rating", "time"]
    rows = pd.read_csv(_local_file(name), names=columns, usecols=["user", "item", *columns[4:]])
    return bt.Dataset(rows.drop_duplicates(["user", "item"], keep="last"), load(name).trust)


def training_set(fold: bt.evaluate.Split) -> bt.Dataset:
    """A fold's training data, without even the ids of the users and items that are yet to come."""
    train = fold.train
    return bt.Dataset(train.ratings, train.trust if len(train.links) else None, scale=train.scale)


def _local_file(name: str) -> Path:
    file, columns, origin = _LOCAL[name]
    path = Path(os.environ.get("BAYESTRUST_DATA", "$BAYESTRUST_DATA"), name, file)
    if not path.exists():
        raise SystemExit(f"{path} is missing. Its columns are {columns}. It comes from {origin}")
    return path
