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

/* Only the runtimes of LLVM and Intel define this. The compiler does not tell which runtime is
 * loaded, since those two also stand in for GNU's, as they do under conda. */
extern int kmp_get_blocktime(void) __attribute__((weak));

/* LLVM's runtime starts afresh in a child, unless this variable told it not to when it began, which
 * may be before we are loaded or after. Importing scikit-learn sets the variable. */
static int may_not_restart;
static void read_fork_setting(void) { may_not_restart |= getenv("KMP_INIT_AT_FORK") != NULL; }
static void note_fork(void) { stranded = may_not_restart; }

/* GNU's runtime never starts afresh, but makes new threads once it has dismissed the old. */
static void dismiss_threads(void) { omp_pause_resource_all(omp_pause_soft); }

__attribute__((constructor)) static void prepare_for_forks(void) {
    if (kmp_get_blocktime) {
        read_fork_setting();
        pthread_atfork(read_fork_setting, 0, note_fork);
    } else {
        pthread_atfork(dismiss_threads, 0, 0);
    }
}
#endif

void gdk_region(gdk_member member, void *context, int threads) {
    if (stranded || threads < 2) {
        member(context, 0, 1);
        return;
    }
#pragma omp parallel num_threads(threads)
    member(context, omp_get_thread_num(), omp_get_num_threads());
}

int gdk_processors(void) { return omp_get_num_procs(); }

int gdk_thread_limit(void) { return omp_get_max_threads(); }

const char *gdk_threading(void) { return "OpenMP"; }
