/* Teams serve each share exactly once: for several callers at a time, in a forked child, inside
 * another team's share, and with members that stall. They give up threads that stall, and take them
 * back. This is linked with the runtime's sources, not with the library. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime.h"

enum { CALLERS = 3, ROUNDS = 200, MOST_SHARES = 23 };

typedef struct {
    int visits[MOST_SHARES];
    int round;
} tally;

static void visit(void *context, int64_t share) { ((tally *)context)->visits[share]++; }

static void check_phase(gdk_task task, int round, int threads) {
    tally t = {{0}, round};
    int count = round % MOST_SHARES;
    gdk_parallel(task, &t, count, threads);
    for (int i = 0; i < MOST_SHARES; i++) assert(t.visits[i] == (i < count));
}

static void inner_phase(void *round) { check_phase(visit, *(int *)round, 3); }

static void visit_awkwardly(void *context, int64_t share) {
    int round = ((tally *)context)->round;
    if (round % 29 == share) usleep(700); /* long enough for the others to fall asleep */
    if (round % 31 == share) check_phase(visit, round + 5, 2);
    if (round % 37 == share) gdk_lead(inner_phase, &round, 3);
    visit(context, share);
}

static void run_phases(void *unused) {
    (void)unused;
    for (int round = 0; round < ROUNDS; round++) {
        check_phase(visit_awkwardly, round, 1 + round % 7);
        gdk_end_step(7);
        if (round % 50 == 0) usleep(2000);
        if (round % 10 == 0) gdk_forget_stalls();
    }
}

static void *call(void *unused) {
    run_phases(0);
    for (int threads = 1; threads < 20; threads += 6) gdk_lead(run_phases, 0, threads);
    return unused;
}

static void check_callers_and_a_child(void) {
    pthread_t callers[CALLERS];
    int status;
    for (int i = 0; i < CALLERS; i++) pthread_create(&callers[i], 0, call, 0);
    for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], 0);
    call(0);
    if (fork() == 0) {
        alarm(100);
        call(0);
        _exit(0);
    }
    call(0);
    assert(wait(&status) > 0 && status == 0);
}

static pthread_t leader;
static atomic_int has_begun;

/* The leader waits a little for the member to begin, or it would take the share itself. */
static void stall_member(void *unused, int64_t share) {
    (void)unused, (void)share;
    if (pthread_equal(pthread_self(), leader)) {
        for (int i = 0; i < 10 && !has_begun; i++) usleep(100);
    } else {
        has_begun = 1;
        usleep(30000);
    }
}

static void stall_until_alone(void *unused) {
    (void)unused;
    for (has_begun = 0; gdk_team_size(2) == 2; has_begun = 0) gdk_parallel(stall_member, 0, 2, 2);
}

static void wait_to_grow(void *unused) {
    (void)unused;
    while (gdk_team_size(2) == 1 && !gdk_outgrown()) usleep(1000);
}

/* Either would run into the alarm. */
static void check_threads_go_and_come_back(void) {
    leader = pthread_self();
    for (int standing = 0; standing < 2; standing++) {
        gdk_forget_stalls();
        if (standing) gdk_lead(stall_until_alone, 0, 2);
        else stall_until_alone(0);
        gdk_lead(wait_to_grow, 0, 2);
    }
}

/* The share of some made-up steps that a team took at its best size, which is first `before`. */
static double share_at_best_size(int before, int after) {
    enum { STEPS = 200000 };
    gdk_pace pace;
    double now = 1, at_best = 0;
    gdk_start_pace(&pace, 16);
    for (int step = 0; step < STEPS; step++) {
        double best = step < STEPS / 2 ? before : after;
        now += 2e-6 * (pace.size / best + best / pace.size);
        at_best += pace.size == best;
        gdk_count_step(&pace, now);
    }
    return at_best / STEPS;
}

int main(void) {
    alarm(100);
    check_callers_and_a_child();
    check_threads_go_and_come_back();
    assert(share_at_best_size(16, 16) > 0.97);
    assert(share_at_best_size(1, 1) > 0.97);
    assert(share_at_best_size(2, 8) > 0.75);
    return 0;
}
