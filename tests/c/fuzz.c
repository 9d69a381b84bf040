/* Feeds mutated bytes to the two loaders, and uses whatever they accept. It is meant to run under
 * the sanitizers. Most mutants get a right checksum again, so that they reach the checks behind it.
 *
 * Arguments: a seed, the rounds for each sample, and files of exported models.
 * Prints, for each loader, how many mutants with a right checksum it accepted and refused. */
#include <gdcore.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) \
    if (!(condition)) printf("line %d, draw %ld: %s\n", __LINE__, draws, #condition), exit(1)
#define COUNT(array) (sizeof array / sizeof *array)

enum { LONGEST = 1 << 16, ROWS = 3, PARAMETERS = 5 };

typedef struct { unsigned char *data; size_t size; } bytes;
typedef struct { gd_dtype dtype; int state_bits; } format;
typedef struct { long accepted, refused; } tally;

static uint64_t state;
static long draws;

/* SplitMix64 */
static uint64_t below(uint64_t limit) {
    uint64_t z = state += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    draws++;
    return (z ^ z >> 31) % limit;
}

static void write_checksum(unsigned char *place, const unsigned char *data, size_t size) {
    uint32_t crc = ~0u;
    for (size_t i = 0; i < size; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
    }
    crc = ~crc;
    memcpy(place, &crc, 4);
}

static void seal_model(bytes model) {
    if (model.size >= 4) write_checksum(model.data + model.size - 4, model.data, model.size - 4);
}

/* A state may be followed by spare bytes. Some get the start of 0.1.0, which had no checksum. */
static void seal_state(bytes saved, size_t due) {
    static const uint32_t unchecked[] = {0x67645354, 1};
    if (saved.size < 8) return;
    write_checksum(saved.data + 4, saved.data + 8, (saved.size < due ? saved.size : due) - 8);
    if (!below(8)) memcpy(saved.data, unchecked, 8);
}

static void change(bytes *buffer) {
    static const uint64_t edges[] = {
        0, 1, 2, 3, 4, 5, 1024, 1025, 32768, 32769, INT32_MAX, UINT32_MAX, (uint64_t)1 << 32,
        (uint64_t)1 << 52, (uint64_t)1 << 61, INT64_MAX, (uint64_t)1 << 63, UINT64_MAX,
        0x7FEFFFFFFFFFFFFFu, 0x7FF0000000000000u, 0x7FF8000000000000u /* DBL_MAX, infinity, NaN */
    };
    size_t size = buffer->size;
    if (size < 16) return;
    /* The counts are near the start. */
    size_t at = below(below(2) && size > 96 ? 96 : size - 8), length = 1 + below(size - at);
    unsigned char *place = buffer->data + at, *word = buffer->data + at / 8 * 8;
    uint64_t value;
    switch (below(8)) {
    case 0: *place ^= 1 << below(8); break;
    case 1: *place = below(2) ? below(256) : 0; break;
    case 2: memcpy(word, &edges[below(COUNT(edges))], 8); break;
    case 3: memcpy(buffer->data + at / 4 * 4, &edges[below(COUNT(edges))], 4); break;
    case 4:
        memcpy(&value, word, 8);
        value += below(5) - 2;
        memcpy(word, &value, 8);
        break;
    case 5: buffer->size = below(size); break;
    case 6: /* drops a stretch */
        memmove(place, place + length, size - at - length);
        buffer->size -= length;
        break;
    default: /* repeats one */
        if (size + length > LONGEST) break;
        memmove(place + length, place, size - at);
        buffer->size += length;
    }
}

/* Its memory has just its size, so that the sanitizer sees a read beyond. */
static bytes mutant(bytes sample) {
    static unsigned char work[LONGEST];
    bytes changed = {memcpy(work, sample.data, sample.size), sample.size};
    for (int count = 1 + below(3); count > 0; count--) change(&changed);
    changed.data = memcpy(malloc(changed.size + !changed.size), work, changed.size);
    return changed;
}

static int starts_with(bytes buffer, bytes start) {
    return buffer.size >= start.size && !memcmp(buffer.data, start.data, start.size);
}

static int64_t count_of(const gd_model *model, const char *name) {
    double value;
    REQUIRE(gd_model_get(model, name, &value) == GD_OK);
    return (int64_t)value;
}

static void use_model(const gd_model *model) {
    static const char *outputs[] = {"predictions", "scores", "probabilities"};
    int64_t width = count_of(model, "features"), found;
    int64_t starts[ROWS + 1] = {0, 0, width > 0, 2 * (width > 0)}, at[] = {width - 1, 0};
    double *X = calloc(ROWS * width + 2, sizeof *X);
    double *offset = calloc(ROWS * count_of(model, "scores"), sizeof *offset);
    for (int64_t i = 0; i < ROWS * width; i++) X[i] = below(7) - 3.0;
    for (int output = 0; output < 3; output++) {
        int64_t count = count_of(model, outputs[output]);
        gd_status due = count ? GD_OK : GD_BAD_VALUE;
        double *out = malloc(ROWS * count * sizeof *out + 1);
        REQUIRE(gd_model_predict_dense(model, output, ROWS, X, offset, out) == due);
        REQUIRE(gd_model_predict_csr(model, output, ROWS, X, at, starts, 64, offset, out) == due);
        free(out);
    }
    for (int64_t j = 0; j < width && count_of(model, "has_names"); j++) {
        gd_feature feature;
        REQUIRE(gd_model_feature(model, j, &feature) == GD_OK && strlen(feature.name) < LONGEST);
        REQUIRE(gd_model_find(model, feature.kind, feature.column, feature.level, &found) == GD_OK);
        REQUIRE(0 <= found && found < width && !isinf(feature.fill));
        gd_model_set_number(model, X, feature.column, below(2) ? 1 : NAN);
        gd_model_set_level(model, X, feature.column, below(2) ? feature.level : NULL);
    }
    free(X);
    free(offset);
}

static void fuzz_model(const char *path, long rounds, tally *outcomes) {
    static unsigned char content[LONGEST];
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    bytes sample = {content, fread(content, 1, LONGEST, file)};
    fclose(file);
    for (long round = 0; round < rounds; round++) {
        int sealed = round % 8 != 0;
        bytes changed = mutant(sample);
        if (sealed) seal_model(changed);
        gd_model *model = NULL;
        gd_status status = gd_model_load(changed.data, changed.size, &model);
        if (status == GD_OK) {
            REQUIRE(sealed || (changed.size == sample.size && starts_with(changed, sample)));
        } else {
            REQUIRE(!model && (status == GD_BAD_MODEL || status == GD_NEWER_MODEL));
        }
        free(changed.data); /* the model must not point into it */
        if (model) use_model(model);
        gd_model_free(model);
        *(status ? &outcomes->refused : &outcomes->accepted) += sealed;
    }
}

static void fuzz_state(const char *rule, format kind, long rounds, tally *outcomes) {
    static unsigned char before[1024], after[1024];
    double x[PARAMETERS] = {0}, gradient[PARAMETERS] = {1.1, -2.2, 3.3, 0, 5.5}, out[PARAMETERS];
    gd_optimizer *optimizer;
    bytes sample = {before, 0};
    REQUIRE(gd_optimizer_new(rule, kind.dtype, PARAMETERS, &optimizer) == GD_OK);
    REQUIRE(gd_optimizer_set(optimizer, "state_bits", kind.state_bits) == GD_OK);
    REQUIRE(gd_optimizer_step(optimizer, x, gradient) == GD_OK);
    REQUIRE(gd_optimizer_state_size(optimizer, &sample.size) == GD_OK);
    REQUIRE(gd_optimizer_save(optimizer, before, sizeof before) == GD_OK);
    for (long round = 0; round < rounds; round++) {
        int sealed = round % 8 != 0;
        bytes changed = mutant(sample);
        if (sealed) seal_state(changed, sample.size);
        gd_status status = gd_optimizer_load(optimizer, changed.data, changed.size);
        if (status == GD_OK) {
            REQUIRE(sealed || starts_with(changed, sample));
            REQUIRE(gd_optimizer_step(optimizer, x, gradient) == GD_OK);
            REQUIRE(gd_optimizer_iterate(optimizer, x, out) == GD_OK);
            memset(x, 0, sizeof x);
            REQUIRE(gd_optimizer_load(optimizer, before, sample.size) == GD_OK);
        } else {
            REQUIRE(status == GD_BAD_STATE || status == GD_MISMATCH);
        }
        REQUIRE(gd_optimizer_save(optimizer, after, sizeof after) == GD_OK);
        REQUIRE(!memcmp(before, after, sample.size));
        free(changed.data);
        *(status ? &outcomes->refused : &outcomes->accepted) += sealed;
    }
    gd_optimizer_free(optimizer);
}

int main(int count, char **words) {
    /* Between them they have no slot, several slots, scalars, an average and master weights. */
    static const char *rules[] = {"sgd", "adam", "prodigy", "schedulefree", "asgd"};
    static const format formats[] = {{GD_F64, 0}, {GD_F32, 8}, {GD_BF16, 16}, {GD_F16, 0}};
    tally models = {0, 0}, states = {0, 0};
    REQUIRE(count > 3);
    state = strtoull(words[1], NULL, 10);
    long rounds = atol(words[2]);
    for (int i = 3; i < count; i++) fuzz_model(words[i], rounds, &models);
    for (size_t i = 0; i < COUNT(rules); i++)
        for (size_t j = 0; j < COUNT(formats); j++)
            fuzz_state(rules[i], formats[j], rounds / 4, &states);
    printf("%ld %ld %ld %ld\n", models.accepted, models.refused, states.accepted, states.refused);
    REQUIRE(models.accepted && models.refused && states.accepted && states.refused);
    return 0;
}
