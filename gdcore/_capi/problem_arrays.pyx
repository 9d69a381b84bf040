# A problem's optional arrays. Each is checked and copied, and null takes it away.

cdef inline void replace(const void** array, const void* replacement) noexcept nogil:
    free(<void*>array[0])
    array[0] = replacement


cdef gd_status check_array(
    const Objective* self, bint is_taken, const void* array, int64_t size, double least
) noexcept nogil:
    if not is_taken:
        return GD_UNSUPPORTED
    if self.is_training:
        return GD_BUSY
    cdef gd_status status = check_finite(self.tables.chosen, array, size) if array else GD_OK
    for j in range(size if array and status == GD_OK else 0):
        if element(array, self.tables.chosen.itemsize, j) < least:
            return GD_BAD_VALUE
    return status


cdef gd_status copy_array(
    const Objective* self, const void* array, int64_t size, int64_t times, const void** copy
) noexcept nogil:
    """Replaces `copy` with the array, repeated so many times."""
    cdef size_t length = size * self.tables.chosen.itemsize
    cdef char* repeated = <char*>malloc(times * length) if array else NULL
    if array and not repeated:
        return GD_NO_MEMORY
    for k in range(times if array else 0):
        memcpy(repeated + k * length, array, length)
    replace(copy, repeated)
    return GD_OK


cdef double scale_to_unit_mean(double* weights, int64_t rows) noexcept nogil:
    """Returns their former sum."""
    cdef double largest = 0, total = 0
    for row in range(rows):
        largest = max(largest, weights[row])
    if not largest:
        return 0
    for row in range(rows):
        weights[row] /= largest  # their plain sum might overflow
        total += weights[row]
    for row in range(rows):
        weights[row] /= total / rows
    return total * largest


cdef public gd_status gd_problem_set_weights(Objective* self, const void* weights) noexcept nogil:
    if not self:
        return GD_NULL_POINTER
    cdef int itemsize = self.tables.chosen.itemsize
    cdef int64_t rows = self.problem.rows
    cdef double* scaled = NULL
    cdef void* rounded = NULL
    cdef double total = <double>rows
    cdef gd_status status = check_array(self, self.targets.y != NULL, weights, rows, 0)
    if status != GD_OK:
        return status
    if weights:
        scaled = <double*>malloc(rows * (sizeof(double) + itemsize))
        if not scaled:
            return GD_NO_MEMORY
        read_elements(weights, itemsize, rows, scaled)
        total = scale_to_unit_mean(scaled, rows)
        if not total:
            free(scaled)
            return GD_BAD_VALUE
        rounded = scaled + rows
        write_elements(scaled, rows, rounded, itemsize)
    replace(<const void**>&self.exact_weights, scaled)
    self.targets.weights, self.total_weight = rounded, total
    return bind_model(self)


cdef public gd_status gd_problem_set_offset(Objective* self, const void* offset) noexcept nogil:
    if not self:
        return GD_NULL_POINTER
    cdef int64_t size = self.problem.rows * self.targets.outputs
    cdef gd_status status = check_array(self, self.matrix.values != NULL, offset, size, -INFINITY)
    return status or copy_array(self, offset, size, 1, &self.targets.offset) or bind_model(self)


cdef public gd_status gd_problem_set_penalty_weights(
    Objective* self, const void* factors
) noexcept nogil:
    if not self:
        return GD_NULL_POINTER
    cdef int64_t width = self.matrix.width
    cdef Penalty* penalty = &self.problem.penalty
    cdef gd_status status = check_array(self, is_linear(self), factors, width, 0)
    status = status or copy_array(self, factors, width, self.targets.outputs, &penalty.l2_factors)
    penalty.l1_factors = penalty.l2_factors
    return status


cdef public gd_status gd_problem_set_bounds(
    Objective* self, const void* low, const void* high
) noexcept nogil:
    if not self:
        return GD_NULL_POINTER
    cdef int itemsize = self.tables.chosen.itemsize
    cdef int64_t j, size = self.problem.size
    cdef char* both = NULL
    cdef double least, most
    if self.is_training:
        return GD_BUSY
    if misaligned(low, itemsize) or misaligned(high, itemsize):
        return GD_BAD_ARRAY
    if low or high:
        both = <char*>malloc(2 * size * itemsize)
        if not both:
            return GD_NO_MEMORY
        for j in range(size):
            least = element(low, itemsize, j) if low else -INFINITY
            most = element(high, itemsize, j) if high else INFINITY
            if not (least <= most and least < INFINITY and most > -INFINITY):
                free(both)
                return GD_BAD_VALUE
            set_element(both, itemsize, j, least)
            set_element(both, itemsize, size + j, most)
    replace(&self.low, both)
    self.high = both + size * itemsize if both else NULL
    self.function.is_bounded = both != NULL
    return GD_OK


cdef void keep_to_bounds(const Objective* self, void* x) noexcept nogil:
    cdef int itemsize = self.tables.chosen.itemsize
    cdef double raised
    for j in range(self.problem.size if self.low else 0):
        raised = max(element(x, itemsize, j), element(self.low, itemsize, j))
        set_element(x, itemsize, j, min(raised, element(self.high, itemsize, j)))
