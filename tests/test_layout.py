"""The source stays easy to find one's way in."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def parsed(folder):
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes())
        for path in (ROOT / folder).rglob("*.py")
    }


def imported(tree):
    """Every dotted name that a module imports, inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


SOURCE = parsed("bayestrust")


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: set(imported(tree)) & set(SOURCE) for name, tree in SOURCE.items()}
    order = list(TopologicalSorter(graph).static_order())  # raises on a circle, and names it
    assert order.index("bayestrust.core.errors") < order.index("bayestrust.data.dataset")


def test_each_class_name_has_one_meaning():
    nodes = [node for tree in SOURCE.values() for node in tree.body]
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_tests_import_no_benchmark_and_no_private_name():
    names = {name for tree in parsed("tests").values() for name in imported(tree)}
    private = [n for n in names if n.startswith("bayestrust") and "._" in n and "__" not in n]
    assert [n for n in names if n.startswith("analyses")] + private == []
