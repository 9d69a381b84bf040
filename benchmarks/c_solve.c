/* Whole fits from C, by gdcore and by its peers. c_solve.py loads this file and times each call. */
#include <gdcore.h>
#include <lbfgs.h>
#include <linear.h>
#include <stdlib.h>
#include <string.h>

/* ---- Logistic regression ---- */

/* From the arrays to the answer, with the checks of the data. `starts` is null for a dense X. */
int gdcore_logistic(int rows, int columns, const double *values, const int *indices,
                    const int *starts, const double *y, double l2, int threads, double *x) {
    gd_problem *problem = NULL;
    int failed = starts ? gd_problem_linear_csr("logistic", GD_F64, rows, columns, values, indices,
                                                starts, 32, y, &problem)
                        : gd_problem_linear("logistic", GD_F64, rows, columns, values, y, &problem);
    failed = failed || gd_problem_set(problem, "l2", l2) ||
             gd_problem_set(problem, "intercept", 0) ||
             gd_problem_set(problem, "threads", threads) || gd_solve(problem, x, NULL);
    gd_problem_free(problem);
    return failed;
}

/* The copy into liblinear's own format, which is not timed. */
struct problem *liblinear_problem(int rows, int columns, const double *values, const int *indices,
                                  const int *starts, double *y) {
    struct problem *problem = malloc(sizeof *problem);
    struct feature_node *node = malloc((starts[rows] + rows) * sizeof *node);
    *problem = (struct problem){.l = rows, .n = columns, .y = y, .bias = -1};
    problem->x = malloc(rows * sizeof *problem->x);
    for (int row = 0; row < rows; row++) {
        problem->x[row] = node;
        for (int j = starts[row]; j < starts[row + 1]; j++)
            *node++ = (struct feature_node){indices[j] + 1, values[j]};
        *node++ = (struct feature_node){-1, 0};
    }
    return problem;
}

void liblinear_free(struct problem *problem) {
    free(problem->x[0]);
    free(problem->x);
    free(problem);
}

static void say_nothing(const char *text) { (void)text; }

void liblinear_logistic(const struct problem *problem, int dual, double C, double eps, double *x) {
    struct parameter settings = {.solver_type = dual ? L2R_LR_DUAL : L2R_LR, .eps = eps, .C = C};
#if LIBLINEAR_VERSION >= 240
    settings.regularize_bias = 1; /* or else it would spare the last column */
#endif
    set_print_string_function(say_nothing);
    srand(0); /* the dual solver shuffles, and every call must end at the same point */
    struct model *model = train(problem, &settings);
    for (int j = 0; j < problem->n; j++) x[j] = model->label[0] == 1 ? model->w[j] : -model->w[j];
    free_and_destroy_model(&model);
}

/* ---- Functions, each with a minimum of 0 (Moré, Garbow and Hillstrom, 1981) ---- */

typedef double function(const double *restrict x, double *restrict gradient, int n);

double rosenbrock(const double *restrict x, double *restrict gradient, int n) {
    double value = 0;
    for (int i = 0; i < n; i += 2) {
        double valley = x[i + 1] - x[i] * x[i], miss = x[i] - 1;
        value += 100 * valley * valley + miss * miss;
        gradient[i] = 2 * miss - 400 * x[i] * valley;
        gradient[i + 1] = 200 * valley;
    }
    return value;
}

double powell(const double *restrict x, double *restrict gradient, int n) {
    double value = 0;
    for (int i = 0; i < n; i += 4) {
        double p = x[i] + 10 * x[i + 1], q = x[i + 2] - x[i + 3];
        double r = x[i + 1] - 2 * x[i + 2], s = x[i] - x[i + 3];
        value += p * p + 5 * q * q + r * r * r * r + 10 * s * s * s * s;
        gradient[i] = 2 * p + 40 * s * s * s;
        gradient[i + 1] = 20 * p + 4 * r * r * r;
        gradient[i + 2] = 10 * q - 8 * r * r * r;
        gradient[i + 3] = -10 * q - 40 * s * s * s;
    }
    return value;
}

double wood(const double *restrict x, double *restrict gradient, int n) {
    double value = 0;
    for (int i = 0; i < n; i += 4) {
        double p = x[i + 1] - x[i] * x[i], q = x[i] - 1;
        double r = x[i + 3] - x[i + 2] * x[i + 2], s = x[i + 2] - 1;
        double sum = x[i + 1] + x[i + 3] - 2, difference = x[i + 1] - x[i + 3];
        value += 100 * p * p + q * q + 90 * r * r + s * s;
        value += 10 * sum * sum + difference * difference / 10;
        gradient[i] = 2 * q - 400 * x[i] * p;
        gradient[i + 1] = 200 * p + 20 * sum + difference / 5;
        gradient[i + 2] = 2 * s - 360 * x[i + 2] * r;
        gradient[i + 3] = 180 * r + 20 * sum - difference / 5;
    }
    return value;
}

/* Each solver is stopped at its first iterate whose value is below the goal. */
typedef struct {
    function *evaluate;
    double goal, value;
    int evaluations;
} descent;

static int gdcore_evaluate(const void *x, int64_t size, const int64_t *rows, int64_t count,
                           double *value, void *gradient, void *data) {
    descent *run = data;
    run->evaluations++;
    *value = run->evaluate(x, gradient, (int)size);
    return 0;
}

static int gdcore_progress(const void *x, int64_t size, int64_t steps, double loss, void *data) {
    return loss <= ((descent *)data)->goal;
}

/* For both solvers, a memory of 0 is the default. */
void gdcore_descend(descent *run, const double *start, int n, int memory) {
    double *x = memcpy(malloc(n * sizeof *x), start, n * sizeof *x);
    gd_problem *problem = NULL;
    gd_problem_function(gdcore_evaluate, run, GD_F64, 0, n, &problem);
    gd_problem_set(problem, "memory", memory);
    gd_problem_set_progress(problem, gdcore_progress, run);
    gd_solve(problem, x, &run->value);
    gd_problem_free(problem);
    free(x);
}

static double lbfgs_evaluate(void *data, const double *x, double *gradient, int n, double step) {
    descent *run = data;
    run->evaluations++;
    return run->evaluate(x, gradient, n);
}

static int lbfgs_progress(void *data, const double *x, const double *gradient, double value,
                          double x_norm, double gradient_norm, double step, int n, int steps,
                          int trials) {
    return value <= ((descent *)data)->goal;
}

void lbfgs_descend(descent *run, const double *start, int n, int memory) {
    double *x = memcpy(lbfgs_malloc(n), start, n * sizeof *x);
    lbfgs_parameter_t settings;
    lbfgs_parameter_init(&settings);
    if (memory) settings.m = memory;
    settings.epsilon = 0;
    lbfgs(n, x, &run->value, lbfgs_evaluate, lbfgs_progress, run, &settings);
    lbfgs_free(x);
}
