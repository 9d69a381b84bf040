/* Times the prediction of one row at a time, from a ring of rows that stays in cache.
 * Arguments: an exported model, the entries of a sparse row or 0 for a dense one, and the calls.
 * Prints the seconds that a call took, and the mean of the first numbers of its answers. */
#include <gdcore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { RING = 16, WIDEST = 1024, LONGEST = 1 << 24 };

static char content[LONGEST];
static double X[RING * WIDEST], out[WIDEST];
static int64_t columns[RING * WIDEST];

static double seconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

int main(int count, char **words) {
    gd_model *model;
    double features, classes, total = 0;
    FILE *file = count == 4 ? fopen(words[1], "rb") : NULL;
    if (!file || gd_model_load(content, fread(content, 1, LONGEST, file), &model)) return 1;
    gd_model_get(model, "features", &features);
    gd_model_get(model, "probabilities", &classes);
    gd_output output = classes ? GD_PROBABILITIES : GD_PREDICTIONS;
    int64_t entries = atol(words[2]), calls = atol(words[3]), width = features;
    int64_t length = entries ? entries : width, starts[] = {0, length};
    if (length > WIDEST) return 1;
    for (int64_t i = 0; i < RING * length; i++) X[i] = i % 7 - 3, columns[i] = i * 7919 % width;

    int failed = 0;
    double start = seconds();
    for (int64_t call = 0; call < calls; call++) {
        const double *row = X + call % RING * length;
        const int64_t *indices = columns + (row - X);
        failed |= entries
            ? gd_model_predict_csr(model, output, 1, row, indices, starts, 64, NULL, out)
            : gd_model_predict_dense(model, output, 1, row, NULL, out);
        total += out[0];
    }
    printf("%g %.12g\n", (seconds() - start) / calls, total / calls);
    gd_model_free(model);
    return failed;
}
