"""Archives, Parquet, Excel, JSON and graph files."""

import gzip
import json
import tarfile
import zipfile

import networkx as nx
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
from scipy import sparse

import bayestrust as bt
from bayestrust.data import read_links

RATINGS = pd.DataFrame(
    {
        "user": ["007", "7", "NA"],
        "item": [10, 11, 10],
        "rating": [4.5, 3.0, 1.0],
        "time": pd.to_datetime(["2024-01-02", "2024-02-01", "2024-03-01"]),
    }
)


def assert_ratings(path, **options):
    pd.testing.assert_frame_equal(bt.read(path, **options).ratings, RATINGS)


@pytest.mark.parametrize("name", ["r.csv.gz", "r.CSV.BZ2", "r.csv.xz", "r.csv.zip", "r.csv.tar.gz"])
def test_compressed_files_and_their_truncation(tmp_path, name):
    path = tmp_path / name
    RATINGS.to_csv(path)
    assert_ratings(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(bt.InputError, match=f"{name}: it is not a readable archive"):
        bt.read(path)


def test_zstandard(tmp_path):
    with pa.output_stream(str(tmp_path / "r.csv.zst")) as stream:
        stream.write(RATINGS.to_csv().encode())
    assert_ratings(tmp_path / "r.csv.zst")


def test_a_tar_archive_under_another_name(tmp_path):
    RATINGS.to_csv(tmp_path / "r.txt")
    with tarfile.open(tmp_path / "r.txt.bz2", "w:bz2") as tar:
        tar.add(tmp_path / "r.txt", "r.txt")
    assert_ratings(tmp_path / "r.txt.bz2")


def test_one_of_several_files_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr("set/r.csv", RATINGS.to_csv())
        archive.writestr("set/README.txt", "Hello")
        archive.writestr("__MACOSX/set/._r.csv", "\0")
    assert_ratings(tmp_path / "set.zip")
    with zipfile.ZipFile(tmp_path / "set.zip", "a") as archive:
        archive.writestr("set/trust.csv", "7,NA")
    assert_ratings(tmp_path / "set.zip/r.csv", trust=tmp_path / "set.zip/set/trust.csv")
    with pytest.raises(bt.InputError, match=r"holds set/r\.csv, .*trust\.csv; name one"):
        bt.read(tmp_path / "set.zip")


def test_parquet(tmp_path):
    path = tmp_path / "r.parquet"
    RATINGS.astype({"user": "category", "item": float}).set_index("user").to_parquet(path)
    assert_ratings(path)
    RATINGS.assign(rating=[1, None, 2]).to_parquet(path)
    with pytest.raises(bt.InputError, match=r"r\.parquet, row 2: rating is missing"):
        bt.read(path)


@pytest.mark.parametrize("form", [{}, {"orient": "records"}, {"orient": "records", "lines": True}])
def test_json(tmp_path, form):
    RATINGS.to_json(tmp_path / "r.json", date_format="iso", **form)
    assert_ratings(tmp_path / "r.json")


def test_a_list_in_a_cell_is_refused(tmp_path):
    (tmp_path / "g.json").write_text('[{"from": 1, "to": 2}, {"from": 1, "to": [2, 3]}]')
    with pytest.raises(bt.InputError, match=r"record 2: target \[2, 3\] is not a single value"):
        read_links(tmp_path / "g.json")


def test_excel_finds_the_sheet_and_the_table_in_it(tmp_path):
    pytest.importorskip("openpyxl")
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"from": [7], "to": ["NA"]}).to_excel(book, sheet_name="Links")
        RATINGS.to_excel(book, sheet_name="March", startrow=2, startcol=1, index=False)
    assert_ratings(path)
    assert bt.read(path, path).trust.to_numpy().tolist() == [["7", "NA", 1]]
    with pd.ExcelWriter(path, mode="a") as book:
        RATINGS.assign(rating=[1, "x", 2]).to_excel(book, sheet_name="April")
    assert_ratings(path / "March", trust=path / "Links")
    with pytest.raises(bt.InputError, match=r"'March', 'April'; name one"):
        bt.read(path)
    with pytest.raises(bt.InputError, match=r"April, sheet 'April', row 3: rating 'x'"):
        bt.read(path / "April")


WRITERS = {
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "gml.gz": nx.write_gml,
    "net": nx.write_pajek,
    "edgelist": nx.write_edgelist,
    "txt": nx.write_weighted_edgelist,
    "json": lambda graph, path: path.write_text(
        json.dumps(nx.node_link_data(graph, edges="edges"))
    ),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_graph_files(tmp_path, suffix):
    edges = [("007", "p#1", 0.9), ("p#1", "007", 0.1), ("7", "007", -1.0)]
    graph = nx.DiGraph()
    graph.add_weighted_edges_from(edges)
    WRITERS[suffix](graph, tmp_path / f"g.{suffix}")
    found = read_links(tmp_path / f"g.{suffix}").itertuples(index=False, name=None)
    assert sorted(found) == sorted(edges)


@pytest.mark.parametrize("suffix", ["graphml", "gexf", "gml", "net", "json"])
def test_an_undirected_graph_means_both_directions(tmp_path, suffix):
    WRITERS[suffix](nx.Graph([("a", "b")]), tmp_path / f"g.{suffix}")
    found = read_links(tmp_path / f"g.{suffix}").to_numpy().tolist()
    assert sorted(found) == [["a", "b", 1], ["b", "a", 1]]


def test_an_adjacency_list(tmp_path):
    nx.write_adjlist(nx.DiGraph([(1, 2), (1, 3)]), tmp_path / "g.adjlist")
    assert read_links(tmp_path / "g.adjlist").to_numpy().tolist() == [[1, 2, 1], [1, 3, 1]]


@pytest.mark.parametrize(
    "suffix", ["parquet", "xlsx", "xls", "graphml", "gml", "json", "pkl", "gz"]
)
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, suffix):
    pytest.importorskip("openpyxl")
    (tmp_path / f"g.{suffix}").write_text("from,to\na,b\n")
    with pytest.raises(bt.InputError, match=rf"g\.{suffix}.* not "):
        read_links(tmp_path / f"g.{suffix}")


