"""Links the C library, and writes the files by which other builds find it."""

import re
from pathlib import Path
from typing import Any

from buildtools.sources import INCLUDE

_TEMPLATES = {
    "gdcoreConfig.cmake": "cmake/gdcore",
    "gdcoreConfigVersion.cmake": "cmake/gdcore",
    "gdcore.pc": "pkgconfig",
}


def link(compiler: Any, objects: list[str], folder: Path, flags: list[str], platform: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # On Windows the shared library's import library already has the plain name.
    static = "gdcore_static" if platform.startswith("win") else "gdcore"
    Path(compiler.library_filename(static, output_dir=str(folder))).unlink(missing_ok=True)
    compiler.create_static_lib(objects, static, output_dir=str(folder))

    if compiler.compiler_type == "msvc":
        exports = re.findall(r"\b(gd_\w+)\(", (INCLUDE / "gdcore.h").read_text("utf-8"))
        flags = [*flags, f"/IMPLIB:{folder / 'gdcore.lib'}"]
        # Only for a "shared object" does setuptools pass /DLL; for a "shared library" it does not.
        compiler.link_shared_object(
            objects, "gdcore.dll", str(folder), export_symbols=exports, extra_postargs=flags
        )
        (folder / "gdcore.exp").unlink(missing_ok=True)
    else:
        # Python's own command for shared objects makes plug-ins, which tolerate missing symbols.
        name = "libgdcore.dylib" if platform.startswith("macosx") else "libgdcore.so"
        compiler.spawn([*_driver(compiler), "-shared", *objects, "-o", str(folder / name), *flags])


def _driver(compiler: Any) -> list[str]:
    """The linker's command with the user's flags, but none that make a Python extension."""
    unwanted = ("-shared", "-bundle", "-undefined", "dynamic_lookup")
    return [word for word in compiler.linker_so if word not in unwanted]


def describe(folder: Path, version: str, static_flags: list[str]) -> None:
    for name, place in _TEMPLATES.items():
        text = (Path(__file__).parent / "templates" / f"{name}.in").read_text("utf-8")
        text = text.replace("@VERSION@", version).replace("@STATIC@", " ".join(static_flags))
        (folder / place).mkdir(parents=True, exist_ok=True)
        (folder / place / name).write_text(text, "utf-8")
