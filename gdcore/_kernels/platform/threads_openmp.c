/* Threads from OpenMP, and the only file that knows of it.
 *
 * Beside torch these calls may bind to its copy of the runtime, so they keep to OpenMP 2.0 and
 * change none of the runtime's settings. */
#include <omp.h>

#include "runtime.h"

#ifndef _OPENMP
#error "the compiler ignores OpenMP's pragmas"
#endif

/* In a forked child, a runtime may wait forever for threads that were not copied. */
static int stranded;

#if defined(__GNUC__) && !defined(_WIN32)
#include <pthread.h>
#include <stdlib.h>

#ifdef __clang__
/* LLVM's starts afresh by itself, unless told not to, as importing scikit-learn does. */
static void note_fork(void) { stranded = getenv("KMP_INIT_AT_FORK") != NULL; }
__attribute__((constructor)) static void prepare_for_forks(void) { pthread_atfork(0, 0, note_fork); }
#else
static void dismiss_threads(void) { omp_pause_resource_all(omp_pause_soft); }
__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(dismiss_threads, 0, 0);
}
#endif
#endif

void gdk_team(gdk_member member, void *context, int threads) {
    if (stranded) {
        member(context, 0, 1);
        return;
    }
#pragma omp parallel num_threads(threads)
    member(context, omp_get_thread_num(), omp_get_num_threads());
}

int gdk_processors(void) { return omp_get_num_procs(); }

int gdk_thread_limit(void) { return omp_get_max_threads(); }

const char *gdk_threading(void) { return "OpenMP"; }
