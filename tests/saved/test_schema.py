"""The schema is pinned: a class or field cannot change without saying what becomes of old files."""

import dataclasses
import json
from pathlib import Path

import h5py
import pytest

from bayestrust.core.storage.objects import stored_class
from bayestrust.core.storage.schema import FORMAT, TYPES, UPGRADES

HERE = Path(__file__).parent


def pinned(version):
    """The fields of each tag in one format."""
    lines = (HERE / f"format{version}" / "schema.txt").read_text().splitlines()
    return {tag: set(fields) for tag, *fields in map(str.split, lines) if tag != "#"}


def stored_objects(path):
    with h5py.File(path) as file:
        entries = json.loads(file["bayestrust/manifest"][:].tobytes())["entries"]
    return [(entry[1], set(entry[-1])) for entry in entries if entry[0] == "object"]


def test_todays_schema_is_the_pinned_one():
    assert {tag: set(stored.fields.split()) for tag, stored in TYPES.items()} == pinned(FORMAT)


@pytest.mark.parametrize("tag", TYPES)
def test_the_schema_stores_every_field_of_its_class(tag):
    cls = stored_class(tag)
    names = cls._fields if issubclass(cls, tuple) else [f.name for f in dataclasses.fields(cls)]
    assert set(names) == set(TYPES[tag].fields.split())
    assert f"{cls.__module__}.{cls.__qualname__}" == f"bayestrust.{TYPES[tag].path}"


@pytest.mark.parametrize("version", range(1, FORMAT))
def test_every_tag_of_an_earlier_format_has_an_upgrade(version):
    assert set(UPGRADES[version]) == set(pinned(version))


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_the_files_of_a_format_hold_its_tags_and_no_others(version):
    schema, files = pinned(version), (HERE / f"format{version}").glob("*.nc")
    found = [entry for path in files for entry in stored_objects(path)]
    assert [tag for tag, fields in found if schema.get(tag) != fields] == []
    # Sparse rows are a cache that no result keeps.
    assert set(schema) - {tag for tag, _ in found} == {"data.Rows"}
