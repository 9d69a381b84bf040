/* Objectives for test_c_function.py. */
#include <stdint.h>
#include <time.h>

#define OBJECTIVE(name)                                                                     \
    int name(const double *x, int64_t size, const int64_t *rows, int64_t count, double *value, \
             double *gradient, void *data)

/* Half the mean squared distance from the rows of `data`. It counts on arriving at zeros. */
OBJECTIVE(spread) {
    const double *table = data;
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; j < size; j++) {
            double gap = x[j] - table[rows[i] * size + j];
            *value += gap * gap / 2 / count;
            gradient[j] += gap / count;
        }
    return 0;
}

OBJECTIVE(bowl) {
    for (int64_t j = 0; j < size; j++) {
        *value += (x[j] - j) * (x[j] - j);
        gradient[j] = 2 * (x[j] - j);
    }
    return rows || count || data;
}

/* Raises a flag, and fails unless another thread answers it. */
OBJECTIVE(handshake) {
    volatile int *flags = data;
    time_t start = time(0);
    flags[0] += 1;
    while (flags[0] != flags[1])
        if (time(0) - start > 20) return 1;
    return bowl(x, size, rows, count, value, gradient, 0);
}
