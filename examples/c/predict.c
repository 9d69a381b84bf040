/* Predicts one row of a table from an exported model:
 *
 *     cc predict.c $(python -m gdcore --cflags --libs) -o predict
 *     ./predict price.gdmodel area 70 zone S
 *
 * The columns come in any order, and one that is left out is missing. One named "offset" is the
 * row's offset. */
#include <gdcore.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(gd_status status, const char *subject) {
    if (status == GD_OK) return;
    fprintf(stderr, "%s: %s\n", subject, gd_status_text(status));
    exit(EXIT_FAILURE);
}

static gd_model *load(const char *path) {
    FILE *file = fopen(path, "rb");
    long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    char *bytes = size < 0 ? NULL : malloc(size + 1);
    if (!bytes) perror(path), exit(EXIT_FAILURE);
    rewind(file);
    gd_model *model;
    check(gd_model_load(bytes, fread(bytes, 1, size, file), &model), path);
    free(bytes);
    fclose(file);
    return model;
}

/* The text after a column's name among the words, or null. */
static const char *value_of(const char *column, char **words) {
    for (; words[0] && words[1]; words += 2)
        if (!strcmp(words[0], column)) return words[1];
    return NULL;
}

int main(int count, char **words) {
    if (count < 2) return fputs("usage: predict MODEL [COLUMN VALUE]...\n", stderr), EXIT_FAILURE;
    gd_model *model = load(words[1]);
    double width, scores, answers;
    gd_model_get(model, "features", &width);
    gd_model_get(model, "scores", &scores);
    gd_model_get(model, "predictions", &answers);
    double *row = calloc(width + scores + answers, sizeof *row);
    if (!row) check(GD_NO_MEMORY, "the row");
    double *offset = row + (size_t)width, *out = offset + (size_t)scores;

    /* A category has a feature for each level, and a number may have an indicator after them. */
    const char *last = NULL;
    for (int64_t j = 0, number; j < width; j++) {
        gd_feature feature;
        check(gd_model_feature(model, j, &feature), "the model's names");
        if (last && !strcmp(last, feature.column)) continue;
        const char *column = last = feature.column, *text = value_of(column, words + 2);
        if (gd_model_find(model, GD_NUMBER, column, NULL, &number) == GD_OK)
            check(gd_model_set_number(model, row, column, text ? atof(text) : NAN), column);
        else
            check(gd_model_set_level(model, row, column, text), column);
    }
    const char *given = value_of("offset", words + 2);
    for (int k = 0; given && k < scores; k++) offset[k] = atof(given);
    if (!given) offset = NULL;

    check(gd_model_predict_dense(model, GD_PREDICTIONS, 1, row, offset, out), "the row");
    for (int k = 0; k < answers; k++) printf("%.15g\n", out[k]);
    free(row);
    gd_model_free(model);
    return EXIT_SUCCESS;
}
