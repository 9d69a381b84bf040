/* How many threads a call may use: those that the process is allowed, less those that other
 * programs keep from running.
 *
 * A member that loses its core in the middle of a share stalls its team for a time slice. Teams
 * report that here, and the process then does with fewer threads for a while. All teams write the
 * record without a lock, since a race can only blur it. */
#include <stdatomic.h>
#ifdef __linux__
#include <stdio.h>
#include <unistd.h>
#endif

#include "runtime.h"

/* A runtime that cannot start a thread may end the process, so absurd requests are cut down. */
enum { MOST_BEYOND_THE_CPUS = 16 };

static const double TOLERATED_SHARE = 0.1;  /* of a team's time, that stalls may take */
static const double TOLERATED_DEBT = 2e-3;  /* beyond that share: less than a time slice */
static const double REST_PER_LOSS = 16;     /* so that trying again costs a few percent at most */
static const double LONGEST_REST = 2;
static const double PROBATION = 10e-3;      /* some time slices, in which a stall would show */

static int quota = INT32_MAX;

static struct {
    atomic_int limit;  /* 0 for none */
    atomic_int change; /* its last one */
    _Atomic double debt, rest, stall_time, retry_time;
} crowd;

static int least(int a, int b) { return a < b ? a : b; }

/* The threads to use; 0 asks for the default, which is read afresh so that later limits hold. */
int gdk_threads(int requested) {
    if (requested <= 0) return least(least(gdk_thread_limit(), gdk_processors()), quota);
    if (requested <= MOST_BEYOND_THE_CPUS) return requested;
    return least(requested, gdk_processors() + MOST_BEYOND_THE_CPUS);
}

void gdk_set_quota(int cpus) { quota = cpus; }

/* The machine's processors that no other program is using now, given that `awake` threads are
 * ours. Only Linux tells. Others may keep to processors that we lack, so it is an upper bound. */
static int free_processors(int awake) {
    int processors = INT32_MAX / 2, running = 0;
#ifdef __linux__
    FILE *load = fopen("/proc/loadavg", "re");
    if (load && fscanf(load, "%*s %*s %*s %d", &running) == 1)
        processors = (int)sysconf(_SC_NPROCESSORS_ONLN);
    if (load) fclose(load);
#endif
    return processors - (running - least(awake, running));
}

/* Those of `threads` that can be expected to run, of which up to `awake` run already. After a rest,
 * it takes threads back: first one, and then twice as many each time that they do not stall. */
int gdk_uncrowded(int threads, int awake) {
    int limit = crowd.limit, change = crowd.change;
    if (!limit || limit >= threads) return threads;
    double now = gdk_seconds();
    if (now < crowd.retry_time) return limit;
    /* In the end it tries anyway, since programs of low priority would give way. */
    if (now < crowd.stall_time + 2 * LONGEST_REST)
        threads = least(threads, free_processors(least(awake, limit)));
    if (threads <= limit) {
        crowd.retry_time = now + PROBATION;
        return limit;
    }
    change = least(change > 0 ? 2 * change : 1, threads - limit);
    crowd.limit = limit + change;
    crowd.change = change;
    crowd.retry_time = now + PROBATION;
    return limit + change;
}

/* Records that a team of `size` ran for `seconds`, and stalled for `lost` of them. Returns whether
 * it must now give up threads. */
int gdk_report_stalls(int size, double seconds, double lost) {
    if (!lost && !crowd.debt) return 0;
    double debt = crowd.debt - TOLERATED_SHARE * (seconds - lost);
    debt = (debt > 0 ? debt : 0) + lost;
    crowd.debt = debt > TOLERATED_DEBT ? 0 : debt;
    if (debt <= TOLERATED_DEBT) return 0;

    /* Threads that were just taken back go again. Otherwise one goes, then two, then four. */
    double now = gdk_seconds(), rest = REST_PER_LOSS * debt;
    int change = crowd.change, again = crowd.limit && now < crowd.retry_time + 4 * PROBATION;
    change = !again ? -1 : change > 0 ? -change : least(2 * change, -1);
    if (again && rest < 2 * crowd.rest) rest = 2 * crowd.rest;
    if (rest > LONGEST_REST) rest = LONGEST_REST;
    crowd.limit = size + change > 1 ? size + change : 1;
    crowd.change = crowd.limit - size;
    crowd.rest = rest;
    crowd.stall_time = now;
    crowd.retry_time = now + rest;
    return 1;
}

void gdk_forget_stalls(void) {
    crowd.limit = 0;
    crowd.debt = 0;
}
