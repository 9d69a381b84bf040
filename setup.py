"""Compiles the kernels, the C library and the binding; see buildtools/."""

import sys
from pathlib import Path

from setuptools import setup

sys.path.insert(0, str(Path(__file__).parent))  # a build frontend leaves this folder out

from buildtools.command import BuildWithKernels
from buildtools.sources import binding_module

setup(ext_modules=[binding_module()], cmdclass={"build_ext": BuildWithKernels})
