import datetime as dt
import json
import shutil
import subprocess
import sys
import tracemalloc
import uuid
import zlib
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import h5py
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bayestrust as bt
from bayestrust.core.storage import netcdf
from bayestrust.data import IdIndex, Rows

FORMAT_1 = Path(__file__).with_name("format1.nc")


def small_dataset():
    ratings = pd.DataFrame(
        {
            "user": ["é/1", 7, "007"],
            "item": ["x", "<b>", "x"],
            "rating": [1.0, 2.5, 4.0],
            "time": pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-01"]),
        }
    )
    return bt.Dataset(ratings, pd.DataFrame({"source": [7], "target": ["é/1"], "weight": [-0.5]}))


def holding(value):
    """A saveable object with `value` in one of its fields."""
    return small_dataset().replaced(repeated=value)


def round_trip(value, folder):
    holding(value).save(folder / "saved.nc")
    return bt.load(folder / "saved.nc").repeated


def assert_same_data(found, expected):
    pd.testing.assert_frame_equal(found.ratings, expected.ratings)
    pd.testing.assert_frame_equal(found.trust, expected.trust)
    assert repr(found) == repr(expected)


def rewrite_manifest(path, change):
    with h5py.File(path, "r+") as file:
        group = file["bayestrust"]
        text = change(group["manifest"][:].tobytes().decode()).encode()
        del group["manifest"]
        group["manifest"] = np.frombuffer(text, np.uint8)
        group.attrs["manifest_crc32"] = zlib.crc32(text)


@pytest.fixture
def saved(tmp_path):
    small_dataset().save(tmp_path / "data.nc")
    return tmp_path / "data.nc"


def test_a_file_of_format_1_still_loads():
    assert_same_data(bt.load(FORMAT_1), small_dataset())


def test_a_new_process_gets_the_same_ids(saved):
    code = f"import bayestrust as bt; print(ascii(bt.load({str(saved)!r}).users.labels.tolist()))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.strip() == ascii(["é/1", 7, "007"])


def test_arrays_keep_their_type_shape_and_order(tmp_path):
    grid = np.arange(24).reshape(2, 3, 4)
    kinds = ["bool", "i1", "i2", "u4", "u8", "f2", "f4", "f8", "M8[s]", "m8[us]", "U3", "S2"]
    arrays = [grid.astype(kind) for kind in kinds]
    arrays += [grid.T, grid[:, ::2, ::-1], np.empty((0, 3)), np.array(2.5)]
    arrays += [np.array([np.nan, -np.inf, -0.0]), np.array([[1, "a"], [None, 2.5]], object)]
    for found, expected in zip(round_trip(arrays, tmp_path), arrays, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert np.isfortran(found) == np.isfortran(expected) and found.flags.writeable


def test_tables_keep_every_column_type(tmp_path):
    frame = pd.DataFrame(
        {
            "text": ["a\0b", None],
            "objects": pd.Series(["a", "b"], dtype=object),
            "mixed": [7, "7"],
            "nullable": pd.array([1, None], "Int32"),
            "category": pd.Categorical([7, "x"], ["x", 7], ordered=True),
            "zoned": pd.date_range("2024-03-30", periods=2, tz="Europe/Oslo"),
            "period": pd.period_range("2024-01", periods=2, freq="M"),
            "range": pd.interval_range(0, 2),
            4.5: np.float32([1, np.nan]),
        }
    )
    frames = [frame, frame.set_index(["text", "mixed"]), frame.iloc[[0, 0], [0, 0]], frame[:0]]
    *found, series = round_trip([*frames, frame["mixed"]], tmp_path)
    for table, expected in zip(found, frames, strict=True):
        pd.testing.assert_frame_equal(table, expected)
    pd.testing.assert_series_equal(series, frame["mixed"])


def test_small_values_keep_their_types(tmp_path):
    values = [
        *(None, True, 2**80, float("inf"), "\ud800", b"\xff", Decimal("1.10"), uuid.UUID(int=5)),
        *(dt.date(2024, 2, 29), dt.datetime(2024, 1, 1, tzinfo=dt.UTC), dt.timedelta(1), pd.NaT),
        *(pd.Timestamp("2024-01-01 00:00:00.000000001", tz="Asia/Tokyo"), pd.NA, pd.Timedelta(5)),
        *(np.float32(0.1), np.int16(3), np.bool_(True), {(1, "a"): [{2}, frozenset()]}, ()),
    ]
    assert list(map(repr, round_trip(values, tmp_path))) == list(map(repr, values))


def test_sparse_matrices_graphs_and_named_tuples(tmp_path):
    matrix = sparse.csc_array(np.array([[0, 2], [3, 0]], np.float32))
    graph = nx.DiGraph([("a", 1, {"sign": -1})], name="g")
    graph.add_node("alone")
    rows = small_dataset().by_user
    found = round_trip((matrix, graph, rows), tmp_path)
    assert type(found[0]) is sparse.csc_array and (found[0] != matrix).nnz == 0
    assert found[1].is_directed() and nx.utils.graphs_equal(found[1], graph)
    assert type(found[2]) is Rows and found[2].value.tolist() == rows.value.tolist()


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text() | st.integers() | st.tuples(st.integers()), min_size=1, max_size=5))
def test_ids_of_any_spelling_come_back(tmp_path_factory, ids):
    index = IdIndex.empty("user").extend(ids)[0]
    found = round_trip(index, tmp_path_factory.mktemp("ids"))
    assert repr(found.labels.tolist()) == repr(index.labels.tolist())
    assert found.codes(ids).tolist() == index.codes(ids).tolist()


