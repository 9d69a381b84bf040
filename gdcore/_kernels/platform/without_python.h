/* Included ahead of Cython's output, this leaves an object file that needs no symbol from Python.
 *
 * Cython generates a module. With its entry point made static, the optimizer drops all of that. */
#define PY_SSIZE_T_CLEAN
#ifdef _WIN32
#define Py_NO_ENABLE_SHARED /* or the header would ask the linker for Python's library */
#endif
#include <Python.h>

#undef PyMODINIT_FUNC
#define PyMODINIT_FUNC static PyObject *
