"""The commands that the build gives to a toolchain which the tests cannot run."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.skipif(not (ROOT / "gdcore" / "include").is_dir(), reason="needs the sources")
def test_msvc_is_told_to_link_a_dll_that_exports_the_interface(tmp_path, monkeypatch):
    from setuptools._distutils.compilers.C import msvc

    from buildtools import library

    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(msvc, "_get_vc_env", lambda platform: {"path": ""})
    monkeypatch.setattr(msvc, "_find_exe", lambda name, paths=None: name)
    compiler, commands = msvc.Compiler(), []
    compiler.initialize("win-amd64")
    monkeypatch.setattr(compiler, "spawn", commands.append)
    monkeypatch.setattr(compiler, "call", commands.append, raising=False)
    (tmp_path / "unit.obj").touch()

    library.link(compiler, [str(tmp_path / "unit.obj")], tmp_path, [], "win-amd64")

    (link,) = (command for command in commands if command[0] == "link.exe")
    assert {"/DLL", f"/OUT:{tmp_path / 'gdcore.dll'}", "/EXPORT:gd_minimize"} <= set(link)
    assert link[-1] == f"/IMPLIB:{tmp_path / 'gdcore.lib'}"
