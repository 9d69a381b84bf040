"""Objectives as the kernels see them."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_GetContext, PyCapsule_GetName, PyCapsule_GetPointer
from gdcore._binding.core cimport Call, address, kernels_for, open_plain_array, same_layout
from gdcore._kernels.interface cimport (
    Batch,
    Callback,
    Evaluation,
    Function,
    Job,
    Loss,
    Matrix,
    Status,
    Targets,
)
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy

import numpy as np


cdef int fill_matrix(Matrix* matrix, object X) except -1:
    """From a C-ordered array or a canonical CSR matrix."""
    matrix.rows, matrix.width = X.shape
    if isinstance(X, np.ndarray):
        matrix.values = address(X)
        matrix.starts = matrix.columns = NULL
    else:
        matrix.values = address(X.data)
        matrix.starts, matrix.columns = address(X.indptr), address(X.indices)
        matrix.wide = X.indices.itemsize == 8
    return 0


def is_canonical(X):
    """Whether the columns of a CSR matrix with a sound `indptr` are in range and in order."""
    cdef Matrix matrix
    cdef bint canonical
    fill_matrix(&matrix, X)
    with nogil:
        canonical = kernels_for(8).is_canonical(&matrix, 0)
    return canonical


cdef int fill_loss(Loss* loss, object given) except -1:
    if not kernels_for(8).find_loss(given._name.encode(), loss):
        raise ValueError(f"there is no kernel for the loss {given!r}")
    loss.parameter = given._parameter
    return 0


def support_of(given):
    """What y may be under a loss, as the number of a `Support`."""
    cdef Loss loss
    fill_loss(&loss, given)
    return kernels_for(8).describe_loss(&loss).support


cdef int fill_targets(Targets* targets, object given) except -1:
    fill_loss(&targets.loss, given.loss)
    targets.outputs = given.outputs
    targets.y = address(given.y)
    targets.weights = address(given.weights)
    targets.offset = address(given.offset)
    return 0


cdef class NativeProblem:
    """A subclass sets `kernels` and `problem`, and keeps its arrays alive in `owners`."""

    cdef int attach(self, Call call) except -1:
        return 0

    def penalize(self, int64_t count, double l2, double l1):
        """Put the penalties, and a rule's weight decay, on just the first `count` parameters."""
        self.problem.penalized, self.problem.l2, self.problem.l1 = count, l2, l1

    def evaluate(self, x, rows, gradient, int threads):
        """The mean loss over `rows`, or all if None, and the penalties.

        Unless None, `gradient` is filled, with L2's part but not L1's.
        """
        cdef int64_t count = self.problem.rows if rows is None else len(rows)
        cdef Evaluation evaluation
        cdef Status status
        cdef Call call = Call()
        cdef Job* job = call.start(self.problem, threads)
        evaluation.x = address(x)
        evaluation.batch = Batch(<const int64_t*>address(rows), count, count)
        evaluation.gradient = address(gradient)
        self.attach(call)
        with nogil:
            status = self.kernels.evaluate(job, &evaluation)
        call.finish(status)
        return evaluation.value, evaluation.penalty


cdef class LinearProblem(NativeProblem):
    def __init__(self, X, targets, bint intercept, double l2, double l1):
        self.owners = X, targets
        self.kernels = kernels_for(X.dtype.itemsize)
        self.problem = &self.linear.problem
        fill_matrix(&self.linear.matrix, X)
        fill_targets(&self.linear.targets, targets)
        self.linear.intercept = intercept
        self.problem.l2, self.problem.l1 = l2, l1
        self.kernels.bind_linear(&self.linear)


cdef class FunctionProblem(NativeProblem):
    cdef Function function

    cdef int bind(self, template, every_row, Callback callback, void* data) except -1:
        self.kernels = kernels_for(template.itemsize)
        self.problem = &self.function.problem
        self.problem.rows = 1 if every_row is None else len(every_row)
        self.problem.size = template.size
        self.function.every_row = <const int64_t*>address(every_row)
        self.function.callback = callback
        self.function.data = data
        self.kernels.bind_function(&self.function)
        return 0


cdef class CProblem(FunctionProblem):
    def __init__(self, uintptr_t callback, uintptr_t data, template, every_row):
        self.owners = every_row
        self.bind(template, every_row, <Callback>callback, <void*>data)


cdef class PythonProblem(FunctionProblem):
    """Calls `fun` on arrays like `template`. It serves one thread at a time.

    `tidy` gets each answer that is not a float and an array just like x. It returns such a pair.
    """

    cdef object fun, tidy, template, new_array
    cdef Call call

    def __init__(self, fun, tidy, template, every_row):
        self.owners = every_row
        self.fun, self.tidy, self.template, self.new_array = fun, tidy, template, template.copy
        self.bind(template, every_row, call_python, <void*>self)

    cdef int attach(self, Call call) except -1:
        self.call = call
        return 0

    cdef int ask(
        self, const void* x, const int64_t* rows, int64_t count, double* value, void* gradient
    ) except -1:
        cdef size_t size = self.problem.size * self.kernels.itemsize
        cdef Py_buffer view
        point = self.new_array()  # the function may keep or change what it is given
        PyObject_GetBuffer(point, &view, PyBUF_RECORDS_RO)
        try:
            memcpy(view.buf, x, size)
            if rows:
                index = np.empty(count, np.int64)
                memcpy(address(index), rows, count * sizeof(int64_t))
                answer = self.fun(point, index)
            else:
                answer = self.fun(point)
            if not is_tidy(answer, &view):
                answer = self.tidy(answer, self.template)
        finally:
            PyBuffer_Release(&view)
        value[0] = answer[0]
        memcpy(gradient, address(answer[1]), size)
        return 0


cdef bint is_tidy(answer, const Py_buffer* like) except -1:
    cdef Py_buffer view
    if type(answer) is not tuple or len(answer) != 2 or not isinstance(answer[0], float):
        return False
    if not open_plain_array(answer[1], &view):
        return False
    cdef bint fits = same_layout(&view, like)
    PyBuffer_Release(&view)
    return fits


cdef int call_python(
    const void* x, int64_t size, const int64_t* rows, int64_t count,
    double* value, void* gradient, void* data,
) noexcept with gil:
    cdef PythonProblem problem = <PythonProblem>data
    try:
        problem.ask(x, rows, count, value, gradient)
    except BaseException as error:
        problem.call.error = error
        return 1
    return 0


def open_capsule(capsule):
    """The signature, the function and the user data in a ``LowLevelCallable``'s capsule."""
    cdef const char* name = PyCapsule_GetName(capsule)
    return (
        name.decode() if name else "",
        <uintptr_t>PyCapsule_GetPointer(capsule, name),
        <uintptr_t>PyCapsule_GetContext(capsule),
    )
