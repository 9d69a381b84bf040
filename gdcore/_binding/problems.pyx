# Objectives as the kernels see them.

CHANGED_INDICES = "the indices of X were changed after the objective was made; make it again"


cdef object float_type(array):
    return np.float32 if array.dtype == np.float32 else np.float64


cdef int fill_matrix(Matrix* matrix, object X) except -1:
    """From a C-ordered array or a CSR matrix. Only `is_canonical` reads all the indices."""
    matrix.rows, matrix.width = X.shape
    if isinstance(X, np.ndarray):
        matrix.values = readable("X", X, float_type(X), matrix.rows * matrix.width)
        matrix.starts = matrix.columns = NULL
        return 0
    values, starts = X.data, X.indptr
    matrix.wide = starts.itemsize == 8
    index_type = np.int64 if matrix.wide else np.int32
    matrix.starts = readable("X.indptr", starts, index_type, matrix.rows + 1)
    matrix.columns = readable("X.indices", X.indices, index_type, values.size)
    matrix.values = readable("X.data", values, float_type(values), values.size)
    if starts[0] != 0 or starts[matrix.rows] != values.size:
        raise ValueError(CHANGED_INDICES)
    return 0


def is_canonical(X):
    """Whether the indices of a CSR matrix are in range and in order."""
    cdef Matrix matrix
    cdef bint canonical
    fill_matrix(&matrix, X)
    with nogil:
        canonical = kernels_for(8).is_canonical(&matrix, 0)
    return canonical


cdef Loss named_loss(str name, double parameter) except *:
    cdef Loss loss
    if not kernels_for(8).find_loss(name.encode(), &loss):
        raise ValueError(f"there is no kernel for the loss {name!r}")
    return Loss(loss.kind, parameter, NULL)


cdef int fill_loss(Loss* loss, object given) except -1:
    """The caller keeps `given` alive, since a custom loss owns its code."""
    if (capsule := given._capsule) is None:
        loss[0] = named_loss(given._name, given._parameter)
    else:
        loss[0] = Loss(0, 0, <const CustomLoss*>PyCapsule_GetPointer(capsule, "CustomLoss"))
    return 0


def describe_loss(str name, double parameter):
    """The numbers of a loss's support, link, shape and dispersion, and whether it is convex."""
    cdef Loss loss = named_loss(name, parameter)
    cdef LossInfo info = kernels_for(8).describe_loss(&loss)
    return <int>info.support, <int>info.link, <int>info.shape, <int>info.dispersion, info.convex


def apply_loss(given, z, y):
    """Each row's loss, and its slope and curvature in each score. Softmax's curvature is left 0.

    All are float64. z, the slopes and the curvatures have a row for each output.
    """
    cdef Loss loss
    cdef Scores scores
    fill_loss(&loss, given)
    scores.outputs, scores.count = z.shape
    if scores.outputs < 1 or (scores.outputs > 1 and not given._multiclass):
        raise ValueError(f"the loss {given!r} cannot take {scores.outputs} scores for a row")
    value, slope, curvature = np.empty(scores.count), np.empty(z.shape), np.zeros(z.shape)
    scores.z, scores.stride = readable("z", z, np.float64, z.size), scores.count
    scores.y = readable("y", y, np.float64, scores.count)
    scores.value, scores.slope = address(value), address(slope)
    scores.curvature = address(curvature)
    with nogil:
        kernels_for(8).apply_loss(&loss, &scores)
    return value, slope, curvature


cdef int fill_targets(Targets* targets, object given, object dtype, int64_t rows) except -1:
    fill_loss(&targets.loss, given.loss)
    targets.outputs = given.outputs
    targets.tabular = given.y.ndim == 2
    targets.y = readable("y", given.y, dtype, rows * (targets.outputs if targets.tabular else 1))
    targets.weights = readable("sample_weight", given.weights, dtype, rows)
    targets.offset = readable("offset", given.offset, dtype, rows * targets.outputs)
    return 0


