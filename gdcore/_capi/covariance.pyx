# gd_problem_covariance. A linear model takes part as a nonlinear one whose Jacobian is its rows.

cdef struct Covariance:
    Job workspace  # owns the call's arrays
    Traced traced
    Inference inference
    double* x
    FitTotals totals
    double scale  # turns the inverse into the covariance


cdef double read_row(
    const Objective* self, int64_t row, const double* coef, double* out
) noexcept nogil:
    """Writes a row of X into zeros, and returns its product with the coefficients."""
    cdef const Matrix* matrix = &self.matrix
    cdef int64_t j, column, first = row * matrix.width, last = first + matrix.width
    cdef double product = 0
    if matrix.starts:
        first = index_at(matrix.starts, matrix.wide, row)
        last = index_at(matrix.starts, matrix.wide, row + 1)
    for j in range(first, last):
        column = index_at(matrix.columns, matrix.wide, j) if matrix.starts else j - first
        out[column] = element(matrix.values, self.tables.chosen.itemsize, j)
        product += out[column] * coef[column]
    return product


cdef int linear_scores(
    const void* point, int64_t size, const int64_t* rows, int64_t count,
    void* scores, void* jacobian, void* data,
) noexcept nogil:
    """A `ScoresCallback` in float64, for an `Objective`."""
    cdef const Objective* self = <const Objective*>data
    cdef const double* x = <const double*>point
    cdef const void* offset = self.targets.offset
    cdef int64_t i, k, width = self.matrix.width, outputs = self.targets.outputs
    cdef double* slopes = <double*>jacobian
    cdef double score
    memset(jacobian, 0, count * outputs * size * sizeof(double))
    for i in range(count):
        for k in range(outputs):
            score = read_row(self, rows[i], x + k * width, slopes + k * width)
            if offset:
                score += element(offset, self.tables.chosen.itemsize, rows[i] * outputs + k)
            if self.model.intercept:
                slopes[outputs * width + k] = 1
                score += x[outputs * width + k]
            (<double*>scores)[i * outputs + k] = score
            slopes += size
    return 0


cdef Traced linear_as_traced(const Objective* self, Job* workspace) noexcept nogil:
    cdef Traced traced
    cdef Penalty penalty = self.problem.penalty
    cdef double* factors = NULL
    if penalty.l2_factors:
        factors = <double*>reserve(workspace, penalty.count * sizeof(double))
    if factors:
        read_elements(penalty.l2_factors, self.tables.chosen.itemsize, penalty.count, factors)
    memset(&traced, 0, sizeof(Traced))
    traced.callback, traced.data, traced.fit_size = linear_scores, <void*>self, self.problem.size
    give_targets(self, &traced)
    self.tables.float64.bind_traced(&traced.problem)
    traced.problem.thread_safe = True
    traced.problem.penalty = Penalty(penalty.count, penalty.l2, 0, factors, NULL)
    return traced


cdef inline int64_t class_step(const Objective* self, int64_t j) noexcept nogil:
    """For a parameter of softmax's first class, the distance to that of the next class, if no
    penalty tells the classes' common level. Else 0."""
    cdef const Penalty* penalty = &self.problem.penalty
    cdef const void* factors = penalty.l2_factors
    if self.targets.outputs == 1 or j >= self.matrix.width:
        return self.targets.outputs > 1 and j == penalty.count
    if penalty.l2 and (not factors or element(factors, self.tables.chosen.itemsize, j)):
        return 0
    return self.matrix.width


cdef void centre_classes(
    const Objective* self, double* matrix, int64_t along, int64_t across
) noexcept nogil:
    """Makes such parameters sum to zero over the classes, along one of the matrix's axes."""
    cdef int64_t i, j, k, step, classes = self.targets.outputs
    cdef double* first
    cdef double mean
    for j in range(self.problem.size):
        step = class_step(self, j) * along
        for i in range(self.problem.size if step else 0):
            first, mean = matrix + j * along + i * across, 0
            for k in range(classes):
                mean += first[k * step] / classes
            for k in range(classes):
                first[k * step] -= mean


