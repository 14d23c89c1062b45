"""Public data sets by name, and a simulated one that needs no download."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import pandas as pd

from bayestrust.core.checks import check_choice
from bayestrust.core.errors import InputError
from bayestrust.data.dataset import Dataset
from bayestrust.data.io.archives import unpacked
from bayestrust.data.io.read import read, read_links
from bayestrust.data.simulation.generate import simulate

__all__ = ["load", "simulate"]

_TIMEOUT_SECONDS = 30


class PublishedFile(NamedTuple):
    """Where a file is published. Mirrors recompress, so `sha256` is of the unpacked content.

    `member` is its name inside a zip, and `columns` its fields in order if they are unusual.
    `mirrors` are further addresses, tried in order, of archives that hold only this file.
    """

    url: str
    sha256: str
    member: str | None = None
    columns: tuple[str, ...] | None = None
    # Where the publisher's line ends are not known, the sum is of the lines, each ended by \n.
    by_lines: bool = False
    mirrors: tuple[str, ...] = ()

    @property
    def copies(self) -> dict[str, PurePosixPath]:
        """Each address, and the file's path under a folder that holds the download."""
        copies = {self.url: PurePosixPath(PurePosixPath(self.url).name, self.member or "")}
        return copies | {url: PurePosixPath(PurePosixPath(url).name) for url in self.mirrors}


class PublishedSet(NamedTuple):
    """The files of one data set."""

    ratings: PublishedFile | None
    links: PublishedFile | None
    max_weight: float = 1.0


_LIBREC = "https://guoguibing.github.io/librec/datasets"
_TRUSTLET = "http://www.trustlet.org/datasets/downloaded_epinions"
_CORNAC = "https://static.preferred.ai/cornac/datasets/epinions"
_SNAP = "https://snap.stanford.edu/data"
CATALOGUE = {
    "filmtrust": PublishedSet(
        PublishedFile(
            f"{_LIBREC}/filmtrust.zip",
            "241167424e24d588e8871d68641e94ead98d5b3a4f0db01ef3181a74ad35e7a1",
            "ratings.txt",
        ),
        PublishedFile(
            f"{_LIBREC}/filmtrust.zip",
            "64573a033add72b988a0fb140fdbc0ad3464cb9821f940007aff6fda44b09603",
            "trust.txt",
        ),
    ),
    "ciaodvd": PublishedSet(
        PublishedFile(
            f"{_LIBREC}/CiaoDVD.zip",
            "438801097447c2bef4397d61467c52d0970b5e222ec5db0b37fc374d7d004229",
            "movie-ratings.txt",
            ("user", "item", "-", "-", "rating", "time"),
            by_lines=True,
        ),
        PublishedFile(
            f"{_LIBREC}/CiaoDVD.zip",
            "4b207416b08ff495d5fff07a77982d165f5893134711bfe9562fb4adcf2d8b12",
            "trusts.txt",
            by_lines=True,
        ),
    ),
    "epinions": PublishedSet(
        PublishedFile(
            f"{_TRUSTLET}/ratings_data.txt.bz2",
            "6da14f79369cf882911a271efd5f4575bc4292d0497ccf3190b6421a6d198e42",
            mirrors=(f"{_CORNAC}/ratings_data.zip",),
        ),
        PublishedFile(
            f"{_TRUSTLET}/trust_data.txt.bz2",
            "7562075fdcc27d04cd1d88d592e04f4fa57e5d7043246187789d0ccc3e1985f0",
            mirrors=(f"{_CORNAC}/trust_data.zip",),
        ),
    ),
    "ml-100k": PublishedSet(
        PublishedFile(
            "https://files.grouplens.org/datasets/movielens/ml-100k.zip",
            "06416e597f82b7342361e41163890c81036900f418ad91315590814211dca490",
            "u.data",
        ),
        None,
    ),
    "bitcoin-otc": PublishedSet(
        None,
        PublishedFile(
            f"{_SNAP}/soc-sign-bitcoinotc.csv.gz",
            "76bd9d8f1d3ff9a1813d9fc8e6902a0ee4d0a2f8c1003842dbc9ec79149ab60c",
        ),
        max_weight=10,
    ),
    "epinions-signed": PublishedSet(
        None,
        PublishedFile(
            f"{_SNAP}/soc-sign-epinions.txt.gz",
            "8120d06a0bb4e65d4b821eba1072647ef3429e4e0a3c02e72bf0c534664f6fee",
        ),
    ),
}