def verify_data(X, targets, bint indices):
    """Refuses arrays that their owner has resized or, if `indices`, whose indices went wrong."""
    cdef Matrix matrix
    cdef Targets unused
    fill_matrix(&matrix, X)
    fill_targets(&unused, targets, X.dtype, matrix.rows)
    for name, array in (targets.unrounded or {}).items():
        readable(name, array, np.float64, getattr(targets, name).size)
    if indices and matrix.starts and not is_canonical(X):
        raise ValueError(CHANGED_INDICES)


cdef object fill_penalty(Penalty* penalty, given, dtype):
    """Sets all but the count. Returns the factors, for the caller to keep alive."""
    penalty.l2, penalty.l1, penalty.l2_factors, penalty.l1_factors = given.l2, given.l1, NULL, NULL
    if given.l2_factors is None and given.l1_factors is None:
        return None
    # The strengths are multiplied in here, as a factor alone might overflow float32.
    l2, l1 = [each.astype(dtype, copy=False) for each in given.strengths(penalty.count)]
    if given.l2 and given.l2_factors is not None:
        penalty.l2, penalty.l2_factors = 1, readable("l2", l2, dtype, penalty.count)
    if given.l1 and given.l1_factors is not None:
        penalty.l1, penalty.l1_factors = 1, readable("l1", l1, dtype, penalty.count)
    return l2, l1


def penalty_value(given, coefs):
    cdef Penalty penalty
    penalty.count, dtype = coefs.size, float_type(coefs)
    _factors = fill_penalty(&penalty, given, dtype)
    cdef const void* x = readable("x", coefs, dtype, penalty.count)
    return kernels_for(coefs.itemsize).penalty_value(&penalty, x)


cdef class NativeProblem:
    """A subclass calls `open`, and keeps its arrays alive in `owners`."""

    cdef const Kernels* kernels
    cdef Problem* problem
    cdef const Matrix* matrix  # null for a function
    cdef bint has_rows
    cdef public int64_t most_rows  # in one call of a function; 0 for any number
    cdef object dtype, owners, factors

    cdef int open(self, Problem* problem, like) except -1:
        self.problem, self.dtype = problem, float_type(like)
        self.kernels = kernels_for(like.dtype.itemsize)
        return 0

    cdef int open_data(self, Matrix* matrix, Targets* targets, X, given) except -1:
        fill_matrix(matrix, X)
        fill_targets(targets, given, self.dtype, matrix.rows)
        if matrix.rows < 1 or targets.outputs < 1:
            raise ValueError("a problem needs a row and an output")
        self.matrix, self.has_rows = matrix, True
        return 0

    cdef int set_penalty(self, penalty) except -1:
        self.factors = fill_penalty(&self.problem.penalty, penalty, self.dtype)
        return 0

    cdef int attach(self, Call call) except -1:
        return 0

    cdef const void* point(self, x) except NULL:
        if x is None:
            raise TypeError("x must be an array")
        return readable("x", x, self.dtype, self.problem.size)

    cdef Batch checked_batch(self, rows) except *:
        """A batch's own rows are verified here, as a pass over all of X would outweigh it."""
        cdef int64_t i, count = len(rows)
        cdef const int64_t* numbers = <const int64_t*>readable("rows", rows, np.int64, count)
        if not count:
            raise ValueError("rows is empty")
        if self.matrix and self.matrix.starts:
            for i in range(count):
                if not self.kernels.rows_are_canonical(self.matrix, numbers[i], numbers[i] + 1):
                    raise ValueError(CHANGED_INDICES)
        return Batch(numbers, count, count)

    def evaluate(self, x, rows, gradient, int threads):
        """The mean loss over `rows`, or all if None, and the penalty.

        Unless None, `gradient` is filled, with L2's part but not L1's.
        """
        cdef Evaluation evaluation
        cdef Status status
        cdef Call call = Call()
        cdef Job* job = call.start(self.problem, threads)
        job.most_rows, evaluation.x = max(self.most_rows, 0), self.point(x)
        evaluation.gradient = writable("the gradient", gradient, self.dtype, self.problem.size)
        evaluation.batch = Batch(NULL, self.problem.rows, self.problem.rows)
        if rows is not None:
            rows = row_numbers(rows, self.problem.rows)
            evaluation.batch = self.checked_batch(rows)
        self.attach(call)
        with nogil:
            status = self.kernels.evaluate(job, &evaluation)
        call.finish(status)
        return evaluation.value, evaluation.penalty

    def variance(self, x, int threads):
        """Of the rows' gradients, for a linear model or a network."""
        cdef Call call = Call()
        cdef Job* job = call.start(self.problem, threads)
        cdef const void* point = self.point(x)
        cdef double variance = 0
        cdef Status status
        if not self.problem.variance:
            raise TypeError("a function has no kernel for the variance")
        with nogil:
            status = self.problem.variance(job, point, &variance)
        call.finish(status)
        return variance


