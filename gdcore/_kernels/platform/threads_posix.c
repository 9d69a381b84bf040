/* A pool of POSIX threads: for macOS and MinGW, where OpenMP can crash the process, and for
 * compilers without OpenMP. It serves one caller at a time; another works alone meanwhile. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for the affinity */
#endif
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime.h"

enum { MOST_THREADS = 256 };

/* Waking a thread takes longer than many tasks do, so a waiting thread first stays awake. */
static const double SPIN_SECONDS = 200e-6;

typedef struct {
    _Alignas(128) atomic_int busy; /* set by the caller, and cleared by the worker */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
} worker;

static struct {
    atomic_int taken;
    int started, team;
    gdk_member member;
    void *context;
    worker workers[MOST_THREADS - 1];
} pool;

static void set_busy(worker *w, int busy) {
    pthread_mutex_lock(&w->mutex);
    atomic_store(&w->busy, busy);
    pthread_cond_broadcast(&w->changed);
    pthread_mutex_unlock(&w->mutex);
}

static void await_busy(worker *w, int busy) {
    for (double end = gdk_seconds() + SPIN_SECONDS; gdk_seconds() < end; sched_yield())
        if (atomic_load(&w->busy) == busy) return;
    pthread_mutex_lock(&w->mutex);
    while (atomic_load(&w->busy) != busy) pthread_cond_wait(&w->changed, &w->mutex);
    pthread_mutex_unlock(&w->mutex);
}

static void *serve(void *self) {
    worker *w = self;
    for (;;) {
        await_busy(w, 1);
        pool.member(pool.context, (int)(w - pool.workers) + 1, pool.team);
        set_busy(w, 0);
    }
    return 0;
}

static int start_worker(worker *w) {
    pthread_t thread;
    if (pthread_mutex_init(&w->mutex, 0) || pthread_cond_init(&w->changed, 0)) return 0;
    if (pthread_create(&thread, 0, serve, w)) return 0;
    pthread_detach(thread);
    return 1;
}

#ifndef _WIN32
/* A forked child has none of the workers. */
static void forget_workers(void) { memset(&pool, 0, sizeof pool); }

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(0, 0, forget_workers);
}
#endif

void gdk_region(gdk_member member, void *context, int threads) {
    if (threads < 2 || atomic_exchange(&pool.taken, 1)) {
        member(context, 0, 1);
        return;
    }
    int helpers = (threads < MOST_THREADS ? threads : MOST_THREADS) - 1;
    while (pool.started < helpers && start_worker(&pool.workers[pool.started])) pool.started++;
    if (helpers > pool.started) helpers = pool.started;
    pool.member = member;
    pool.context = context;
    pool.team = helpers + 1;
    for (int i = 0; i < helpers; i++) set_busy(&pool.workers[i], 1);
    member(context, 0, helpers + 1);
    for (int i = 0; i < helpers; i++) await_busy(&pool.workers[i], 0);
    atomic_store(&pool.taken, 0);
}

int gdk_processors(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
#ifdef _WIN32
    long online = pthread_num_processors_np(); /* those of the process's affinity */
#else
    long online = sysconf(_SC_NPROCESSORS_ONLN);
#endif
    return online < 1 ? 1 : (int)online;
}

/* Job schedulers and joblib limit every library through this variable. */
int gdk_thread_limit(void) {
    const char *text = getenv("OMP_NUM_THREADS");
    long limit = text ? strtol(text, 0, 10) : 0;
    return limit < 1 || limit > MOST_THREADS ? MOST_THREADS : (int)limit;
}

const char *gdk_threading(void) { return "POSIX threads, built without OpenMP"; }
