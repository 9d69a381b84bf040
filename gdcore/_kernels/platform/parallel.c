/* The only file that knows of OpenMP.
 *
 * Beside torch these calls may bind to its copy of the runtime, so they keep to OpenMP 2.0 and
 * change none of the runtime's settings. */
#include "runtime.h"

static void run_share(gdk_task task, void *context, int64_t first, int64_t last) {
    int former = gdk_flush_subnormals(1);
    for (int64_t index = first; index < last; index++) task(context, index);
    gdk_flush_subnormals(former);
}

#ifdef _OPENMP
#include <omp.h>

/* A runtime that cannot start a thread ends the process, so absurd requests are cut down. */
enum { MOST_BEYOND_THE_CPUS = 16 };

static int quota = INT32_MAX;

static int least(int a, int b) { return a < b ? a : b; }

#if defined(__GNUC__) && !defined(__clang__) && !defined(_WIN32)
#include <pthread.h>

/* libgomp would wait forever, in a forked child, for threads that were not copied. */
static void dismiss_threads(void) { omp_pause_resource_all(omp_pause_soft); }

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(dismiss_threads, 0, 0);
}
#endif

/* Calls task(context, i) for each i below count, with subnormals flushed. Each thread takes one
 * run of indices, the same from call to call, so that its data stays in its cache. */
void gdk_parallel(gdk_task task, void *context, int64_t count, int threads) {
    if (threads < 2 || count < 2) {
        run_share(task, context, 0, count);
        return;
    }
    /* New threads inherit the mode, and other libraries may use them later. */
    int former = gdk_flush_subnormals(0);
#pragma omp parallel num_threads(threads)
    {
        int64_t me = omp_get_thread_num(), team = omp_get_num_threads();
        run_share(task, context, (count * me + team - 1) / team, (count * (me + 1) + team - 1) / team);
    }
    gdk_flush_subnormals(former);
}

/* The threads to use; 0 asks for the default, which is read afresh so that later limits hold. */
int gdk_threads(int requested) {
    if (requested <= 0) return least(least(omp_get_max_threads(), omp_get_num_procs()), quota);
    if (requested <= MOST_BEYOND_THE_CPUS) return requested;
    return least(requested, omp_get_num_procs() + MOST_BEYOND_THE_CPUS);
}

void gdk_set_quota(int cpus) { quota = cpus; }

const char *gdk_threading(void) { return "OpenMP"; }

#else

void gdk_parallel(gdk_task task, void *context, int64_t count, int threads) {
    (void)threads;
    run_share(task, context, 0, count);
}

int gdk_threads(int requested) { (void)requested; return 1; }

void gdk_set_quota(int cpus) { (void)cpus; }

const char *gdk_threading(void) { return "built without OpenMP"; }

#endif
