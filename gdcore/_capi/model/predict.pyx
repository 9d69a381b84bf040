# Prediction from a loaded model. It only reads the model, and its scratch is on the stack.

cdef extern from * nogil:
    void* alloca "gdk_alloca"(size_t size)


cdef Status predict_on_stack(const Model* self, const Query* query) noexcept nogil:
    """Apart, since a function that calls `alloca` is not inlined."""
    cdef void* scratch = alloca(self.predictor.room * sizeof(double))
    return self.tables.float64.predict(&self.predictor, query, scratch)


cdef inline gd_status check_arrays(const Predictor* model, const Query* query) noexcept nogil:
    cdef const Matrix* matrix = &query.matrix
    cdef size_t rows = matrix.rows
    cdef size_t written = rows * model.answers[<int>query.answer] * sizeof(double)
    cdef int index_size = 8 if matrix.wide else 4
    if misaligned(query.out, 8) or clashes(query.out, written, matrix.starts, rows + 1, index_size):
        return GD_BAD_ARRAY
    if matrix.starts and not starts_rise(matrix):
        return GD_BAD_INDEX
    cdef size_t entries = stored_entries(matrix)
    if entries and (not matrix.values or (matrix.starts and not matrix.columns)):
        return GD_NULL_POINTER
    if (
        clashes(query.out, written, matrix.values, entries, 8)
        or clashes(query.out, written, matrix.columns, entries, index_size)
        or clashes(query.out, written, query.offset, rows * model.answers[<int>SCORES], 8)
    ):
        return GD_BAD_ARRAY
    return GD_OK if not matrix.starts or columns_are_inside(matrix) else GD_BAD_INDEX


cdef inline gd_status answer_query(
    const Model* self, gd_output output, Query* query
) noexcept nogil:
    if not self or not query.out:
        return GD_NULL_POINTER
    cdef const Predictor* model = &self.predictor
    cdef Matrix* matrix = &query.matrix
    if <unsigned int>output > GD_PROBABILITIES or not model.answers[<int>output]:
        return GD_BAD_VALUE
    query.answer, matrix.width = <Output>output, model.sizes[0]
    if matrix.rows < 0 or not addressable(<double>matrix.rows * model.room):
        return GD_BAD_VALUE
    if not matrix.starts and not addressable(<double>matrix.rows * matrix.width):
        return GD_BAD_VALUE
    if self.has_offset and not query.offset:
        return GD_NEEDS_OFFSET
    cdef gd_status status = check_arrays(model, query)
    if status != GD_OK or not matrix.rows:
        return status
    return public_status(predict_on_stack(self, query))


cdef public gd_status gd_model_label(
    const Model* self, double prediction, const char** label
) noexcept nogil:
    if not self or not label:
        return GD_NULL_POINTER
    cdef const char* name = self.class_names
    for k in range(self.class_count):
        if self.predictor.labels[k] == prediction:
            label[0] = name
            return GD_OK
        name += strlen(name) + 1
    return GD_BAD_VALUE


cdef public gd_status gd_model_predict(
    const Model* self, int64_t rows, const double* X, double* out
) noexcept nogil:
    return gd_model_predict_dense(self, GD_PREDICTIONS, rows, X, NULL, out)


cdef public gd_status gd_model_predict_dense(
    const Model* self, gd_output output, int64_t rows, const double* X, const double* offset,
    double* out,
) noexcept nogil:
    cdef Query query = Query(Matrix(X, NULL, NULL, False, rows, 0), offset, PREDICTIONS, out)
    return answer_query(self, output, &query)


cdef public gd_status gd_model_predict_csr(
    const Model* self, gd_output output, int64_t rows, const double* values, const void* indices,
    const void* starts, int index_bits, const double* offset, double* out,
) noexcept nogil:
    if not starts:
        return GD_NULL_POINTER
    if index_bits != 32 and index_bits != 64:
        return GD_BAD_VALUE
    cdef Matrix matrix = Matrix(values, indices, starts, index_bits == 64, rows, 0)
    cdef Query query = Query(matrix, offset, PREDICTIONS, out)
    return answer_query(self, output, &query)
