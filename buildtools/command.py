"""The build: the kernels for each type and instruction set, the C library and the binding."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from setuptools import Extension
from setuptools.command.build_ext import build_ext

from buildtools import flags, library, threads
from buildtools.sources import CAPI, INCLUDE, KERNELS, PLATFORM, translate

# Each table of kernels, with the bits of its element type and its source.
_TABLES = {
    "32": (32, KERNELS / "kernels.pyx"),
    "64": (64, KERNELS / "kernels.pyx"),
    "solver": (64, KERNELS / "solver" / "kernels.pyx"),
}


@dataclass
class Unit:
    """One object file that needs no Python."""

    folder: str
    source: Path
    flags: list[str] = field(default_factory=list)
    generated: Path | None = None  # Cython's output, which the source includes


class BuildWithKernels(build_ext):
    def build_extensions(self) -> None:
        self.flags = flags.choose(self.compiler.compiler_type, self.plat_name)
        kind = threads.choose(self.compiler, self.flags, Path(self.build_temp, "probe"))
        link = [*threads.to_link(self.flags.threads[kind]), *self.flags.link]
        version = self.distribution.get_version()

        # Timestamps cannot tell that the compiler or a flag has changed.
        record = Path(self.build_temp, "configuration.txt")
        configuration = repr([getattr(self.compiler, "compiler_so", ""), self.flags, kind, version])
        if not record.exists() or record.read_text("utf-8") != configuration:
            self.force = self.compiler.force = True
            record.unlink(missing_ok=True)

        # Cython translates in this thread, while the pool compiles what is ready.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            try:
                objects = [pool.submit(self.compile_unit, x) for x in self.kernel_units(kind)]
                objects.insert(0, pool.submit(self.compile_unit, self.library_unit(version)))
                binding = pool.submit(self.build_extension, self.binding_module())
                folder = Path(self.build_lib, "gdcore", "lib")
                compiled = [each.result() for each in objects]
                shared = [*link, *self.flags.shared]
                library.link(self.compiler, compiled, folder, shared, self.plat_name)
                library.describe(folder, version, link, self.compiler.compiler_type == "msvc")
                binding.result()
            finally:
                pool.shutdown(cancel_futures=True)
        record.write_text(configuration, "utf-8")

    def binding_module(self) -> Extension:
        (extension,) = self.extensions
        extension.sources = [str(translate(extension.sources[0]))]
        extension.extra_compile_args = self.flags.binding
        extension.extra_link_args = self.flags.link
        return extension

    def kernel_units(self, kind: str) -> Iterator[Unit]:
        levels = [f"-DGDK_LEVELS={len(self.flags.instruction_sets)}"]
        for name in ("team", "limits", "pace", "dispatch", "clock"):
            yield Unit("runtime", PLATFORM / f"{name}.c", levels)
        yield Unit("runtime", threads.source(kind), self.flags.threads[kind])
        for table, (bits, source) in _TABLES.items():
            generated = translate(source)
            for name, wide in self.flags.instruction_sets.items():
                macros = [f"-DGDK_BITS={bits}", f"-DGDK_FILL=gdk_fill_{name}_{table}"]
                yield Unit(f"{name}_{table}", PLATFORM / "unit.c", wide + macros, generated)

    def library_unit(self, version: str) -> Unit:
        macros = [f"-DGDK_VERSION_WORD={version}"]
        return Unit("library", CAPI / "unit.c", macros, translate(CAPI / "library.pyx"))

    def compile_unit(self, unit: Unit) -> str:
        output = str(Path(self.build_temp, unit.folder))
        target = Path(self.compiler.object_filenames([str(unit.source)], output_dir=output)[0])
        inputs = [unit.source, unit.generated or unit.source, *PLATFORM.glob("*.h")]
        if unit.source.parent == CAPI:
            inputs += [INCLUDE / "gdcore.h", CAPI / "texts.h"]
        newest = max(path.stat().st_mtime for path in inputs)
        if self.force or not target.exists() or target.stat().st_mtime < newest:
            self.compiler.compile(
                [str(unit.source)],
                output_dir=output,
                include_dirs=sorted({str(path.parent) for path in inputs}),
                extra_postargs=self.flags.kernels + unit.flags,
            )
        return str(target)

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        self.copy_tree(str(Path(self.build_lib, "gdcore", "lib")), "gdcore/lib")
