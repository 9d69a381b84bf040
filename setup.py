"""Compiles the kernels once for each element type and instruction set, then the binding."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = Path("gdcore/_kernels")
PLATFORM = KERNELS / "platform"
GENERATED = Path("build/cython")
DIRECTIVES = {"language_level": 3, "cdivision": True, "auto_pickle": False}

# Fast-math is never an option: linking with it flushes subnormals in the whole process.
KERNEL_FLAGS = [
    "-O3",
    "-g0",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-wrapv",
    "-ffp-contract=off",
    "-fvisibility=hidden",
    "-Wno-unused-function",
    "-Werror=uninitialized",
]
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"]
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": AVX512}


def translate(source: Path) -> Extension:
    extension = Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[str(PLATFORM)],
        extra_compile_args=["-O2", "-g0"],
    )
    options = {"build_dir": str(GENERATED), "compiler_directives": DIRECTIVES, "quiet": True}
    translated: Extension = cythonize([extension], **options)[0]
    return translated


class BuildWithKernels(build_ext):
    def build_extensions(self) -> None:
        generated = Path(translate(KERNELS / "kernels.pyx").sources[0])
        units = [
            (
                PLATFORM / "unit.c",
                f"{name}_{bits}",
                [*flags, f"-DGDK_BITS={bits}", f"-DGDK_FILL=gdk_fill_{name}_{bits}"],
            )
            for name, flags in INSTRUCTION_SETS.items()
            for bits in (32, 64)
        ]
        units += [
            (PLATFORM / f"{name}.c", "runtime", ["-fopenmp"])
            for name in ("parallel", "dispatch", "clock")
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(lambda unit: self.compile_unit(generated, *unit), units))
        core = next(each for each in self.extensions if each.name.endswith(".core"))
        core.extra_objects += objects
        core.depends += objects
        core.extra_link_args.append("-fopenmp")
        self.parallel = os.cpu_count()
        super().build_extensions()

    def compile_unit(self, generated: Path, source: Path, folder: str, flags: list[str]) -> str:
        output = str(Path(self.build_temp, folder))
        target: str = self.compiler.object_filenames([str(source)], output_dir=output)[0]
        newest = max(
            path.stat().st_mtime for path in [generated, Path(__file__), *PLATFORM.iterdir()]
        )
        if self.force or not Path(target).exists() or Path(target).stat().st_mtime < newest:
            self.compiler.compile(
                [str(source)],
                output_dir=output,
                include_dirs=[str(PLATFORM), str(generated.parent)],
                extra_postargs=KERNEL_FLAGS + flags,
            )
        return target


setup(
    ext_modules=[translate(source) for source in sorted(Path("gdcore/_binding").glob("*.pyx"))],
    cmdclass={"build_ext": BuildWithKernels},
)
