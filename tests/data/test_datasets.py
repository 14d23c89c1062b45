import gzip
import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

import bayestrust as bt
from bayestrust.data import datasets
from bayestrust.data.datasets import PublishedFile, PublishedSet

RATINGS, LINKS = b"1 1 2\n2 1 4\n", b"1,2,-5\n"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Two small sets on a loopback server. Yields its folder, and the requests that it got."""
    folder, requests = tmp_path / "site", []
    folder.mkdir()
    with zipfile.ZipFile(folder / "films.zip", "w") as archive:
        archive.writestr("films/ratings.txt", RATINGS)
        archive.writestr("films/trust.txt", b"1 2\r\n2 1")
    (folder / "links.csv.gz").write_bytes(gzip.compress(LINKS))

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:

        def file(name, content, *more, **options):
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            return PublishedFile(url, hashlib.sha256(content).hexdigest(), *more, **options)

        trust = file("films.zip", b"1 2\n2 1\n", "trust.txt", by_lines=True)
        sources = {
            "films": PublishedSet(file("films.zip", RATINGS, "ratings.txt"), trust),
            "links": PublishedSet(None, file("links.csv.gz", LINKS), max_weight=10),
        }
        monkeypatch.setattr(datasets, "CATALOGUE", sources)
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.delenv("BAYESTRUST_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, requests
        server.shutdown()


def test_a_set_is_downloaded_once(site):
    for _ in range(2):
        data = datasets.load("films")
        assert data.rating.tolist() == [2, 4] and len(data.links) == 2
    assert site[1] == ["/films.zip"]


def test_a_set_of_links_is_a_table_of_scaled_weights(site):
    assert datasets.load("links").to_dict("list") == {
        "source": [1],
        "target": [2],
        "weight": [-0.5],
    }


def test_a_damaged_copy_is_downloaded_again(site, tmp_path):
    datasets.load("films")
    (tmp_path / "cache/films/films.zip").write_bytes(b"PK")
    assert len(datasets.load("films")) == 2 and len(site[1]) == 2


@pytest.mark.parametrize(
    "sent", [gzip.compress(b"1,2,5\n", mtime=0), b"<html>Sign in</html>", None]
)
def test_a_wrong_or_failed_download_is_refused_and_not_kept(site, tmp_path, sent):
    path = site[0] / "links.csv.gz"
    path.write_bytes(sent) if sent else path.unlink()
    with pytest.raises(bt.InputError, match=r"(checksum|404).*BAYESTRUST_DATA"):
        datasets.load("links")
    assert not list((tmp_path / "cache/links").iterdir())


@pytest.mark.parametrize("sent", [b"<html>For sale</html>", None])
def test_a_mirror_serves_where_the_first_address_fails(site, sent):
    folder, requests = site
    (folder / "links.csv.gz").write_bytes(sent) if sent else (folder / "links.csv.gz").unlink()
    with zipfile.ZipFile(folder / "copy.zip", "w") as archive:
        archive.writestr("links.txt", LINKS)
    known = datasets.CATALOGUE["links"]
    mirrored = known.links._replace(mirrors=(known.links.url.replace("links.csv.gz", "copy.zip"),))
    datasets.CATALOGUE["links"] = known._replace(links=mirrored)
    assert len(datasets.load("links")) == 1 and requests[-1] == "/copy.zip"
    requests.clear()
    assert len(datasets.load("links")) == 1 and requests == []


def test_a_local_folder_is_checked_and_replaces_the_download(site, tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESTRUST_DATA", str(tmp_path))
    with pytest.raises(bt.InputError, match=r"holds neither links\.csv nor links\.csv\.gz"):
        datasets.load("links")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/links.csv").write_bytes(LINKS)
    assert len(datasets.load("links")) == 1
    (tmp_path / "links/links.csv").write_bytes(LINKS * 2)
    with pytest.raises(bt.InputError, match="differs from the published file"):
        datasets.load("links")
    assert site[1] == []


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(bt.InputError, match="'filmtrust', 'ciaodvd'"):
        datasets.load("netflix")


@pytest.mark.parametrize(
    ("name", "ratings", "links", "scale"),
    [
        ("filmtrust", 35_497, 1_853, "0.5 to 4 (8 levels)"),
        ("ciaodvd", 72_665, 40_133, "1 to 5 (5 levels)"),
        ("epinions", 664_824, 487_183, "1 to 5 (5 levels)"),
        ("ml-100k", 100_000, 0, "1 to 5 (5 levels)"),
    ],
)
def test_real_ratings_have_their_published_counts(real_data, name, ratings, links, scale):
    data = real_data(name)
    assert len(data) + data.repeated == ratings and str(data.scale) == scale
    assert len(data.links) + data.links.self_links + data.links.repeated == links


@pytest.mark.parametrize(("name", "count"), [("bitcoin-otc", 35_592), ("epinions-signed", 841_372)])
def test_real_links_have_their_published_counts(real_data, name, count):
    weight = real_data(name)["weight"]
    assert (len(weight), weight.min(), weight.max()) == (count, -1, 1)