def links_in(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return sorted(read_links(tmp_path / name).itertuples(index=False, name=None))


VERTICES = '% a note\n*Network club\n*Vertices 3\n1 "ann"\n2 "bo b"\n3 "cy"\n'


@pytest.mark.parametrize(
    "sections", ["*Arcs\n1 2 -1\n*Edges\n2 3\n", "*edges\n2 3 1\n\n*Arcs\n*Arcs\n1 2 -1"]
)
def test_every_section_of_a_pajek_file_keeps_its_direction(tmp_path, sections):
    expected = [("ann", "bo b", -1), ("bo b", "cy", 1), ("cy", "bo b", 1)]
    assert links_in(tmp_path, "g.net", VERTICES + sections) == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.net", VERTICES + "*Arcslist\n1 2 3\n", r"'\*Arcslist' is not read; export"),
        ("g.net", VERTICES + '*Arcs :2 "dislikes"\n1 2\n', "dislikes.* is not read"),
        ("g.net", VERTICES.replace("cy", "ann") + "*Arcs\n1 2\n", "the same label"),
        ("g.net", VERTICES.replace("3\n1", "4\n1") + "*Arcs\n1 2\n", "followed by 3 vertices"),
        ("g.dot", "digraph { a -> b }", r"\.dot files are not read: export"),
        ("g.mtx", "%%MatrixMarket matrix array real general\n1 1\n1\n", "dense"),
        (
            "g.mtx",
            "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 1\n",
            "not a readable",
        ),
        ("g.mtx", f"%%MatrixMarket matrix coordinate real general\n2 2 {10**10}\n", "too short"),
        ("g.json", "[" * 100_000, "not a readable JSON"),
    ],
    ids=range(9),
)
def test_what_a_library_would_misread_is_refused_by_name(tmp_path, name, text, message):
    with pytest.raises(bt.InputError, match=message):
        links_in(tmp_path, name, text)


def test_a_table_named_like_a_pajek_file_is_a_table(tmp_path):
    assert links_in(tmp_path, "g.net", "source_id:token\ttarget_id:token\n1\t2\n") == [(1, 2, 1)]


def test_matrix_market_as_scipy_writes_it(tmp_path):
    path = tmp_path / "m.mtx"
    scipy.io.mmwrite(
        path, sparse.coo_array([[0, 1], [-1, 0]]), "friends", symmetry="skew-symmetric"
    )
    assert sorted(read_links(path).to_numpy().tolist()) == [[1, 2, 1], [2, 1, -1]]
    scipy.io.mmwrite(path, sparse.coo_array([[0, 4, 1]]))
    assert bt.read(path).ratings.to_numpy().tolist() == [[1, 2, 4], [1, 3, 1]]
    pattern = "%MatrixMarket matrix coordinate pattern symmetric\n%---\n3 3 1\n3 1\n"
    assert links_in(tmp_path, "g.txt", pattern) == [(1, 3, 1), (3, 1, 1)]


def test_a_folder_of_parquet_files(tmp_path):
    RATINGS.to_parquet(tmp_path / "r.parquet", partition_cols=["item"])
    found = bt.read(tmp_path / "r.parquet").ratings.sort_values("time", ignore_index=True)
    pd.testing.assert_frame_equal(found, RATINGS)


def test_a_file_that_expands_too_far_is_refused(tmp_path):
    rows = b"1,1,5\n" * 1_000_000
    (tmp_path / "r.csv.gz").write_bytes(gzip.compress(rows) * 2000)
    with zipfile.ZipFile(tmp_path / "r.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive:
        archive.writestr("r.csv", rows * 11)
    (tmp_path / "r.jsonl").write_text("".join(f'{{"user":1,"tag{n}":1}}\n' for n in range(5000)))
    (tmp_path / "r.csv").write_text(f"user,item,rating{',x' * 5000}\n" + "1,1,5\n" * 5000)
    for path in tmp_path.iterdir():
        with pytest.raises(bt.LimitError, match=f"{path.name}: .* the limit is"):
            bt.read(path)


def test_stray_cells_far_to_the_right_cost_nothing(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    rows = [["user", "item", "rating"], *([n, 0, n % 5 + 1] for n in range(1500))]
    for row in rows:
        book.active.append(row)
    book.active["XFD1"] = book.active["XFC900"] = "note"
    book.save(tmp_path / "r.xlsx")
    lines = [",".join(map(str, row)) + "," * 20_000 * (n < 2) for n, row in enumerate(rows)]
    (tmp_path / "r.csv").write_text("\n".join(lines))
    for path in tmp_path.iterdir():
        assert bt.read(path).ratings.to_numpy().tolist() == rows[1:]
