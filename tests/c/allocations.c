/* Replaces glibc's allocator for the whole process, OpenMP included, to count its calls and to
 * make each one fail in turn.
 * Arguments: the file of a model of a table with a zone and an offset, and the rules' names. */
#include <gdcore.h>
#include <stdio.h>
#include <string.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

static long calls, failing = -1, live;

static int fails(void) { return calls++ == failing; }
static void *counted(void *block) { live += block != NULL; return block; }

void *malloc(size_t size) { return fails() ? NULL : counted(__libc_malloc(size)); }
void *calloc(size_t n, size_t size) { return fails() ? NULL : counted(__libc_calloc(n, size)); }
void *realloc(void *block, size_t size) { return fails() ? NULL : __libc_realloc(block, size); }
void *memalign(size_t unit, size_t n) { return fails() ? NULL : counted(__libc_memalign(unit, n)); }
void *aligned_alloc(size_t unit, size_t size) { return memalign(unit, size); }
int posix_memalign(void **out, size_t unit, size_t size) { return !(*out = memalign(unit, size)); }
void free(void *block) { live -= block != NULL; __libc_free(block); }

enum { SIZE = 50000, ROWS = 40, COLUMNS = 3 }; /* a step of this size could use threads */
static double x[SIZE], gradient[SIZE], state[4 * SIZE + 64];

static long calls_in_a_loop(const char *rule, gd_dtype dtype, int threads) {
    gd_optimizer *opt;
    double steps = 0;
    int failed = gd_optimizer_new(rule, dtype, SIZE, &opt);
    long before = calls;
    failed |= gd_optimizer_set(opt, "threads", threads);
    for (int step = 0; step < 4; step++) {
        failed |= gd_optimizer_set(opt, "lr", 0.1 / (step + 1));
        failed |= gd_optimizer_set(opt, "check_finite", step & 1);
        failed |= gd_optimizer_set(opt, "clip_norm", step & 2);
        failed |= gd_optimizer_step(opt, x, gradient);
    }
    failed |= gd_optimizer_save(opt, state, sizeof state);
    failed |= gd_optimizer_reset(opt);
    failed |= gd_optimizer_load(opt, state, sizeof state);
    failed |= gd_optimizer_get(opt, "steps", &steps);
    long made = calls - before;
    gd_optimizer_free(opt);
    return failed || steps != 4 ? -1 : made;
}

static int bowl(const void *point, int64_t size, const int64_t *rows, int64_t count, double *value,
                void *slope, void *data) {
    (void)size, (void)rows, (void)count, (void)data;
    *value = *(const double *)point * *(const double *)point;
    *(double *)slope = 2 * *(const double *)point;
    return 0;
}

/* Returns the first status other than GD_OK, or -1 if that call changed something. */
static int fit(int linear) {
    static double X[ROWS * COLUMNS], y[ROWS];
    double point[COLUMNS + 1] = {1, 1, 1, 1};
    char before[256] = {0}, after[256] = {0};
    gd_optimizer *opt = NULL;
    gd_problem *problem = NULL;
    int status = gd_optimizer_new("adam", GD_F64, COLUMNS + 1, &opt);
    if (!status && linear) status = gd_problem_linear("hinge", GD_F64, ROWS, COLUMNS, X, y, &problem);
    else if (!status) status = gd_problem_function(bowl, NULL, GD_F64, ROWS, COLUMNS + 1, &problem);
    if (!status) {
        gd_problem_set(problem, "batch_size", 8);
        gd_optimizer_save(opt, before, sizeof before);
        status = gd_minimize(opt, problem, point, 2, NULL);
        gd_optimizer_save(opt, after, sizeof after);
        int moved = point[0] != 1 || point[COLUMNS] != 1 || memcmp(before, after, sizeof before);
        if (moved != (status == GD_OK)) status = -1;
    }
    gd_problem_free(problem);
    gd_optimizer_free(opt);
    return status;
}

/* Three epochs of two steps on the bowl, whose idle parameter starts beyond its bound. After
 * GD_NO_MEMORY it goes on, and must end as if nothing had failed: `expected`, after so many steps. */
static int go_on(double rate, int steps, int expected) {
    static const double high[] = {1e300, 1};
    double point[] = {2, 2}, answer = 2, epochs = 0, taken = 0;
    gd_optimizer *opt = NULL;
    gd_problem *problem = NULL;
    int status = gd_optimizer_new("sgd", GD_F64, 2, &opt);
    if (!status) status = gd_problem_function(bowl, NULL, GD_F64, ROWS, 2, &problem);
    if (!status) status = gd_problem_set_bounds(problem, NULL, high);
    if (!status) {
        gd_optimizer_set(opt, "lr", rate);
        gd_problem_set(problem, "batch_size", ROWS / 2);
        int last = status = gd_minimize(opt, problem, point, 3, NULL), sound = 1;
        if (status == GD_NO_MEMORY) {
            gd_optimizer_get(opt, "epochs", &epochs);
            sound = epochs < 3 && point[1] == (epochs ? 1 : 2);
            last = gd_minimize(opt, problem, point, 3 - (int)epochs, NULL);
        }
        gd_optimizer_get(opt, "steps", &taken);
        for (int step = 0; step < steps; step++) answer *= 1 - 2 * rate;
        sound = sound && last == expected && taken == steps && point[0] == answer;
        status = !sound ? -1 : status == GD_NO_MEMORY ? status : GD_OK;
    }
    gd_problem_free(problem);
    gd_optimizer_free(opt);
    return status;
}

