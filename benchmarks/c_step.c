/* Times gd_optimizer_step in float32, and the rule inlined in the caller's loop, with constant
 * settings and none of the terms for weight decay or clipping.
 * Arguments: "sgd" or "adam", the size, the steps, and "gdcore" or "inlined".
 * Prints the seconds that a step took, and how far the parameters moved. */
#include <gdcore.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LARGEST = 1024, RUN = 1000 }; /* short runs, since Adam's first steps cost the most */

static _Alignas(64) float x[LARGEST], g[LARGEST], m[LARGEST], s[LARGEST];

static double seconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* Keeps the compiler from merging one step with the next. */
static void settle(void) { __asm__ volatile("" : : "r"(x), "r"(g), "r"(m), "r"(s) : "memory"); }

static void inlined_sgd(int size) {
    for (int t = 0; t < RUN; t++, settle())
        for (int i = 0; i < size; i++) x[i] -= 1e-3f * g[i];
}

static void inlined_adam(int size) {
    memset(m, 0, sizeof m);
    memset(s, 0, sizeof s);
    for (int t = 1; t <= RUN; t++, settle()) {
        /* As in the library, a power that would be lost in rounding is not worked out. */
        float bias = t > 400 ? 1 : 1 - pow(0.9, t), root = sqrt(1 - pow(0.999, t));
        float lr = 1e-3f * root / bias, eps = 1e-8f * root;
        for (int i = 0; i < size; i++) {
            m[i] = 0.9f * m[i] + 0.1f * g[i];
            s[i] = 0.999f * s[i] + 0.001f * g[i] * g[i];
            x[i] -= lr * m[i] / (sqrtf(s[i]) + eps);
        }
    }
}

static int called(gd_optimizer *optimizer) {
    int failed = gd_optimizer_reset(optimizer);
    for (int t = 0; t < RUN; t++) failed |= gd_optimizer_step(optimizer, x, g);
    return failed;
}

int main(int count, char **words) {
    gd_optimizer *optimizer;
    if (count != 5) return EXIT_FAILURE;
    int size = atoi(words[2]), runs = atoi(words[3]) / RUN;
    int adam = !strcmp(words[1], "adam"), inlined = !strcmp(words[4], "inlined");
    if (size > LARGEST || gd_optimizer_new(words[1], GD_F32, size, &optimizer)) return EXIT_FAILURE;
    for (int i = 0; i < size; i++) g[i] = 1 + i % 7;

    double start = seconds();
    for (int run = 0; run < runs; run++) {
        memset(x, 0, sizeof x);
        if (inlined) (adam ? inlined_adam : inlined_sgd)(size);
        else if (called(optimizer)) return EXIT_FAILURE;
    }
    printf("%g %.9g\n", (seconds() - start) / runs / RUN, x[size - 1]);
    gd_optimizer_free(optimizer);
}
