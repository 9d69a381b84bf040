"""Compiler and linker flags for each toolchain."""

import os
from dataclasses import dataclass, field

from setuptools.errors import PlatformError

# Fast-math is never an option: linking with it flushes subnormals in the whole process. Nor may the
# compiler fuse operations by itself, or a vector loop and its scalar tail would round differently.
_GNU_KERNELS = [
    "-O3",
    "-g0",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-wrapv",
    "-ffp-contract=off",
    "-fvisibility=hidden",
    "-Wno-unused-function",
    "-Werror=uninitialized",
    "-Wno-error=maybe-uninitialized",  # a guess of gcc's, which changes with its version
    "-Wno-unknown-warning-option",  # as that one is to clang
    "-Werror=incompatible-pointer-types",  # Cython cannot tell which type `real` is
]
# Few x86 CPUs still run the baseline, so its code is kept small and quick to compile.
_X86_BASELINE = ["-O2", "-ftree-vectorize"]
# What gcc's -O3 does that adds code to the kernels, but no speed: they ask for their own inlining.
_GCC_BULK = [
    "inline-functions",
    "ipa-cp-clone",
    "loop-unroll-and-jam",
    "predictive-commoning",
    "split-loops",
    "split-paths",
    "tree-partial-pre",
    "version-loops-for-strides",
]
_AVX2 = ["-mavx2", "-mfma"]
_AVX512 = [*_AVX2, *(f"-mavx512{x}" for x in ("f", "dq", "bw", "vl")), "-mprefer-vector-width=512"]

# The kernels index raw pointers, so these are their bounds checks: ASan's of allocated memory, and
# UBSan's of fixed arrays. The bindings keep Cython's own checks in every build.
_SANITIZERS = {
    "1": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-fsanitize=thread"],
}


@dataclass
class Flags:
    kernels: list[str]  # for all that is compiled without Python
    instruction_sets: dict[str, list[str]]
    threads: dict[str, list[str]]  # to compile and link with, in the order of preference
    binding: list[str] = field(default_factory=list)
    link: list[str] = field(default_factory=list)  # for the libraries and the binding
    shared: list[str] = field(default_factory=list)  # for the shared library alone


def choose(compiler_type: str, platform: str) -> Flags:
    """`platform` is the target's, such as "linux-x86_64"."""
    flags = _msvc() if compiler_type == "msvc" else _gnu(platform)
    names = list(flags.instruction_sets)
    last = os.environ.get("GDCORE_MAX_ISA") or names[-1]
    if last not in names:
        raise PlatformError(f"GDCORE_MAX_ISA is {last!r}, not one of {names}")
    for name in names[names.index(last) + 1 :]:
        del flags.instruction_sets[name]
    if not any(name in platform for name in ("x86_64", "amd64", "universal")):
        flags.instruction_sets = {"baseline": []}
    return flags


def is_windows(platform: str) -> bool:
    return platform.startswith(("win", "mingw"))


def _msvc() -> Flags:
    # /Zc:inline drops the unused Python module, and /GL would tie the static library to one
    # release of the compiler. Since Visual Studio 2022, /fp:precise fuses nothing.
    return Flags(
        kernels=[
            "/O2",
            "/std:c11",
            "/experimental:c11atomics",
            "/fp:precise",
            "/Zc:inline",
            "/GL-",
        ],
        instruction_sets={"baseline": [], "avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]},
        threads={"openmp": ["/openmp"], "none": []},
    )


def _gnu(platform: str) -> Flags:
    flags = Flags(
        kernels=[*_GNU_KERNELS],
        instruction_sets={"baseline": _X86_BASELINE, "avx2": _AVX2, "avx512": _AVX512},
        threads={"openmp": ["-fopenmp"], "posix": ["-pthread"], "none": []},
        binding=["-O1", "-g0"],  # compiles in less than half the time of -O2
        link=["-lm"],
    )
    if platform.startswith("macosx"):
        del flags.threads["openmp"]
        flags.shared = ["-Wl,-install_name,@rpath/libgdcore.dylib"]
        if "universal" in platform:  # each compilation also makes Arm code
            for name, wide in flags.instruction_sets.items():
                flags.instruction_sets[name] = [x for it in wide for x in ("-Xarch_x86_64", it)]
    elif is_windows(platform):
        del flags.threads["openmp"]  # MinGW's crashes when a thread that has led a team exits
        # MinGW's gcc does not align the stack for AVX.
        flags.kernels.append("-Wa,-muse-unaligned-vector-move")
        flags.shared = ["-static"]  # gdcore.dll then needs no DLL but Windows's own
    else:
        # `defs` fails the build if Python's symbols remain; `now` keeps the loader out of a step.
        flags.shared = ["-Wl,-soname,libgdcore.so", "-Wl,-z,defs", "-Wl,-z,now"]
    if os.environ.get("GDCORE_COMPACT") == "1":
        flags.kernels += [f"-fno-{name}" for name in _GCC_BULK]
        flags.instruction_sets["baseline"] = ["-Os"]  # x86's; `choose` replaces that of Arm
    if sanitizers := _SANITIZERS.get(os.environ.get("GDCORE_SANITIZE", "")):
        checked = [*sanitizers, "-g1", "-fno-omit-frame-pointer"]
        flags.kernels += checked
        flags.binding += checked
        flags.link += sanitizers
    if sanitizers or os.environ.get("GDCORE_QUICK") == "1":
        # Below -O1, gcc would keep the Python module that Cython writes around the kernels.
        flags.kernels.append("-O1")
        flags.instruction_sets["baseline"] = []
        flags.binding.append("-O0")
    return flags
