/* Shares work among threads, whichever library provides them. */
#include "runtime.h"

/* A runtime that cannot start a thread may end the process, so absurd requests are cut down. */
enum { MOST_BEYOND_THE_CPUS = 16 };

static int quota = INT32_MAX;

typedef struct {
    gdk_task task;
    void *context;
    int64_t count;
} work;

static int least(int a, int b) { return a < b ? a : b; }

static void run_range(gdk_task task, void *context, int64_t first, int64_t last) {
    int former = gdk_flush_subnormals(1);
    for (int64_t index = first; index < last; index++) task(context, index);
    gdk_flush_subnormals(former);
}

static void run_share(void *context, int me, int team) {
    const work *all = context;
    run_range(all->task, all->context, (all->count * me + team - 1) / team,
              (all->count * (me + 1) + team - 1) / team);
}

/* Calls task(context, i) for each i below count, with subnormals flushed. Each thread takes one
 * run of indices, the same from call to call, so that its data stays in its cache. */
void gdk_parallel(gdk_task task, void *context, int64_t count, int threads) {
    if (threads < 2 || count < 2) {
        run_range(task, context, 0, count);
        return;
    }
    work all = {task, context, count};
    /* New threads inherit the mode, and other libraries may use them later. */
    int former = gdk_flush_subnormals(0);
    gdk_team(run_share, &all, threads);
    gdk_flush_subnormals(former);
}

/* The threads to use; 0 asks for the default, which is read afresh so that later limits hold. */
int gdk_threads(int requested) {
    if (requested <= 0) return least(least(gdk_thread_limit(), gdk_processors()), quota);
    if (requested <= MOST_BEYOND_THE_CPUS) return requested;
    return least(requested, gdk_processors() + MOST_BEYOND_THE_CPUS);
}

void gdk_set_quota(int cpus) { quota = cpus; }
