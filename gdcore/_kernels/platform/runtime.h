/* What the kernels need from the machine. All of it is compiled for the baseline. */
#ifndef GDK_RUNTIME_H
#define GDK_RUNTIME_H

#include <stdint.h>

/* parallel.c */
typedef void (*gdk_task)(void *context, int64_t index);
void gdk_parallel(gdk_task task, void *context, int64_t count, int threads);
int gdk_threads(int requested);
void gdk_set_quota(int cpus);

/* One of threads_openmp.c, threads_posix.c and threads_none.c */
typedef void (*gdk_member)(void *context, int me, int team);
void gdk_team(gdk_member member, void *context, int threads); /* the team may be smaller */
int gdk_processors(void);
int gdk_thread_limit(void);
const char *gdk_threading(void);

/* dispatch.c */
const char *gdk_instruction_set(int rank);
int gdk_load_kernels(const char *name, void *float32, void *float64);
void gdk_load_solver(const char *name, void *solver);

/* clock.c */
double gdk_seconds(void);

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
