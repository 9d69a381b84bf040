/* A team of threads that stands for the length of a call, whichever library provides them.
 *
 * The caller is its leader, and runs the call's own code. Each `gdk_parallel` on the way is a phase,
 * whose shares are dealt out in parts: one run of shares for each member, the same from phase to
 * phase, so that its data stays in its cache. A member must claim its part. The leader takes any
 * part that stays unclaimed, and so waits only for work that has begun. */
#include <stdatomic.h>
#include <stdlib.h>

#include "runtime.h"
#include "waiting.h"

enum {
    APART = 128, /* bytes between what different threads write; caches fetch lines in pairs */
    SPINS_PER_CLOCK = 32,
    PART_BITS = 16, /* a phase is announced as its number, followed by its count of parts */
    DISMISSED = -1,
};
/* How long a thread waits before it does the next thing. */
static const double TAKE_OVER_AFTER = 5e-6;
static const double YIELD_AFTER = 20e-6; /* the thread that it waits for may need this core */
static const double SLEEP_AFTER = 500e-6;
static const double LEAST_STALL = 50e-6; /* shorter delays are interrupts and wake-ups */

typedef struct {
    gdk_task task;
    void *context;
    int64_t count;
} work;

typedef struct {
    _Alignas(APART) atomic_llong claimed; /* the last phase in which its part was taken */
    _Alignas(APART) atomic_llong done;    /* the last in which it finished its part */
    double ran;                           /* the seconds of that part in which it had a core */
    _Alignas(APART) atomic_int asleep;
    atomic_int part;
    gdk_monitor monitor;
} member;

typedef struct {
    member *member;
    int absent; /* the leader had to take the part last time */
} role;

typedef struct {
    _Alignas(APART) atomic_llong phase;
    work work;

    _Alignas(APART) member *members; /* the leader is the first */
    gdk_body body;
    void *context;

    _Alignas(APART) role *roles; /* for each part. From here on, all is the leader's alone */
    int wanted, asked, granted;
    int in_phase;
    gdk_pace pace;
    double opened, began, reported, ended;
    double phase_time; /* the start of the last phase, or 0 once a step has been counted */
} team;

#ifdef _MSC_VER
#define _Thread_local __declspec(thread)
#endif
static _Thread_local struct {
    team *led;
    double began;     /* its part */
    double wall, cpu; /* the two clocks at some recent time */
} self;

static int least(int64_t a, int b) { return a < b ? (int)a : b; }

static double most(double a, double b) { return a > b ? a : b; }

static int parts_of(int64_t phase) { return (int)(phase & ((1 << PART_BITS) - 1)); }

static void run_part(work all, int part, int parts) {
    int former = gdk_flush_subnormals(1);
    int64_t share = part, last = part + 1;
    if (all.count != parts) share = all.count * part / parts, last = all.count * last / parts;
    while (share < last) all.task(all.context, share++);
    gdk_flush_subnormals(former);
}

/* The seconds that this thread has spent off its core since the last reading. Reading them takes a
 * system call, so until some time has passed they count as none. */
static double time_off(double now) {
    if (now < self.wall + SLEEP_AFTER) return 0;
    double cpu = gdk_thread_seconds(), off = now - self.wall - (cpu - self.cpu);
    self.wall = now;
    self.cpu = cpu;
    return off;
}

static void start_timing(void) { time_off(self.began = gdk_seconds()); }

static double time_on_core(void) {
    double now = gdk_seconds();
    return now - self.began - time_off(now);
}

/* What preemption cost a phase. A long part, or one that met page faults, is no stall. */
static double stall(double seconds, double longest_part) {
    return seconds - 2 * longest_part > LEAST_STALL ? seconds - 2 * longest_part : 0;
}

static int claim(member *m, int64_t phase) {
    long long former = atomic_load_explicit(&m->claimed, memory_order_relaxed);
    return former < phase && atomic_compare_exchange_strong(&m->claimed, &former, phase);
}

/* Waiting and waking */

typedef int (*condition)(const team *t, const member *m, int64_t phase);

static int is_done(const team *t, const member *m, int64_t phase) {
    (void)t;
    return atomic_load(&m->done) == phase;
}

/* It reads every member's line, so that those cache misses overlap. */
static int are_present_done(const team *t, const member *unused, int64_t phase) {
    int late = 0;
    (void)unused;
    for (int part = 1; part < parts_of(phase); part++)
        late += !t->roles[part].absent & !is_done(t, t->roles[part].member, phase);
    return !late;
}

