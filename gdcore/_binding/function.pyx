# The user's function as the kernels see it.

cdef class FunctionProblem(NativeProblem):
    """It adds each call of `fun` to `counter`, an int64 array of one element.

    `fun` is the addresses of a C function and of its data. Or else it is called on arrays like
    `template`, by one thread at a time, and `tidy` turns each answer that is not a float and an
    array just like x into such a pair.
    """

    cdef Function function
    cdef object fun, tidy, template, new_array
    cdef tuple shape

    def __init__(self, fun, tidy, template, every_row, counter, bint thread_safe, bint is_bounded):
        cdef Function* function = &self.function
        self.open(&function.problem, template)
        self.owners, self.has_rows = (every_row, counter), every_row is not None
        rows = len(every_row) if self.has_rows else 1
        self.problem.rows, self.problem.size = rows, template.size
        function.every_row = <const int64_t*>readable("rows", every_row, np.int64, rows)
        function.calls = <int64_t*>writable("counter", counter, np.int64, 1)
        self.kernels.bind_function(function)
        if callable(fun):
            self.fun, self.tidy = fun, tidy
            self.template, self.shape, self.new_array = template, template.shape, template.copy
            function.callback, function.data = call_python, <void*>self
            function.always_writes = True
        else:
            function.callback, function.data = <Callback><uintptr_t>fun[0], <void*><uintptr_t>fun[1]
            self.problem.thread_safe, function.is_bounded = thread_safe, is_bounded

    def penalize(self, penalty, int64_t count):
        """Puts a penalty, and a rule's weight decay, on just the first `count` parameters."""
        if not 0 <= count <= self.problem.size:
            raise ValueError(f"a penalty cannot cover {count} of {self.problem.size} parameters")
        self.problem.penalty.count = count
        self.set_penalty(penalty)

    cdef bint is_tidy(self, answer) except -1:
        if type(answer) is not tuple or len(answer) != 2:
            return False
        value, gradient = answer
        if not (isinstance(value, float) or type(value) is self.dtype):
            return False
        if type(gradient) is self.dtype:  # a NumPy scalar, which has a buffer too
            return not self.shape
        if type(gradient) is not ndarray or gradient.dtype != self.template.dtype:
            return False
        return gradient.shape == self.shape and gradient.flags.carray


cdef int call_python(
    const void* x, int64_t size, const int64_t* rows, int64_t count,
    double* value, void* gradient, void* data,
) noexcept with gil:
    cdef FunctionProblem problem = <FunctionProblem>data
    cdef size_t length = size * problem.kernels.itemsize
    try:
        point = problem.new_array()  # the function may keep or change what it is given
        memcpy(address(point), x, length)
        answer = problem.fun(point, copied(rows, count, np.int64)) if rows else problem.fun(point)
        if not problem.is_tidy(answer):
            answer = problem.tidy(answer, problem.template)
            readable("the gradient", answer[1], problem.dtype, size)
        value[0] = answer[0]
        memcpy(gradient, address(answer[1]), length)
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
