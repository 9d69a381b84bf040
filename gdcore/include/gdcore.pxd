# The C library for Cython; gdcore.h describes it. No call needs the GIL.

from libc.stdint cimport int64_t

include "gdcore_types.pxd"

cdef extern from "gdcore.h" nogil:
    ctypedef struct gd_optimizer
    ctypedef struct gd_problem
    ctypedef struct gd_model

    const char* gd_version()
    const char* gd_instruction_set()
    const char* gd_status_text(gd_status status)

    gd_status gd_optimizer_new(const char* rule, gd_dtype dtype, int64_t size, gd_optimizer** out)
    void gd_optimizer_free(gd_optimizer* optimizer)
    gd_status gd_optimizer_set(gd_optimizer* optimizer, const char* name, double value)
    gd_status gd_optimizer_get(const gd_optimizer* optimizer, const char* name, double* value)
    gd_status gd_optimizer_set_schedule(gd_optimizer* optimizer, gd_schedule rate, void* data)
    gd_status gd_optimizer_step(gd_optimizer* optimizer, void* params, const void* grads)
    gd_status gd_optimizer_iterate(const gd_optimizer* optimizer, const void* params, void* out)
    gd_status gd_optimizer_reset(gd_optimizer* optimizer)
    gd_status gd_optimizer_state_size(const gd_optimizer* optimizer, size_t* size)
    gd_status gd_optimizer_save(const gd_optimizer* optimizer, void* buffer, size_t size)
    gd_status gd_optimizer_load(gd_optimizer* optimizer, const void* buffer, size_t size)

    gd_status gd_problem_linear(
        const char* loss, gd_dtype dtype, int64_t rows, int64_t columns,
        const void* X, const void* y, gd_problem** out,
    )
    gd_status gd_problem_linear_csr(
        const char* loss, gd_dtype dtype, int64_t rows, int64_t columns, const void* values,
        const void* indices, const void* starts, int index_bits, const void* y, gd_problem** out,
    )
    gd_status gd_problem_network(
        const char* loss, gd_dtype dtype, int64_t rows, int64_t columns, const void* X,
        const void* y, const int64_t* hidden, int depth, gd_problem** out,
    )
    gd_status gd_problem_nonlinear(
        const char* loss, gd_scores model, void* data, gd_dtype dtype, int64_t rows, int64_t size,
        const void* y, gd_problem** out,
    )
    gd_status gd_problem_function(
        gd_callback callback, void* data, gd_dtype dtype, int64_t rows, int64_t size,
        gd_problem** out,
    )
    void gd_problem_free(gd_problem* problem)
    gd_status gd_problem_set(gd_problem* problem, const char* name, double value)
    gd_status gd_problem_get(const gd_problem* problem, const char* name, double* value)
    gd_status gd_problem_set_weights(gd_problem* problem, const void* weights)
    gd_status gd_problem_set_offset(gd_problem* problem, const void* offset)
    gd_status gd_problem_set_penalty_weights(gd_problem* problem, const void* factors)
    gd_status gd_problem_set_bounds(gd_problem* problem, const void* low, const void* high)
    gd_status gd_problem_set_progress(gd_problem* problem, gd_progress progress, void* data)
    gd_status gd_problem_evaluate(
        const gd_problem* problem, const void* x, double* value, void* gradient
    )
    gd_status gd_problem_start(const gd_problem* problem, void* x)
    gd_status gd_problem_covariance(const gd_problem* problem, const void* x, double* out)
    gd_status gd_solve(const gd_problem* problem, void* x, double* loss)
    gd_status gd_minimize(
        gd_optimizer* optimizer, const gd_problem* problem, void* x, int64_t epochs, double* losses
    )

    gd_status gd_model_load(const void* content, size_t size, gd_model** out)
    void gd_model_free(gd_model* model)
    gd_status gd_model_get(const gd_model* model, const char* name, double* value)
    gd_status gd_model_predict(const gd_model* model, int64_t rows, const double* X, double* out)
    gd_status gd_model_predict_dense(
        const gd_model* model, gd_output output, int64_t rows, const double* X,
        const double* offset, double* out,
    )
    gd_status gd_model_predict_csr(
        const gd_model* model, gd_output output, int64_t rows, const double* values,
        const void* indices, const void* starts, int index_bits, const double* offset, double* out,
    )
    gd_status gd_model_label(const gd_model* model, double prediction, const char** label)
    gd_status gd_model_set_number(
        const gd_model* model, double* row, const char* column, double value
    )
    gd_status gd_model_set_level(
        const gd_model* model, double* row, const char* column, const char* level
    )
    gd_status gd_model_feature(const gd_model* model, int64_t index, gd_feature* out)
    gd_status gd_model_find(
        const gd_model* model, gd_feature_kind kind, const char* column, const char* level,
        int64_t* index,
    )
