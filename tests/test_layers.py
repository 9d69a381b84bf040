"""Imports point one way, down the table of layers in docs/architecture.md."""

import graphlib
import inspect
import re
from pathlib import Path

import pytest

import gdcore as gd

ROOT = Path(__file__).parent.parent
SOURCES = [path for path in (ROOT / "gdcore").rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]
# Cython is not Python enough for `ast`. Indented imports, within functions, count too.
IMPORT = re.compile(
    r"^\s*(?:from (gdcore[\w.]*) c?import (\([^)]*\)|.*)|c?import (gdcore[\w.]*))", re.MULTILINE
)


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@pytest.fixture(scope="module")
def imports():
    """The modules of gdcore that each one imports."""
    if not SOURCES:
        pytest.skip("needs the source tree")
    graph = {name_of(path): set() for path in SOURCES}
    for path in SOURCES:
        for parent, names, whole in IMPORT.findall(path.read_text("utf-8")):
            for name in [f"{parent}.{each}" for each in re.findall(r"\w+", names)] or [whole]:
                graph[name_of(path)].add(name if name in graph else parent)
    graph["gdcore._capi.library"].remove("gdcore")  # that is include/gdcore.pxd, the C header
    return {module: used - {module} for module, used in graph.items()}


@pytest.fixture(scope="module")
def depths():
    """The row of the table for each file and folder directly in gdcore."""
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    table = page.partition("## Layers")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| [^|]+ \| (`.*?) \|", table, re.MULTILINE)
    return {name: row for row, cell in enumerate(cells) for name in re.findall(r"`(\w+)", cell)}


def part(module):
    return f"{module}.__init__".split(".")[1]


def test_the_table_names_every_part_and_no_other(imports, depths):
    assert set(map(part, imports)) == set(depths)


def test_no_import_points_up(imports, depths):
    upward = [
        (module, used)
        for module in imports
        for used in imports[module]
        if depths[part(used)] < depths[part(module)]
    ]
    assert not upward


def test_no_imports_form_a_cycle(imports):
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("gdcore._binding.loop") < order.index("gdcore._solvers.select")


@pytest.mark.parametrize("name", ["losses", "schedules", "plot", "distributed", "estimators"])
def test_a_public_module_defines_no_public_name_that_it_does_not_export(name):
    module = pytest.importorskip(f"gdcore.{name}", exc_type=ImportError)
    defined = {
        key
        for key, value in vars(module).items()
        if not key.startswith("_")
        and (inspect.isclass(value) or inspect.isfunction(value))
        and value.__module__.startswith(module.__name__)
    }
    assert defined == set(module.__all__)
    assert getattr(gd, name) is module
