"""Finds the address of a user's C function, and checks its signature where that is known."""

import ctypes
import re
import sys

from gdcore._binding.core import open_capsule

SIGNATURE = (
    "int fun(const double *x, int64_t size, const int64_t *rows, int64_t count, "
    "double *value, double *gradient, void *data)"
)

# The same with its types' plain names. Any pointer may be to void, and the last to anything.
_PLAIN = r"int\((double|void)\*,int64,(int64|void)\*,int64,((double|void)\*,){2}[^,]+\*\)"
_INT32, _INT64 = "int32_t", "int64_t|long ?long|npy_int64|__pyx_t_5numpy_int64_t"
if ctypes.sizeof(ctypes.c_long) == 8:
    _INT64 += "|long"
else:  # ctypes, and so SciPy, then calls an int a long
    _INT32 += "|long"
if ctypes.sizeof(ctypes.c_ssize_t) == 8:
    _INT64 += "|npy_intp|intptr_t|Py_ssize_t|ssize_t"


def locate(fun: object) -> tuple[int, int] | None:
    """The addresses of the function and of its data, or None for a Python function."""
    scipy = sys.modules.get("scipy")
    if scipy and isinstance(fun, scipy.LowLevelCallable):
        signature, address, data = open_capsule(tuple.__getitem__(fun, 0))
        _check(signature)
        return address, data
    if hasattr(fun, "address") and hasattr(fun, "ctypes"):  # a numba cfunc
        fun = fun.ctypes
    if not isinstance(fun, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return None
    if fun._flags_ & ctypes._FUNCFLAG_PYTHONAPI:  # type: ignore[attr-defined]
        raise TypeError("a C objective runs without the GIL: get it from CDLL or CFUNCTYPE")
    if fun.argtypes is not None:
        _check(f"{_c_name(fun.restype)} ({', '.join(map(_c_name, fun.argtypes))})")
    pointer = ctypes.cast(fun, ctypes.c_void_p).value
    if not pointer:
        raise ValueError("fun is a null function pointer")
    return pointer, 0


def _c_name(ctype: object) -> str:
    if ctype is ctypes.c_void_p:
        return "void *"
    if isinstance(pointee := getattr(ctype, "_type_", None), type):
        return _c_name(pointee) + " *"
    return "void" if ctype is None else getattr(ctype, "__name__", "").removeprefix("c_")


def _check(found: str) -> None:
    plain = re.sub(rf"\b({_INT64})\b", "int64", found)
    plain = re.sub(rf"\b({_INT32})\b", "int", plain)
    if not re.fullmatch(_PLAIN, re.sub(r"\bconst\b|\s", "", plain)):
        raise TypeError(f"a C objective must have the signature {SIGNATURE}, not {found}")
