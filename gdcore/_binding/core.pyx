"""The binding, as one module. Each file that it includes relies only on those above it."""

from cpython.buffer cimport *
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.pycapsule cimport *
from gdcore._kernels.interface cimport *
from gdcore._kernels.precision cimport *
from gdcore._kernels.problems.traced.interface cimport *
from gdcore._kernels.runtime cimport Services
from gdcore._kernels.solver.dual.interface cimport *
from gdcore._kernels.solver.lbfgs.interface cimport *
from gdcore._kernels.solver.linear.interface cimport *
from gdcore._kernels.solver.path.interface cimport *
from gdcore._kernels.solver.table cimport SolverKernels
from gdcore._kernels.stream.interface cimport *
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN
from libc.stdint cimport *
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset, strcmp

import contextvars
import ctypes
import itertools
import os
import sys
import weakref
from collections import namedtuple
from copy import deepcopy
from enum import IntEnum

import numpy as np

from gdcore import _c_library
from gdcore._binding import records

include "buffers.pyx"
include "runtime.pyx"
include "call.pyx"
include "problems.pyx"
include "function.pyx"
include "network.pyx"
include "traced.pyx"
include "rules.pyx"
include "loop.pyx"
include "formats.pyx"
include "tensors.pyx"
include "operand.pyx"
include "stepper.pyx"
include "entries.pyx"
include "passes.pyx"
include "solver.pyx"
include "function_solver.pyx"
include "linear_solver.pyx"
include "stream.pyx"
