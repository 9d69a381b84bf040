"""A kernel's file uses only the functions of earlier files, and no two types share a name."""

import re
from collections import Counter
from pathlib import Path

import pytest

KERNELS = Path(__file__).parent.parent / "gdcore" / "_kernels"
INCLUDE = re.compile(r'^include "(.*)"', re.MULTILINE)
DEFINITION = re.compile(r'^cdef (?!struct|enum|extern)[^(\n=]*?(\w+)(?: "\w+")?\(', re.MULTILINE)
TYPE = re.compile(r"^(?:cdef (?:struct|enum|union) |ctypedef .*?\(\*)(\w+)", re.MULTILINE)
PROSE = re.compile(r'""".*?"""|"[^"\n]*"|#[^\n]*', re.DOTALL)
# A variable or a member may share a function's name. It follows its type, or is assigned to.
VARIABLE = re.compile(r"\b(?:real|double|bint|u?int\w*|\w+\*+) (\w+)\b(?!\()|(\w+) ?=(?!=)")


def sources(path):
    """The files of a unit, each after those that it includes."""
    for name in INCLUDE.findall(path.read_text("utf-8")):
        yield from sources((path.parent / name).resolve())
    yield path


def names_used(text):
    """Those that are called, or passed on as pointers."""
    code = PROSE.sub("", text)
    variables = {declared or assigned for declared, assigned in VARIABLE.findall(code)}
    found = re.findall(r"(?<![\w.])(?<!\(\*)(\w+)(\(?)", code)
    return {name for name, is_called in found if is_called or name not in variables}


def forward_uses(texts):
    """Each is the name of a file, with that of a function which a later file defines."""
    later, found = set(), []
    for file, text in reversed(texts.items()):
        found += [(file, name) for name in sorted(names_used(text) & later)]
        later |= set(DEFINITION.findall(text))
    return found


def test_a_call_and_a_pointer_are_uses_but_a_variable_and_a_comment_are_not():
    first = "cdef void f(int size):\n    grow(size)  # shrink()\n    table.step = advance\n"
    second = "".join(f"cdef void {name}():\n" for name in ("size", "grow", "shrink", "advance"))
    assert forward_uses({"a": first, "b": second}) == [("a", "advance"), ("a", "grow")]


@pytest.mark.parametrize("unit", ["kernels.pyx", "solver/kernels.pyx"])
def test_files_call_one_way(unit):
    if not (KERNELS / unit).exists():
        pytest.skip("needs the source tree")
    paths = sources((KERNELS / unit).resolve())
    found = forward_uses({"/".join(path.parts[-2:]): path.read_text("utf-8") for path in paths})
    assert not found


def test_no_two_interfaces_give_a_type_the_same_name():
    """The binding and the C library cimport them whole, and Cython silently takes the later one."""
    if not (KERNELS / "kernels.pyx").exists():
        pytest.skip("needs the source tree")
    texts = [path.read_text("utf-8") for path in KERNELS.rglob("*.pxd")]
    counts = Counter(name for text in texts for name in TYPE.findall(text))
    assert {"Job", "Callback"} <= set(counts)
    assert not [name for name, count in counts.items() if count > 1]
