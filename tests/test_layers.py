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


def importers(imports, package):
    """The modules outside a package that import from it."""
    return {
        module
        for module, used in imports.items()
        if any(f"{each}.".startswith(f"{package}.") for each in used)
        and not f"{module}.".startswith(f"{package}.")
    }


def test_only_select_knows_the_families_of_solvers(imports):
    def within_solvers(family):
        found = importers(imports, f"gdcore._solvers.{family}")
        return {module.split(".")[2] for module in found if part(module) == "_solvers"}

    assert within_solvers("stochastic") == within_solvers("linear") == {"select"}
    assert within_solvers("smooth") - {"linear"} == {"select"}  # the linear solver may build on it


def test_only_storage_knows_the_old_format(imports):
    ask_for_stand_ins = {"gdcore", "gdcore._rules", "gdcore.estimators", "gdcore.losses"}
    allowed = {"gdcore._storage", "gdcore._storage.document", *ask_for_stand_ins}
    assert importers(imports, "gdcore._storage.version1") == allowed


@pytest.mark.parametrize(
    ("library", "owner"),
    [("dask|distributed", "_dask"), ("sklearn", "estimators"), ("matplotlib", "plot")],
)
def test_each_extra_is_imported_by_one_part(imports, library, owner):
    statement = re.compile(rf"^\s*(from|import) ({library})\b", re.MULTILINE)
    users = {part(name_of(path)) for path in SOURCES if statement.search(path.read_text("utf-8"))}
    assert users == {owner}


def test_type_checkers_see_the_public_names_that_a_program_gets():
    source = Path(gd.__file__).read_text("utf-8").partition("\nif TYPE_CHECKING:")[2]
    declared = {}
    exec("\n".join(each[0].strip() for each in IMPORT.finditer(source)), {}, declared)
    assert declared == {name: getattr(gd, name) for name in gd.__all__ if name != "__version__"}


def test_the_tests_folders_mirror_the_packages(imports):
    packages = {module.replace("._", ".") for module in imports}
    folders = {name_of(path.parent) for path in (ROOT / "tests").glob("*/**/test_*.py")}
    unmatched = {each for each in folders if each.replace("tests", "gdcore", 1) not in packages}
    assert unmatched == {"tests.c", "tests.peers", "tests.saved"}


def test_no_imports_form_a_cycle(imports):
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("gdcore._binding.core") < order.index("gdcore._solvers.select")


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
