/* gdcore: gradient-descent optimizers for the CPU. This library needs no Python.
 *
 * A call that can fail returns a status, and a refused call changes nothing. Nothing here prints
 * or exits. A handle serves one thread at a time; different handles are independent. Arrays are
 * `void *`, and hold the element type that their handle was made with.
 *
 * Settings go by name, with the defaults and ranges of the Python package. docs/c.md lists them. */
#ifndef GDCORE_H
#define GDCORE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    GD_OK = 0,
    GD_NULL_POINTER = 1,
    GD_UNKNOWN_NAME = 2,
    GD_BAD_VALUE = 3,
    GD_BAD_ARRAY = 4,
    GD_BAD_TARGET = 5,
    GD_BAD_STATE = 6,
    GD_BAD_ISA = 7,
    GD_MISMATCH = 8,
    GD_UNSUPPORTED = 9,
    GD_NO_MEMORY = 10,
    GD_NOT_FINITE = 11,
    GD_DIVERGED = 12,
    GD_CALLBACK_FAILED = 13,
    GD_STOPPED_SHORT = 14,
    GD_NO_OPTIMUM = 15,
    GD_NEEDS_F64 = 16,
    GD_INTERRUPTED = 17,
    GD_BAD_INDEX = 18,
    GD_BAD_SCALE = 19,
    GD_BAD_MODEL = 20,
    GD_NEWER_MODEL = 21,
    GD_NEEDS_OFFSET = 22,
    GD_BAD_LEVEL = 23,
    GD_BUSY = 24,
    GD_UNDETERMINED = 25
} gd_status;

/* The 16-bit types, IEEE binary16 and bfloat16, are for gd_optimizer_step, not for problems. */
typedef enum { GD_F16 = 1, GD_BF16 = 2, GD_F32 = 32, GD_F64 = 64 } gd_dtype;

typedef struct gd_optimizer gd_optimizer;
typedef struct gd_problem gd_problem;
typedef struct gd_model gd_model;

/* These texts are static. The instruction set is null if GDCORE_ISA names one that cannot run. */
const char *gd_version(void);
const char *gd_instruction_set(void);
const char *gd_status_text(gd_status status);

/* ---- Optimizers ----
 *
 * With "threads" at 1, the default, no call here locks, and none allocates but `new`, and a `set`
 * that changes the arrays of state, as "amsgrad" and "state_bits" do. */

/* An optimizer for `size` parameters. docs/c.md lists the rules, such as "sgd" and "adam". */
gd_status gd_optimizer_new(const char *rule, gd_dtype dtype, int64_t size, gd_optimizer **out);

/* Accepts null. */
void gd_optimizer_free(gd_optimizer *optimizer);

/* A setting takes effect at the next step, also from a callback of gd_minimize. */
gd_status gd_optimizer_set(gd_optimizer *optimizer, const char *name, double value);
gd_status gd_optimizer_get(const gd_optimizer *optimizer, const char *name, double *value);

/* The rate of a step, counted from 0. One that is negative or not finite gives GD_BAD_VALUE. */
typedef double (*gd_schedule)(int64_t step, void *data);

/* It stands in for "lr" in gd_optimizer_step and gd_minimize. Null, or setting "lr", ends that. */
gd_status gd_optimizer_set_schedule(gd_optimizer *optimizer, gd_schedule rate, void *data);

/* Updates `params` in place. */
gd_status gd_optimizer_step(gd_optimizer *optimizer, void *params, const void *grads);

/* Writes the rule's answer to `out`. It is `params`, except for the averages of "schedulefree" and
 * "asgd", and for "nesterov" with "lr_in_velocity". This also holds after gd_minimize. */
gd_status gd_optimizer_iterate(const gd_optimizer *optimizer, const void *params, void *out);

/* Clears the moments and the counters, and keeps the settings. */
gd_status gd_optimizer_reset(gd_optimizer *optimizer);

/* The moments and the counters as bytes, without the settings or the parameters. They load into an
 * optimizer of the same rule, type and size, if their checksum is right. `bytes` is the buffer's
 * length, and may be larger. */
gd_status gd_optimizer_state_size(const gd_optimizer *optimizer, size_t *bytes);
gd_status gd_optimizer_save(const gd_optimizer *optimizer, void *buffer, size_t bytes);
gd_status gd_optimizer_load(gd_optimizer *optimizer, const void *buffer, size_t bytes);

/* ---- Problems ---- */

