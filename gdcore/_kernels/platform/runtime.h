/* What the kernels need from the machine. All of it is compiled for the baseline. */
#ifndef GDK_RUNTIME_H
#define GDK_RUNTIME_H

#include <stdint.h>

/* team.c */
typedef void (*gdk_body)(void *context);
typedef void (*gdk_task)(void *context, int64_t share);
void gdk_lead(gdk_body body, void *context, int threads);
void gdk_parallel(gdk_task task, void *context, int64_t count, int threads);
int gdk_team_size(int threads);
int gdk_outgrown(void);
void gdk_end_step(int shares);

/* limits.c */
int gdk_threads(int requested);
void gdk_set_quota(int cpus);
int gdk_uncrowded(int threads, int awake);
int gdk_report_stalls(int size, double seconds, double lost);
void gdk_forget_stalls(void);

/* pace.c */
typedef struct {
    int size, best, most; /* of the team: in this window, between trials, and at all */
    int grows;            /* the next trial is of a larger one */
    int wait, left;       /* windows between trials, and until the next decision */
    int steps;            /* in this window */
    double start, step_time;
} gdk_pace;
void gdk_start_pace(gdk_pace *pace, int most);
void gdk_count_step(gdk_pace *pace, double now);

/* One of threads_openmp.c, threads_posix.c and threads_none.c */
typedef void (*gdk_member)(void *context, int me, int granted);
void gdk_region(gdk_member member, void *context, int threads); /* it may grant fewer */
int gdk_processors(void);
int gdk_thread_limit(void);
const char *gdk_threading(void);

/* dispatch.c */
const char *gdk_instruction_set(int rank);
int gdk_load_kernels(const char *name, void *float32, void *float64);
void gdk_load_solver(const char *name, void *solver);

/* clock.c */
double gdk_seconds(void);
double gdk_thread_seconds(void);

/* Sets whether this thread rounds subnormal results to zero, and returns the former setting.
 * A moment that decays to a subnormal would make every later step many times slower. */
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
static inline int gdk_flush_subnormals(int flush) {
    unsigned mode = _mm_getcsr();
    int former = (mode & _MM_FLUSH_ZERO_ON) != 0;
    if (former != flush) _mm_setcsr(mode ^ _MM_FLUSH_ZERO_ON);
    return former;
}
#elif defined(__aarch64__)
static inline int gdk_flush_subnormals(int flush) {
    uint64_t mode, bit = 1 << 24;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    int former = (mode & bit) != 0;
    if (former != flush) __asm__ volatile("msr fpcr, %0" : : "r"(mode ^ bit) : "memory");
    return former;
}
#else
static inline int gdk_flush_subnormals(int flush) { return flush; }
#endif

#endif
