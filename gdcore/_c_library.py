"""Where the C library is, and how to compile against it."""

import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
FOLDER = _PACKAGE / "lib"
SHARED = FOLDER / {"win32": "gdcore.dll", "darwin": "libgdcore.dylib"}.get(
    sys.platform, "libgdcore.so"
)
CMAKE = FOLDER / "cmake" / "gdcore"
PKGCONFIG = FOLDER / "pkgconfig"


def get_include() -> str:
    """The folder of ``gdcore.h``, and of ``gdcore.pxd`` for Cython.

    Examples
    --------
    >>> from pathlib import Path
    >>> Path(gd.get_include(), "gdcore.h").exists()
    True
    """
    return str(_PACKAGE / "include")


def compile_flags() -> list[str]:
    return [f"-I{get_include()}"]


def link_flags(static: bool = False) -> list[str]:
    windows = sys.platform == "win32"
    if static:
        library = FOLDER / ("gdcore_static.lib" if windows else "libgdcore.a")
        description = (PKGCONFIG / "gdcore.pc").read_text("utf-8")
        return [str(library), *description.partition("Libs.private:")[2].split()]
    if windows:
        return [str(FOLDER / "gdcore.lib")]
    return [f"-L{FOLDER}", f"-Wl,-rpath,{FOLDER}", "-lgdcore"]
