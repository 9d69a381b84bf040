"""Finds the address of a user's C function, and checks its signature where that is known."""

import ctypes
import re
import sys

from gdcore._binding.core import open_capsule

SIGNATURE = (
    "int fun(const double *x, int64_t size, const int64_t *rows, int64_t count, "
    "double *value, double *gradient, void *data)"
)

# Each may also be declared as a pointer to void.
_POINTEES = ("double", None, "int64", None, "double", "double", "void")
_INT64 = {"int64", "int64_t", "long long", "longlong", "npy_int64", "__pyx_t_5numpy_int64_t"}
if ctypes.sizeof(ctypes.c_long) == 8:
    _INT64.add("long")
if ctypes.sizeof(ctypes.c_ssize_t) == 8:
    _INT64 |= {"npy_intp", "intptr_t", "Py_ssize_t", "ssize_t"}


def locate(fun: object) -> tuple[int, int] | None:
    """The addresses of the function and of its data, or None for a Python function."""
    scipy = sys.modules.get("scipy")
    if scipy and isinstance(fun, scipy.LowLevelCallable):
        signature, address, data = open_capsule(tuple.__getitem__(fun, 0))
        result, _, arguments = signature.rstrip(")").partition("(")
        _check(result, arguments.split(","))
        return address, data
    if hasattr(fun, "address") and hasattr(fun, "ctypes"):  # a numba cfunc
        fun = fun.ctypes
    if not isinstance(fun, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return None
    if fun._flags_ & ctypes._FUNCFLAG_PYTHONAPI:  # type: ignore[attr-defined]
        raise TypeError("a C objective runs without the GIL: get it from CDLL or CFUNCTYPE")
    if fun.argtypes is not None:
        _check(_c_name(fun.restype), [_c_name(argument) for argument in fun.argtypes])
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


def _check(result: str, arguments: list[str]) -> None:
    def plain(name: str) -> str:
        base = re.sub(r"\bconst\b|\*", "", name).strip()
        return ("int64" if base in _INT64 else base) + "*" * name.count("*")

    def fits(name: str, pointee: str | None) -> bool:
        if pointee == "void":
            return name.endswith("*")
        return name == "int64" if pointee is None else name in (f"{pointee}*", "void*")

    returns_int = plain(result) in ("int", "int32_t", _c_name(ctypes.c_int))
    names = [plain(argument) for argument in arguments]
    if not (returns_int and len(names) == len(_POINTEES) and all(map(fits, names, _POINTEES))):
        found = f"{result.strip()} ({', '.join(map(str.strip, arguments))})"
        raise TypeError(f"a C objective must have the signature {SIGNATURE}, not {found}")