def test_shared_things_are_stored_once_and_stay_shared(tmp_path):
    array, data = np.zeros(100_000), small_dataset()
    found = round_trip([array, {"again": array}, data, replace(data.links)], tmp_path)
    assert found[0] is found[1]["again"] and found[2].users is found[3].users
    assert (tmp_path / "saved.nc").stat().st_size < 1.2 * array.nbytes


def test_large_arrays_are_not_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(netcdf, "_BLOCK_BYTES", 1 << 18)
    array = np.arange(4_000_000).astype(np.int16).reshape(2000, 2000)
    value = holding([array, array[:, ::2]])
    value.save(tmp_path / "warm.nc")
    tracemalloc.start()
    value.save(tmp_path / "large.nc")
    saving = tracemalloc.get_traced_memory()[1]
    found = bt.load(tmp_path / "large.nc").repeated
    loading = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert saving < 0.2 * array.nbytes and loading < 1.7 * array.nbytes
    assert (found[0] == array).all() and (found[1] == array[:, ::2]).all()


def test_arviz_opens_the_draws(tmp_path, monkeypatch):
    import arviz_base

    def to_datatree(data):
        draws = np.arange(24.0).reshape(2, 4, 3)
        variables = {"effect": (("chain", "draw", "user"), draws)}
        posterior = xr.Dataset(variables, {"user": data.users.labels}, {"note": None})
        return xr.DataTree.from_dict({"posterior": posterior})

    monkeypatch.setattr(bt.Dataset, "to_datatree", to_datatree, raising=False)
    small_dataset().save(tmp_path / "fit.nc")
    with arviz_base.convert_to_datatree(str(tmp_path / "fit.nc")) as tree:
        assert tree.posterior["effect"].sel(user="7").mean() == 11.5
    assert_same_data(bt.load(tmp_path / "fit.nc"), small_dataset())


def test_a_fit_too_large_to_export_is_still_saved(tmp_path, monkeypatch):
    def to_datatree(data):
        raise bt.LimitError("too many draws")

    monkeypatch.setattr(bt.Dataset, "to_datatree", to_datatree, raising=False)
    with pytest.warns(UserWarning, match="without groups for ArviZ: too many draws"):
        assert round_trip(5, tmp_path) == 5


def test_a_users_own_class_is_refused_before_anything_is_written(tmp_path):
    @dataclass
    class MyAlgorithm:
        depth: int = 2

    with pytest.raises(bt.InputError, match=r"Dataset\.repeated: it holds a .*MyAlgorithm"):
        holding([MyAlgorithm()]).save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("tag", ["pathlib.Path", "core.Path", "data.read", "core.InputError"])
def test_only_our_own_data_types_are_rebuilt(saved, tag):
    rewrite_manifest(saved, lambda text: text.replace('"data.Scale"', json.dumps(tag)))
    with pytest.raises(bt.InputError, match="not a type of this version"):
        bt.load(saved)


def test_other_fields_than_this_versions_are_refused(saved):
    rewrite_manifest(saved, lambda text: text.replace('"floors"', '"bottoms"'))
    with pytest.raises(bt.InputError, match="differs from this version's in bottoms, floors"):
        bt.load(saved)


def test_newer_foreign_and_absent_files_are_refused(saved, tmp_path):
    with h5py.File(saved, "r+") as file:
        file["bayestrust"].attrs["format"] = 99
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    (tmp_path / "text.nc").write_text("user,item\n")
    reasons = {"data": "format 99.*upgrade", "other": "not one that", "text": "not a file that"}
    for name, reason in {**reasons, "absent": "no such file"}.items():
        with pytest.raises(bt.InputError, match=f"{name}.nc: .*{reason}"):
            bt.load(tmp_path / f"{name}.nc")


def test_a_damaged_file_never_loads_as_other_data(saved):
    whole = saved.read_bytes()
    for length in (9, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(bt.InputError, match="truncated or damaged"):
            bt.load(saved)
    for content in (np.float64(-0.5).tobytes(), b'"floors"'):
        damaged = bytearray(whole)
        damaged[whole.index(content) + 2] ^= 1
        saved.write_bytes(damaged)
        with pytest.raises(bt.InputError, match="checksum"):
            bt.load(saved)


def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path):
    pytest.importorskip("resource")
    shutil.copy(FORMAT_1, tmp_path / "fit.nc")
    code = """
import resource, numpy as np, bayestrust as bt
data = bt.load("fit.nc").replaced(repeated=np.ones(200_000))
for limit in (100, 5_000, 1_000_000, 1_605_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    try:
        data.save("fit.nc")
    except OSError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stderr, run.stdout.count("File too large")) == (0, "", 4)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]
    assert (tmp_path / "fit.nc").read_bytes() == FORMAT_1.read_bytes()


def test_saving_keeps_links_and_permissions(saved, tmp_path):
    saved.chmod(0o600)
    (tmp_path / "latest.nc").symlink_to(saved)
    holding(5).save(tmp_path / "latest.nc")
    assert bt.load(saved).repeated == 5 and saved.stat().st_mode & 0o777 == 0o600
    for path, reason in [(tmp_path, "a folder"), (tmp_path / "no" / "fit.nc", "no folder")]:
        with pytest.raises(bt.InputError, match=reason):
            small_dataset().save(path)


def test_a_file_that_another_reader_has_open_loads_and_can_be_saved_over(tmp_path):
    small_dataset().save(path := tmp_path / "data.nc")
    with xr.open_datatree(path, engine="h5netcdf"):
        bt.load(path).replaced(repeated=7).save(path)
        assert bt.load(path).repeated == 7