/* Stores the mean loss over the `count` `rows` in `value`, and its gradient in `gradient`. Both
 * arrive as zeros, and to write neither is a failure, as is returning anything but 0. `rows` is null
 * for a problem without rows. Under "thread_safe", several threads call it on parts of a batch. */
typedef int (*gd_callback)(const void *x, int64_t size, const int64_t *rows, int64_t count,
                           double *value, void *gradient, void *data);

/* A linear model on the row-major `X` and the targets `y`. Both are checked now and not copied, so
 * they must outlive the problem, unchanged. The parameters are the coefficients, a row for each
 * class under "softmax", then the intercepts. Two classes are 0 and 1. */
gd_status gd_problem_linear(const char *loss, gd_dtype dtype, int64_t rows, int64_t columns,
                            const void *X, const void *y, gd_problem **out);

/* The same on a CSR matrix. Row i has the entries from `starts[i]` up to `starts[i + 1]` of `values`
 * and of `indices`, their columns from 0. `index_bits` is 32 for int32_t indices and starts, or 64
 * for int64_t. If a row's columns do not rise, the matrix is copied, and repeated entries add up. */
gd_status gd_problem_linear_csr(const char *loss, gd_dtype dtype, int64_t rows, int64_t columns,
                                const void *values, const void *indices, const void *starts,
                                int index_bits, const void *y, gd_problem **out);

/* A multilayer perceptron on `X` and `y`, with `depth` hidden layers of so many units. The parameters
 * are each layer's weights, as (units, inputs), and then each layer's intercepts. */
gd_status gd_problem_network(const char *loss, gd_dtype dtype, int64_t rows, int64_t columns,
                             const void *X, const void *y, const int64_t *hidden, int depth,
                             gd_problem **out);

/* The values of a network's setting "activation". */
typedef enum { GD_RELU = 0, GD_TANH = 1, GD_LOGISTIC = 2 } gd_activation;

/* Fills the `count` `scores` of these `rows` and, unless it is null, their row-major `jacobian` of
 * (count, size). Both arrive as zeros, and to write none of either one is a failure, as is returning
 * anything but 0. Under "thread_safe", several threads call it at once. */
typedef int (*gd_scores)(const void *x, int64_t size, const int64_t *rows, int64_t count,
                         void *scores, void *jacobian, void *data);

/* A model of `size` parameters, whose scores are fitted to `y` under any loss but "softmax". */
gd_status gd_problem_nonlinear(const char *loss, gd_scores model, void *data, gd_dtype dtype,
                               int64_t rows, int64_t size, const void *y, gd_problem **out);

/* A function of `size` parameters. `rows` is 0 unless it is a mean over rows. */
gd_status gd_problem_function(gd_callback callback, void *data, gd_dtype dtype, int64_t rows,
                              int64_t size, gd_problem **out);

/* Accepts null. */
void gd_problem_free(gd_problem *problem);

gd_status gd_problem_set(gd_problem *problem, const char *name, double value);
gd_status gd_problem_get(const gd_problem *problem, const char *name, double *value);

/* These arrays are checked and copied, and null takes one away. Set "intercept" and "n_classes"
 * first. A problem with a `y` may have a weight for each row; one with an `X`, an offset for each
 * row and class, which is added to the score; and a linear one, a factor on both penalties for each
 * column. */
gd_status gd_problem_set_weights(gd_problem *problem, const void *weights);
gd_status gd_problem_set_offset(gd_problem *problem, const void *offset);
gd_status gd_problem_set_penalty_weights(gd_problem *problem, const void *factors);

/* A bound for each parameter, which may be infinite; null is no limit on that side. gd_solve and
 * gd_minimize first move `x` within them. */
gd_status gd_problem_set_bounds(gd_problem *problem, const void *low, const void *high);

/* Called after each step of gd_solve or gd_minimize. The latter passes the epoch's mean loss so far,
 * and calls only while no update is put off, as on sparse X. Anything but 0 stops the run. */
typedef int (*gd_progress)(const void *x, int64_t size, int64_t steps, double loss, void *data);

/* Null takes the callback away. */
gd_status gd_problem_set_progress(gd_problem *problem, gd_progress progress, void *data);

/* Writes a start to `x`: zeros, or a network's first weights, which come from its "seed". */
gd_status gd_problem_start(const gd_problem *problem, void *x);

/* The whole objective at `x`, with its penalties. `gradient` may be null; it leaves out L1's part. */
gd_status gd_problem_evaluate(const gd_problem *problem, const void *x, double *value,
                              void *gradient);

