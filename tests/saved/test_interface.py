"""A program written against any release still finds its names, arguments and C functions."""

import json
import re

import pytest

from tests.c.library import library
from tests.saved import interface
from tests.saved.runs import FOLDER

pytestmark = pytest.mark.parametrize(
    "folder", sorted(FOLDER.glob("version-*")), ids=lambda folder: folder.name
)

# The defaults that CHANGELOG.md says have changed.
NEW_DEFAULTS = {
    f"estimators.{name}": {"l2": "'auto'", "missing": "'indicate'", "unseen": "'warn'"}
    for name in ("GDClassifier", "GDRegressor")
}


def accepts(arguments, released):
    """Whether every call that suited the released arguments means the same with these."""
    positional = [each for each in released if each[1].startswith("POSITIONAL")]
    added = [each for each in arguments if each not in released]
    return (
        arguments[: len(positional)] == positional
        and all(each in arguments for each in released)
        and all(default or kind.startswith("VAR_") for _, kind, default in added)
    )


def test_every_python_name_takes_the_same_arguments(folder):
    released = json.loads((folder / "python-interface.json").read_text())
    current = interface.python_names()
    assert not released.keys() - current.keys()
    for name, defaults in NEW_DEFAULTS.items():
        for argument in released[name]:
            argument[2] = defaults.get(argument[0], argument[2])
    changed = [name for name, old in released.items() if old and not accepts(current[name], old)]
    assert not changed


def test_every_c_function_and_status_is_as_it_was(folder):
    released = json.loads((folder / "c-interface.json").read_text())
    assert not set(released["c"]) - set(interface.c_declarations())
    assert released["statuses"].items() <= interface.describe()["statuses"].items()
    for name in re.findall(r"\b(gd_\w+)\(", " ".join(released["c"])):
        assert hasattr(library, name)
