/* Threads from OpenMP, and the only file that knows of it.
 *
 * Beside torch these calls may bind to its copy of the runtime, so they keep to OpenMP 2.0 and
 * change none of the runtime's settings. */
#include <omp.h>

#include "runtime.h"

#ifndef _OPENMP
#error "the compiler ignores OpenMP's pragmas"
#endif

#if defined(__GNUC__) && !defined(__clang__) && !defined(_WIN32)
#include <pthread.h>

/* libgomp would wait forever, in a forked child, for threads that were not copied. */
static void dismiss_threads(void) { omp_pause_resource_all(omp_pause_soft); }

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(dismiss_threads, 0, 0);
}
#endif

void gdk_team(gdk_member member, void *context, int threads) {
#pragma omp parallel num_threads(threads)
    member(context, omp_get_thread_num(), omp_get_num_threads());
}

int gdk_processors(void) { return omp_get_num_procs(); }

int gdk_thread_limit(void) { return omp_get_max_threads(); }

const char *gdk_threading(void) { return "OpenMP"; }