static int is_called(const team *t, const member *m, int64_t seen) {
    int64_t phase = atomic_load(&t->phase);
    return phase == DISMISSED || (phase != seen && atomic_load(&m->part) < parts_of(phase));
}

/* Stays awake for up to `seconds`. Returns whether the condition came true. */
static inline int spin_until(condition holds, const team *t, const member *m, int64_t phase,
                             double seconds) {
    for (double start = 0;;) {
        for (int i = 0; i < SPINS_PER_CLOCK; i++) {
            if (holds(t, m, phase)) return 1;
            gdk_spin();
        }
        double now = gdk_seconds();
        if (!start) start = now;
        if (now > start + seconds) return 0;
        if (now > start + YIELD_AFTER) gdk_yield();
    }
}

/* Whoever makes the condition true must then call `wake` on the sleeper. */
static inline void await(member *sleeper, condition holds, const team *t, const member *m,
                         int64_t phase) {
    while (!spin_until(holds, t, m, phase, SLEEP_AFTER)) {
        gdk_lock(&sleeper->monitor);
        atomic_store(&sleeper->asleep, 1);
        if (holds(t, m, phase)) atomic_store(&sleeper->asleep, 0);
        while (atomic_load(&sleeper->asleep)) gdk_sleep(&sleeper->monitor);
        gdk_unlock(&sleeper->monitor);
    }
}

static void wake(member *sleeper) {
    if (!atomic_load(&sleeper->asleep)) return;
    gdk_lock(&sleeper->monitor);
    atomic_store(&sleeper->asleep, 0);
    gdk_unlock(&sleeper->monitor);
    gdk_notify(&sleeper->monitor);
}

/* A member's side */

static void serve(team *t, member *me) {
    int former = gdk_flush_subnormals(1);
    for (int64_t phase = 0;;) {
        await(me, is_called, t, me, phase);
        if ((phase = atomic_load(&t->phase)) == DISMISSED) break;
        int part = atomic_load(&me->part);
        if (part >= parts_of(phase) || !claim(me, phase)) continue;
        start_timing();
        run_part(t->work, part, parts_of(phase));
        me->ran = time_on_core();
        atomic_store(&me->done, phase);
        wake(&t->members[0]);
    }
    gdk_flush_subnormals(former);
}

/* The leader's side */

/* Gives the late member the last part, which a smaller team does not deal out. */
static void bench(team *t, int late, int last) {
    role benched = t->roles[late];
    t->roles[late] = t->roles[last];
    t->roles[last] = benched;
    /* Both parts of this phase are claimed, so neither member can take its new one too early. */
    atomic_store(&t->roles[late].member->part, late);
    atomic_store(&t->roles[last].member->part, last);
}

/* Sees a member's part done, by the member or else by the leader. Returns the seconds waited. */
static double collect(team *t, int part, int64_t phase) {
    role *r = &t->roles[part];
    if (is_done(t, r->member, phase)) {
        r->absent = 0;
        return 0;
    }
    if ((r->absent = claim(r->member, phase))) {
        run_part(t->work, part, parts_of(phase));
        return 0;
    }
    double start = gdk_seconds();
    await(&t->members[0], is_done, t, r->member, phase);
    return gdk_seconds() - start;
}

static void run_phase(team *t, work all, int parts) {
    int64_t number = (atomic_load_explicit(&t->phase, memory_order_relaxed) >> PART_BITS) + 1;
    int64_t phase = number << PART_BITS | parts;
    t->work = all;
    t->in_phase = 1;
    atomic_store(&t->phase, phase);
    for (int part = 1; part < parts; part++) wake(t->roles[part].member);
    t->phase_time = gdk_seconds();
    run_part(all, 0, parts);

    /* Looking at a claim would take its cache line from the member, so that waits a moment. */
    spin_until(are_present_done, t, 0, phase, TAKE_OVER_AFTER);
    double waited = 0, longest_wait = 0, longest_part = 0;
    int latest = 0;
    for (int part = 1; part < parts; part++) {
        double seconds = collect(t, part, phase);
        waited += seconds;
        if (seconds > longest_wait) longest_wait = seconds, latest = part;
        if (seconds) longest_part = most(longest_part, t->roles[part].member->ran);
    }
    t->in_phase = 0;
    if (waited < LEAST_STALL) return;
    double now = gdk_seconds(), seconds = now - t->phase_time;
    double lost = stall(seconds, most(longest_part, seconds - waited));
    if (gdk_report_stalls(parts, now - t->reported, lost)) bench(t, latest, parts - 1);
    t->reported = now;
}

