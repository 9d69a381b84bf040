# Making each kind of problem. The tests hold the settings' defaults and ranges to Python's.

cdef enum:  # the default caps on gd_solve's steps, as in Python
    MODEL_STEPS = 1000
    FUNCTION_STEPS = 10000
    STEPS_A_PARAMETER = 20


cdef void offer_settings(Objective* self) noexcept nogil:
    """Those of this kind of problem and of its loss, with their defaults."""
    cdef Settings* settings = &self.settings
    cdef LossInfo loss = loss_info(self)
    cdef double classes = self.highest + 1 if allowed(CLASSES, self.highest + 1) else 2
    cdef double function_steps = <double>(FUNCTION_STEPS + STEPS_A_PARAMETER * self.problem.size)
    cdef double max_steps = MODEL_STEPS if self.targets.y else function_steps
    show(settings, "size", &self.problem.size)
    offer(settings, "threads", &self.solving.threads, THREADS, 1)
    if not self.matrix.values:  # so it has a callback
        offer(settings, "thread_safe", &self.problem.thread_safe, FLAG, False)
    if self.targets.y or self.function.every_row:
        offer(settings, "batch_size", &self.batch_size, COUNT, 0)
        offer(settings, "shuffle", &self.shuffle, FLAG, True)
        offer(settings, "drop_last", &self.drop_last, FLAG, False)
        offer(settings, "seed", &self.seed, COUNT, 0)
    if is_network(self):
        offer(settings, "activation", &self.model.activation, ACTIVATION, <int>RELU)
    else:
        offer(settings, "tol", &self.solving.tol, NONNEGATIVE, 0)
        offer(settings, "max_steps", &self.solving.max_steps, COUNT, max_steps)
        offer(settings, "memory", &self.solving.memory, COUNT, 0)
    if self.model.depth > 1:
        offer(settings, "dropout", &self.model.dropout, BELOW_ONE, 0)
    if is_linear(self):
        offer(settings, "l1", &self.problem.penalty.l1, NONNEGATIVE, 0)
        offer(settings, "intercept", &self.model.intercept, FLAG, True)
    if is_linear(self) or is_nonlinear(self):
        offer(settings, "dispersion", &self.dispersion, NONNEGATIVE, 0)
    if self.targets.y:
        offer(settings, "l2", &self.problem.penalty.l2, NONNEGATIVE, 0)
    if loss.support == CLASS_Y:
        offer(settings, "n_classes", &self.targets.outputs, CLASSES, classes)
    if loss.parameter:
        offer(settings, loss.parameter, &self.targets.loss.parameter, loss.domain, loss.initial)


cdef gd_status new_problem(gd_dtype dtype, Objective** made) noexcept nogil:
    made[0] = <Objective*>calloc(1, sizeof(Objective))
    return load_tables(&made[0].tables, dtype) if made[0] else GD_NO_MEMORY


cdef gd_status hand_over(Objective* self, gd_status status, Objective** out) noexcept nogil:
    """The last step in making a problem, which is freed if any has failed."""
    if status == GD_OK:
        offer_settings(self)
        status = bind_model(self)
    if status == GD_OK:
        out[0] = self
    else:
        gd_problem_free(self)
    return status


cdef gd_status take_matrix(Objective* self, Matrix given) noexcept nogil:
    cdef const Kernels* kernels = self.tables.chosen
    cdef double rows = <double>given.rows, width = <double>given.width
    cdef gd_status status = GD_OK
    if rows < 1 or width < 1 or not addressable(rows + width if given.starts else rows * width):
        return GD_BAD_VALUE
    if misaligned(given.values, kernels.itemsize):
        return GD_BAD_ARRAY
    self.matrix = given
    if given.starts:
        status = adopt_csr(kernels, &self.matrix, &self.memory)
    return status or check_finite(kernels, self.matrix.values, stored_entries(&self.matrix))


cdef gd_status take_targets(Objective* self, const char* loss, const void* y) noexcept nogil:
    cdef double value
    if not self.tables.chosen.find_loss(loss, &self.targets.loss):
        return GD_UNKNOWN_NAME
    if is_nonlinear(self) and loss_info(self).support == CLASS_Y:
        return GD_UNSUPPORTED
    cdef gd_status status = check_finite(self.tables.chosen, y, self.matrix.rows)
    if status != GD_OK:
        return status
    self.targets.y, self.targets.outputs, self.total_weight = y, 1, <double>self.matrix.rows
    self.lowest, self.highest, self.whole = DBL_MAX, -DBL_MAX, True
    for row in range(self.matrix.rows):
        value = element(y, self.tables.chosen.itemsize, row)
        self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
        self.whole = self.whole and value == floor(value)
    return GD_OK


