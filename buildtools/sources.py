"""Where the sources are, and their translation from Cython to C."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension

KERNELS = Path("gdcore/_kernels")
PLATFORM = KERNELS / "platform"
CAPI = Path("gdcore/_capi")
INCLUDE = Path("gdcore/include")

_DIRECTIVES = {"language_level": 3, "cdivision": True, "auto_pickle": False}


def _module(source: Path) -> Extension:
    name = ".".join(source.with_suffix("").parts)
    headers = [path.as_posix() for path in PLATFORM.glob("*.h")]
    return Extension(name, [source.as_posix()], include_dirs=[str(PLATFORM)], depends=headers)


def binding_module() -> Extension:
    return _module(Path("gdcore/_binding/core.pyx"))


def translate(source: str | Path) -> Path:
    """The C file, which is written again only if a source has changed."""
    # The binding's undeclared numbers must stay Python's, which cannot overflow.
    infers = None if "_binding" in Path(source).parts else True
    (translated,) = cythonize(
        [_module(Path(source))],
        build_dir="build/cython",
        include_path=[".", str(INCLUDE)],
        compiler_directives=_DIRECTIVES | {"infer_types": infers},
        quiet=True,
    )
    return Path(translated.sources[0])