cdef gd_status infer(const Objective* self, Covariance* c, double slack) noexcept nogil:
    """Inverts the matrix at x, which may be so large a share of itself away from the minimum."""
    cdef Job job = new_job(self, self.solving.threads)
    cdef int64_t j, size = self.problem.size, rank = size
    cdef double error, weight = self.total_weight
    for j in range(size):
        c.inference.is_unknown[j] = class_step(self, j) > 0
        rank -= c.inference.is_unknown[j]
    job.problem = &c.traced.problem
    cdef Status status = self.tables.float64.infer_traced(&job, &c.inference)
    if status != OK or isnan(c.totals.pearson):
        return public_status(status or NOT_FINITE)
    if c.totals.rank < rank or (estimates_dispersion(self) and weight <= rank):
        return GD_UNDETERMINED
    c.scale = (self.dispersion or 1) / weight
    if estimates_dispersion(self):
        c.scale = c.totals.pearson / (weight - rank)
    elif is_linear(self):  # only a dispersion would rest on the minimum's residuals
        return GD_OK
    for j in range(size):
        error = sqrt(c.scale * c.inference.inverse[j * size + j])
        if fabs(c.inference.step[j]) > FAR_ERRORS * error + slack * fabs(c.x[j]):
            return GD_STOPPED_SHORT
    return GD_OK


cdef gd_status find_covariance(const Objective* self, Covariance* c, double* out) noexcept nogil:
    cdef int64_t j, size = self.problem.size
    cdef bint is_quadratic = is_linear(self) and loss_info(self).shape == QUADRATIC
    cdef gd_status status = infer(self, c, 0 if is_quadratic else FAR_SHARE)
    if status == GD_STOPPED_SHORT and is_quadratic:  # so one step reaches the minimum
        for j in range(size):
            c.x[j] += c.inference.step[j]
        status = infer(self, c, INFINITY)
    if status in (GD_OK, GD_STOPPED_SHORT):
        for j in range(size * size):
            out[j] = c.scale * c.inference.inverse[j]
        centre_classes(self, out, size, 1)
        centre_classes(self, out, 1, size)
    return status


cdef gd_status check_covariance(const Objective* self, const void* x) noexcept nogil:
    cdef int itemsize = self.tables.chosen.itemsize
    cdef double value
    if not (is_linear(self) or is_nonlinear(self)):
        return GD_UNSUPPORTED
    cdef LossInfo loss = loss_info(self)
    if self.problem.penalty.l1 or loss.shape == KINKED:
        return GD_UNSUPPORTED
    if loss.dispersion == NO_LIKELIHOOD and not self.dispersion:
        return GD_UNSUPPORTED
    if not targets_fit(self):
        return GD_BAD_TARGET
    if not addressable(<double>self.problem.size * self.problem.size * CACHE_LINE):
        return GD_NO_MEMORY
    cdef gd_status status = check_finite(self.tables.chosen, x, self.problem.size)
    for j in range(self.problem.size if self.low and status == GD_OK else 0):
        value = element(x, itemsize, j)
        if value <= element(self.low, itemsize, j) or value >= element(self.high, itemsize, j):
            return GD_UNDETERMINED
    return status


cdef public gd_status gd_problem_covariance(
    const Objective* self, const void* x, double* out
) noexcept nogil:
    if not self or not x or not out:
        return GD_NULL_POINTER
    cdef gd_status status = GD_BAD_ARRAY if misaligned(out, 8) else check_covariance(self, x)
    if status != GD_OK:
        return status
    cdef int itemsize = self.tables.chosen.itemsize
    cdef int64_t size = self.problem.size
    cdef Covariance c
    memset(&c, 0, sizeof(Covariance))
    c.traced = linear_as_traced(self, &c.workspace) if is_linear(self) else in_float64(self)
    c.x = <double*>reserve(&c.workspace, size * (size + 3) * sizeof(double))
    status = GD_NO_MEMORY
    if not c.workspace.out_of_memory:
        read_elements(x, itemsize, size, c.x)
        c.inference = Inference(
            c.x, NULL, 2 * FLT_EPSILON if itemsize == sizeof(float) else 0, <uint8_t*>(c.x + size),
            c.x + 3 * size, c.x + 2 * size, &c.totals,
        )
        status = find_covariance(self, &c, out)
    release(&c.workspace)
    return status