/* Finds the minimum from `x`, in place, with nothing to tune. Unless null, `loss` gets the objective
 * there. Only GD_OK means that it was reached. After GD_STOPPED_SHORT, GD_NO_OPTIMUM, GD_NEEDS_F64,
 * GD_INTERRUPTED and GD_CALLBACK_FAILED they hold the last whole step; otherwise neither changes. */
gd_status gd_solve(const gd_problem *problem, void *x, double *loss);

/* Writes the (size, size) covariance of `x`, a minimum of a linear or nonlinear problem. The roots
 * of its diagonal are the standard errors. GD_STOPPED_SHORT means that `x` is no minimum, so that
 * what was written does not hold. */
gd_status gd_problem_covariance(const gd_problem *problem, const void *x, double *out);

/* Runs `epochs` more epochs from `x`, in place. Unless null, `losses` gets each epoch's mean loss.
 * After GD_DIVERGED, or a GD_NO_MEMORY that kept it from judging a doubtful loss, `x` and the
 * optimizer are back at the start of the last good epoch. Any other stop leaves them untouched or at
 * the last whole step, and the next call finishes that epoch as its first.
 * A callback may change settings, and the progress callback may also save the optimizer. Only that
 * callback ends a sound run early: "tol" and "max_steps" are for gd_solve. */
gd_status gd_minimize(gd_optimizer *optimizer, const gd_problem *problem, void *x, int64_t epochs,
                      double *losses);

/* ---- Models ----
 *
 * A linear model or a network, from Python's `model.export(path)`; docs/export.md has the format.
 * Only `load` and `free` allocate, and no call locks. Unlike the other handles, a model may serve
 * several threads at once. */

/* `bytes` is the whole file, and is copied. */
gd_status gd_model_load(const void *bytes, size_t size, gd_model **out);

/* Accepts null. */
void gd_model_free(gd_model *model);

/* "features" is the length of a row of X. "predictions", "scores" and "probabilities" are those of
 * a row of each output. There are also "layers", "has_offset", "has_names" and "classes", the
 * number of labels that gd_model_label knows. */
gd_status gd_model_get(const gd_model *model, const char *name, double *value);

/* Python's `predict` on the row-major `X`: for each row, a mean or a label. */
gd_status gd_model_predict(const gd_model *model, int64_t rows, const double *X, double *out);

/* Python's `predict`, `decision_function` and `predict_proba`. */
typedef enum { GD_PREDICTIONS = 0, GD_SCORES = 1, GD_PROBABILITIES = 2 } gd_output;

/* `offset` has one for each row and score. It may be null, unless the model was fitted with one. */
gd_status gd_model_predict_dense(const gd_model *model, gd_output output, int64_t rows,
                                 const double *X, const double *offset, double *out);

/* The same on CSR rows, as in gd_problem_linear_csr. `starts` need not begin at 0. */
gd_status gd_model_predict_csr(const gd_model *model, gd_output output, int64_t rows,
                               const double *values, const void *indices, const void *starts,
                               int index_bits, const double *offset, double *out);

/* The text of the class that a prediction stands for, which lasts as long as the model. */
gd_status gd_model_label(const gd_model *model, double prediction, const char **label);

/* A model of a table has names. These write one column's features into a dense `row`, coded as in
 * training. A NaN or a null level is a missing value. */
gd_status gd_model_set_number(const gd_model *model, double *row, const char *column, double value);
gd_status gd_model_set_level(const gd_model *model, double *row, const char *column,
                             const char *level);

/* A feature is a column's value, or else 1 or 0: whether it has a level, or is missing. */
typedef enum { GD_NUMBER = 0, GD_LEVEL = 1, GD_MISSING = 2 } gd_feature_kind;

/* The texts are UTF-8, and last as long as the model. */
typedef struct {
    const char *name, *column, *level; /* such as "zone=N", "zone" and "N" */
    gd_feature_kind kind;
    double fill; /* its value for a missing number or a new level; NaN if it has none */
} gd_feature;

/* From a feature's index in a row to its description, and back. Only GD_LEVEL reads `level`. */
gd_status gd_model_feature(const gd_model *model, int64_t index, gd_feature *out);
gd_status gd_model_find(const gd_model *model, gd_feature_kind kind, const char *column,
                        const char *level, int64_t *index);

#ifdef __cplusplus
}
#endif

#endif