static void lead(team *t, int granted) {
    team *outer = self.led;
    t->granted = granted;
    t->began = t->reported = gdk_seconds();
    self.led = t;
    t->body(t->context);
    self.led = outer;
    t->ended = gdk_seconds();
    atomic_store(&t->phase, DISMISSED);
    for (int i = 1; i < granted; i++) wake(&t->members[i]);
}

static void join_team(void *context, int me, int granted) {
    team *t = context;
    if (me) serve(t, &t->members[me]);
    else lead(t, granted);
}

/* Opens a region of threads, which inherit the floating-point mode and may later serve others. */
static void open_region(gdk_member each, void *context, int threads) {
    int former = gdk_flush_subnormals(0);
    gdk_region(each, context, threads);
    gdk_flush_subnormals(former);
}

/* Runs body(context) on this thread, with subnormals kept, while a team of up to `threads` stands
 * by. The body must not call users' code, whose own OpenMP would get one thread. */
void gdk_lead(gdk_body body, void *context, int threads) {
    team t = {.body = body, .context = context, .wanted = threads, .opened = gdk_seconds()};
    t.asked = gdk_uncrowded(least(threads, (1 << PART_BITS) - 1), 1);
    char *memory = calloc(1, APART + t.asked * (sizeof(member) + sizeof(role)));
    if (!memory) {
        body(context);
        return;
    }
    t.members = (member *)(memory + (-(uintptr_t)memory & (APART - 1)));
    t.roles = (role *)(t.members + t.asked);
    for (int i = 0; i < t.asked; i++) {
        t.roles[i].member = &t.members[i];
        atomic_store_explicit(&t.members[i].part, i, memory_order_relaxed);
        gdk_open_monitor(&t.members[i].monitor);
    }
    open_region(join_team, &t, t.asked);
    /* A region's start and end wait for all its threads, whether or not they did any work. */
    double now = gdk_seconds(), lost = stall(t.began - t.opened + now - t.ended, 0);
    if (t.granted > 1) gdk_report_stalls(t.granted, t.ended - t.reported + lost, lost);
    for (int i = 0; i < t.asked; i++) gdk_close_monitor(&t.members[i].monitor);
    free(memory);
}

/* Whether the team was kept small by a crowd that has since thinned. Its body should then return,
 * to go on with a new team. */
int gdk_outgrown(void) {
    const team *t = self.led;
    return t && t->asked < t->wanted && gdk_uncrowded(t->wanted, t->granted) > t->asked;
}

/* The most parts that the next phase will have. */
int gdk_team_size(int threads) {
    if (threads < 2) return 1;
    const team *t = self.led;
    if (!t) return gdk_uncrowded(threads, threads);
    if (t->in_phase) return 1;
    threads = least(threads, t->granted);
    if (t->pace.size) threads = least(threads, t->pace.size);
    return gdk_uncrowded(threads, threads);
}

/* Tells the team that a step has ended, in a series of like ones that have up to `shares` each. */
void gdk_end_step(int shares) {
    team *t = self.led;
    if (!t || t->granted < 2) return;
    if (!t->pace.most) gdk_start_pace(&t->pace, least(shares, t->granted));
    gdk_count_step(&t->pace, t->phase_time ? t->phase_time : gdk_seconds());
    t->phase_time = 0;
}

/* A call of one phase needs no claims, since its region ends only when every thread has come. */

typedef struct {
    work work;
    double leader_ran;
    _Atomic double members_ran; /* about the longest of their parts, if any was long */
} lone_phase;

static void join_lone_phase(void *context, int me, int granted) {
    lone_phase *lone = context;
    int parts = least(lone->work.count, granted);
    if (me >= parts) return;
    start_timing();
    run_part(lone->work, me, parts);
    double ran = time_on_core();
    if (!me) lone->leader_ran = ran;
    else if (ran > LEAST_STALL && ran > lone->members_ran) lone->members_ran = ran;
}

/* Calls task(context, share) for each share below `count`, with subnormals flushed. */
void gdk_parallel(gdk_task task, void *context, int64_t count, int threads) {
    work all = {task, context, count};
    int size = count < 2 ? 1 : gdk_team_size(threads);
    if (size == 1) {
        run_part(all, 0, 1);
    } else if (self.led) {
        run_phase(self.led, all, least(count, size));
    } else {
        /* Even for fewer shares: GNU's runtime would end the spare threads, and start them again. */
        lone_phase lone = {all, 0, 0};
        double start = gdk_seconds();
        open_region(join_lone_phase, &lone, size);
        double seconds = gdk_seconds() - start;
        gdk_report_stalls(size, seconds, stall(seconds, most(lone.leader_ran, lone.members_ran)));
    }
}
