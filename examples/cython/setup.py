"""Build with ``python setup.py build_ext --inplace``, then call ``tracking.track``."""

import subprocess
import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

import gdcore as gd

libs = subprocess.check_output([sys.executable, "-m", "gdcore", "--libs", "--static"], text=True)
tracking = Extension(
    "tracking", ["tracking.pyx"], include_dirs=[gd.get_include()], extra_link_args=libs.split()
)
setup(ext_modules=cythonize([tracking], include_path=[gd.get_include()]))
