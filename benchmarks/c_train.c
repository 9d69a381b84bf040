/* Epochs of a rule on a linear model in float32, dense or CSR. Python loads this as a library. */
#include <gdcore.h>

/* `columns` and `starts` are null for a dense X. */
gd_status train(const char *rule, double lr, const char *loss, int64_t rows, int64_t width,
                const float *values, const int32_t *columns, const int32_t *starts, const float *y,
                int batch_size, int epochs, int threads, float *x, int64_t size) {
    gd_problem *problem = 0;
    gd_optimizer *optimizer = 0;
    gd_status status = starts
        ? gd_problem_linear_csr(loss, GD_F32, rows, width, values, columns, starts, 32, y, &problem)
        : gd_problem_linear(loss, GD_F32, rows, width, values, y, &problem);
    if (!status) status = gd_problem_set(problem, "batch_size", batch_size);
    if (!status) status = gd_optimizer_new(rule, GD_F32, size, &optimizer);
    if (!status) status = gd_optimizer_set(optimizer, "lr", lr);
    if (!status) status = gd_optimizer_set(optimizer, "threads", threads);
    if (!status) status = gd_minimize(optimizer, problem, x, epochs, 0);
    gd_optimizer_free(optimizer);
    gd_problem_free(problem);
    return status;
}