cdef class LinearProblem(NativeProblem):
    cdef Linear linear

    def __init__(self, X, targets, bint intercept, penalty):
        self.owners = X, targets
        self.open(&self.linear.problem, X)
        self.open_data(&self.linear.matrix, &self.linear.targets, X, targets)
        self.linear.intercept = intercept
        self.kernels.bind_linear(&self.linear)
        self.set_penalty(penalty)


cdef class FunctionProblem(NativeProblem):
    """It adds each call of the function to `counter`, an int64 array of one element."""

    cdef Function function
    cdef object counter

    cdef int bind(self, template, every_row, counter, Callback callback, void* data) except -1:
        self.counter = counter
        self.function.calls = <int64_t*>writable("counter", counter, np.int64, 1)
        self.open(&self.function.problem, template)
        self.problem.rows = 1 if every_row is None else len(every_row)
        self.problem.size = template.size
        if every_row is not None:
            self.owners, self.has_rows = every_row, True
            self.function.every_row = <const int64_t*>readable(
                "rows", every_row, np.int64, self.problem.rows
            )
        self.function.callback = callback
        self.function.data = data
        self.kernels.bind_function(&self.function)
        return 0

    def penalize(self, penalty, int64_t count):
        """Puts a penalty, and a rule's weight decay, on just the first `count` parameters."""
        if not 0 <= count <= self.problem.size:
            raise ValueError(f"a penalty cannot cover {count} of {self.problem.size} parameters")
        self.problem.penalty.count = count
        self.set_penalty(penalty)


cdef class CProblem(FunctionProblem):
    def __init__(
        self, uintptr_t callback, uintptr_t data, template, every_row, counter=None,
        bint thread_safe=False, bint is_bounded=False,
    ):
        self.bind(template, every_row, counter, <Callback>callback, <void*>data)
        self.problem.thread_safe, self.function.is_bounded = thread_safe, is_bounded


cdef class PythonProblem(FunctionProblem):
    """Calls `fun` on arrays like `template`. It serves one thread at a time.

    `tidy` gets each answer that is not a float and an array just like x. It returns such a pair.
    """

    cdef object fun, tidy, template, new_array
    cdef tuple shape
    cdef Call call

    def __init__(self, fun, tidy, template, every_row, counter=None):
        self.fun, self.tidy, self.template, self.new_array = fun, tidy, template, template.copy
        self.bind(template, every_row, counter, call_python, <void*>self)
        self.function.always_writes, self.shape = True, template.shape

    cdef int attach(self, Call call) except -1:
        self.call = call
        return 0

    cdef bint is_tidy(self, answer) except -1:
        if type(answer) is not tuple or len(answer) != 2 or not isinstance(answer[0], float):
            return False
        gradient = answer[1]
        if type(gradient) is not ndarray or gradient.dtype != self.template.dtype:
            return False
        return gradient.shape == self.shape and gradient.flags.carray


cdef int call_python(
    const void* x, int64_t size, const int64_t* rows, int64_t count,
    double* value, void* gradient, void* data,
) noexcept with gil:
    cdef PythonProblem problem = <PythonProblem>data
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