enum { WIDE = 5000 }; /* enough for a working set, for leaving out columns, and for compact steps */

/* The same for gd_solve, on a callback, or on an unsorted CSR matrix with every optional array. */
static int solve(int linear, int size) {
    static const float values[] = {1, 2, -1, 3, 2, 1}, y[] = {0, 1, 1};
    static const int indices[] = {1, 0, 2, 0, 1, 2}, starts[] = {0, 2, 4, 6};
    static float ones[WIDE];
    union { float f32[2 * WIDE]; double f64[WIDE]; } point = {{0}}, start;
    gd_problem *problem = NULL;
    int status;
    for (int j = 0; j < size; j++) ones[j] = 1;
    if (linear) {
        status = gd_problem_linear_csr("logistic", GD_F32, 3, size - 1, values, indices, starts, 32,
                                       y, &problem);
        if (!status) status = gd_problem_set(problem, "l1", 0.01);
        if (!status) status = gd_problem_set_weights(problem, ones);
        if (!status) status = gd_problem_set_offset(problem, y);
        if (!status) status = gd_problem_set_penalty_weights(problem, ones);
        if (!status) status = gd_problem_set_bounds(problem, NULL, ones);
    } else {
        point.f64[0] = 1;
        status = gd_problem_function(bowl, NULL, GD_F64, 0, size, &problem);
    }
    start = point;
    if (!status) status = gd_solve(problem, &point, NULL);
    gd_problem_free(problem);
    return (memcmp(&start, &point, sizeof point) != 0) == (status == GD_OK) ? status : -1;
}

static int line(const void *point, int64_t size, const int64_t *rows, int64_t count, void *scores,
                void *jacobian, void *data) {
    (void)size, (void)data;
    for (int64_t i = 0; i < count; i++) {
        ((double *)scores)[i] = *(const double *)point * rows[i];
        if (jacobian) ((double *)jacobian)[i] = rows[i];
    }
    return 0;
}

/* The same for the errors of a line, as a nonlinear and as a linear problem; and for a network. */
static int infer(int kind) {
    static const double X[] = {0, 1, 2}, y[] = {1, 1, 3};
    static const int64_t hidden[] = {2};
    double point[1] = {0}, variance = 0;
    gd_problem *problem = NULL;
    int status = kind == 0   ? gd_problem_nonlinear("squared", line, NULL, GD_F64, 3, 1, y, &problem)
                 : kind == 1 ? gd_problem_linear("squared", GD_F64, 3, 1, X, y, &problem)
                             : gd_problem_network("squared", GD_F64, 3, 1, X, y, hidden, 1, &problem);
    if (!status && kind == 0) status = gd_solve(problem, point, NULL);
    if (!status && kind == 1) status = gd_problem_set(problem, "intercept", 0);
    if (!status && kind == 1) status = gd_problem_set_penalty_weights(problem, y);
    if (!status && kind < 2) status = gd_problem_covariance(problem, point, &variance);
    gd_problem_free(problem);
    return status && variance ? -1 : status;
}

static char exported[1024];
static size_t exported_size;

/* The status of the loading, or -1 if anything after it fails or allocates. */
static int predict(void) {
    static const int32_t columns[] = {0}, starts[] = {0, 1};
    double rows[16] = {0}, offset[2] = {0}, out[2];
    gd_model *model = NULL;
    int status = gd_model_load(exported, exported_size, &model);
    if (status) return model ? -1 : status;
    long before = calls;
    status |= gd_model_set_level(model, rows, "zone", "");
    status |= gd_model_predict_dense(model, GD_PREDICTIONS, 2, rows, offset, out);
    status |= gd_model_predict_csr(model, GD_SCORES, 1, rows, columns, starts, 32, offset, out);
    gd_model_free(model);
    return status || calls != before ? -1 : GD_OK;
}

enum { KINDS = 13 };

static int attempt(int kind) {
    if (kind < 2) return fit(kind);
    if (kind == 10) return go_on(0.25, 6, GD_OK);
    if (kind == 11) return go_on(1.5, 6, GD_OK); /* its loss rises enough to be looked into */
    if (kind == 12) return go_on(2.5, 4, GD_DIVERGED);
    if (kind > 6) return infer(kind - 7);
    return kind < 6 ? solve(kind % 2, kind < 4 ? 4 : WIDE) : predict();
}

int main(int count, char **words) {
    FILE *file = fopen(words[1], "rb");
    exported_size = fread(exported, 1, sizeof exported, file);
    fclose(file);

    long loops = 0, needed = 0, reported = 0, leaked = live;
    for (int i = 2; i < count; i++)
        loops |= calls_in_a_loop(words[i], GD_F32, 1) | calls_in_a_loop(words[i], GD_F64, 1);

    for (int kind = 0; kind < KINDS; kind++) {
        long first = calls, made = attempt(kind) == GD_OK ? calls - first : 0;
        if (!made) return 1;
        for (long i = 0; i < made; i++) {
            failing = calls + i;
            reported += attempt(kind) == GD_NO_MEMORY;
        }
        failing = -1;
        needed += made;
    }
    leaked = live - leaked;

    long threaded = calls_in_a_loop("adam", GD_F64, 2);
    printf("%ld %ld %ld %ld %ld\n", loops, threaded, needed, reported, leaked);
    return 0;
}