def load(name: str) -> Dataset | pd.DataFrame:
    """Load a public data set. The page docs/reference/datasets.md describes and cites each.

    Files are downloaded once, from their makers or a mirror, and checked by their SHA-256. If the
    environment variable BAYESTRUST_DATA is set, they are read from the folder `name` inside it,
    and nothing is downloaded.

    Parameters
    ----------
    name : str
        "filmtrust", "ciaodvd", "epinions", "ml-100k", "bitcoin-otc" or "epinions-signed".

    Returns
    -------
    Dataset or DataFrame
        The last two sets have no ratings, and give a table of links with weights in [-1, 1].

    Examples
    --------
    The first use of a set downloads it. `simulate` gives data with no download.

    >>> len(load("ml-100k"))  # doctest: +SKIP
    100000

    Any other name gives the list of known ones.

    >>> load("netflix")
    Traceback (most recent call last):
    bayestrust.core.errors.InputError: name must be one of 'filmtrust', 'ciaodvd', ...
    """
    check_choice(name, CATALOGUE, "name")
    ratings, links, max_weight = CATALOGUE[name]
    trust = links and _fetch(name, links)
    if ratings is not None:
        return read(_fetch(name, ratings), trust, columns=ratings.columns)
    assert trust is not None
    table = read_links(trust, max_weight=max_weight).reset_index(drop=True)
    table.attrs.clear()
    return table


def _fetch(name: str, file: PublishedFile) -> Path:
    """The path of a checked copy, which may lead into an archive."""
    if not (root := os.environ.get("BAYESTRUST_DATA")):
        return _download(name, file)
    folder, archive = Path(root).expanduser() / name, PurePosixPath(file.url)
    plain = PurePosixPath(file.member or archive.stem)
    held = [copy for copy in (plain, *file.copies.values()) if (folder / copy.parts[0]).is_file()]
    if not held:
        raise InputError(
            f"BAYESTRUST_DATA is set, and {folder} holds neither {plain} nor {archive.name}; "
            f"put {' or '.join(file.copies)} there, or unset the variable to have it downloaded"
        )
    if not _is_intact(path := folder / held[0], file):
        raise InputError(f"{path} differs from the published file; fetch {file.url} again")
    return path


def _download(name: str, file: PublishedFile) -> Path:
    """The path of a checked copy in the cache. An absent or damaged copy is downloaded."""
    import pooch

    folder, failures = Path(pooch.os_cache("bayestrust")) / name, []
    for copy in file.copies.values():
        if _is_intact(folder / copy, file):
            return folder / copy
    for url, copy in file.copies.items():
        archive = copy.parts[0]
        (folder / archive).unlink(missing_ok=True)
        # pooch.retrieve would log advice to pin the archive's hash, which mirrors do not keep.
        store = pooch.create(folder, "", registry={archive: None}, urls={archive: url})
        try:
            store.fetch(archive, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS))
        except OSError as error:
            failures.append(f"cannot download {url} ({error})")
            continue
        if _is_intact(folder / copy, file):
            return folder / copy
        (folder / archive).unlink()
        failures.append(f"what {url} sent fails its checksum")
    raise InputError(
        f"{'; '.join(failures)}; try again, or put a copy in a folder {name}, and set "
        "BAYESTRUST_DATA to the folder above it"
    )


def _is_intact(path: Path, file: PublishedFile) -> bool:
    try:
        content, _ = unpacked(path)
    except InputError:
        return False
    if file.by_lines:
        content = b"".join(line + b"\n" for line in map(bytes.strip, content.splitlines()) if line)
    return hashlib.sha256(content).hexdigest() == file.sha256