cdef gd_status new_linear(
    const char* loss, gd_dtype dtype, Matrix matrix, const void* y, Objective** out
) noexcept nogil:
    if not loss or not matrix.values or not y or not out:
        return GD_NULL_POINTER
    cdef Objective* self
    cdef gd_status status = new_problem(dtype, &self) or take_matrix(self, matrix)
    if status == GD_OK:
        self.problem = &self.model.problem
    return hand_over(self, status or take_targets(self, loss, y), out)


cdef public gd_status gd_problem_linear(
    const char* loss, gd_dtype dtype, int64_t rows, int64_t columns,
    const void* X, const void* y, Objective** out,
) noexcept nogil:
    return new_linear(loss, dtype, Matrix(X, NULL, NULL, False, rows, columns), y, out)


cdef public gd_status gd_problem_linear_csr(
    const char* loss, gd_dtype dtype, int64_t rows, int64_t columns, const void* values,
    const void* indices, const void* starts, int index_bits, const void* y, Objective** out,
) noexcept nogil:
    if not indices or not starts:
        return GD_NULL_POINTER
    if index_bits != 32 and index_bits != 64:
        return GD_BAD_VALUE
    cdef Matrix matrix = Matrix(values, indices, starts, index_bits == 64, rows, columns)
    return new_linear(loss, dtype, matrix, y, out)


cdef gd_status open_network(Objective* self, const int64_t* hidden, int depth) noexcept nogil:
    cdef Network* network = &self.model
    self.memory = calloc(<size_t>depth + 2, sizeof(int64_t))
    cdef int64_t* sizes = <int64_t*>self.memory
    if not sizes:
        return GD_NO_MEMORY
    self.problem, network.sizes, network.depth = &network.problem, sizes, <int64_t>depth + 1
    sizes[0] = self.matrix.width
    for layer in range(depth):
        sizes[layer + 1] = hidden[layer]
        if hidden[layer] < 1:
            return GD_BAD_VALUE
    return GD_OK


cdef public gd_status gd_problem_network(
    const char* loss, gd_dtype dtype, int64_t rows, int64_t columns, const void* X, const void* y,
    const int64_t* hidden, int depth, Objective** out,
) noexcept nogil:
    if not loss or not X or not y or not out or (depth > 0 and not hidden):
        return GD_NULL_POINTER
    if depth < 0:
        return GD_BAD_VALUE
    if misaligned(hidden, sizeof(void*)):
        return GD_BAD_ARRAY
    cdef Objective* self
    cdef gd_status status = new_problem(dtype, &self)
    status = status or take_matrix(self, Matrix(X, NULL, NULL, False, rows, columns))
    status = status or open_network(self, hidden, depth)
    return hand_over(self, status or take_targets(self, loss, y), out)


cdef public gd_status gd_problem_nonlinear(
    const char* loss, gd_scores model, void* data, gd_dtype dtype, int64_t rows, int64_t size,
    const void* y, Objective** out,
) noexcept nogil:
    if not loss or not model or not y or not out:
        return GD_NULL_POINTER
    if rows < 1 or size < 1 or not addressable(<double>rows):
        return GD_BAD_VALUE
    if not addressable(<double>size * CACHE_LINE):
        return GD_NO_MEMORY
    cdef Objective* self
    cdef gd_status status = new_problem(dtype, &self)
    if status == GD_OK:
        self.problem, self.matrix.rows, self.traced.fit_size = &self.traced.problem, rows, size
        self.traced.callback, self.traced.data = model, data
        self.traced.calls_float32 = dtype == GD_F32
    return hand_over(self, status or take_targets(self, loss, y), out)


cdef gd_status open_function(Objective* self, int64_t rows, int64_t size) noexcept nogil:
    if rows < 0 or size < 1:
        return GD_BAD_VALUE
    if not (addressable(<double>rows) and addressable(<double>size)):
        return GD_NO_MEMORY
    self.memory = malloc(rows * sizeof(int64_t)) if rows else NULL
    if rows and not self.memory:
        return GD_NO_MEMORY
    for row in range(rows):
        (<int64_t*>self.memory)[row] = row
    self.problem, self.function.every_row = &self.function.problem, <int64_t*>self.memory
    self.problem.rows, self.problem.size = max(rows, 1), size
    self.tables.chosen.bind_function(&self.function)
    return GD_OK


cdef public gd_status gd_problem_function(
    gd_callback callback, void* data, gd_dtype dtype, int64_t rows, int64_t size, Objective** out
) noexcept nogil:
    if not callback or not out:
        return GD_NULL_POINTER
    cdef Objective* self
    cdef gd_status status = new_problem(dtype, &self)
    if status == GD_OK:
        self.function.callback, self.function.data = callback, data
    return hand_over(self, status or open_function(self, rows, size), out)
