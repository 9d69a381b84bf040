/* Chooses among the compilations of the kernels, by what the CPU and the system both support. */
#include <string.h>

#include "runtime.h"

typedef void filler(void *table);
filler gdk_fill_baseline_32, gdk_fill_baseline_64, gdk_fill_baseline_solver;

/* GDK_LEVELS is the number of instruction sets that the build has compiled. */
#if GDK_LEVELS > 1 && (defined(__x86_64__) || defined(_M_X64))
#define GDK_X86
filler gdk_fill_avx2_32, gdk_fill_avx2_64, gdk_fill_avx2_solver;
filler gdk_fill_avx512_32, gdk_fill_avx512_64, gdk_fill_avx512_solver;

#ifdef _MSC_VER
#include <intrin.h>
static void identify(unsigned leaf, unsigned out[4]) { __cpuidex((int *)out, (int)leaf, 0); }
static unsigned saved_registers(void) { return (unsigned)_xgetbv(0); }
#else
#include <cpuid.h>
static void identify(unsigned leaf, unsigned out[4]) {
    __cpuid_count(leaf, 0, out[0], out[1], out[2], out[3]);
}
static unsigned saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

static int has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

static int highest_level(void) {
    const unsigned fma_osxsave_avx = 1u << 12 | 1u << 27 | 1u << 28, avx2 = 1u << 5;
    const unsigned avx512_f_dq_bw_vl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
    const unsigned ymm = 0x06, zmm = 0xe6;
    unsigned leaves[4], basic[4], extended[4];
    identify(0, leaves);
    if (leaves[0] < 7) return 0;
    identify(1, basic);
    identify(7, extended);
    if (!has_all(basic[2], fma_osxsave_avx)) return 0;
    if (!has_all(saved_registers(), ymm) || !has_all(extended[1], avx2)) return 0;
    if (GDK_LEVELS < 3) return 1;
    return has_all(saved_registers(), zmm) && has_all(extended[1], avx512_f_dq_bw_vl) ? 2 : 1;
}
#else
static int highest_level(void) { return 0; }
#endif

static const struct {
    const char *name;
    filler *float32, *float64, *solver;
} levels[] = {
    {"baseline", gdk_fill_baseline_32, gdk_fill_baseline_64, gdk_fill_baseline_solver},
#ifdef GDK_X86
    {"avx2", gdk_fill_avx2_32, gdk_fill_avx2_64, gdk_fill_avx2_solver},
#endif
#if defined(GDK_X86) && GDK_LEVELS > 2
    {"avx512", gdk_fill_avx512_32, gdk_fill_avx512_64, gdk_fill_avx512_solver},
#endif
};

/* Under a hypervisor each question to the CPU takes microseconds, so the answer is kept. Threads
 * that race here store the same number. */
static int known_level(void) {
#ifdef _MSC_VER
    static volatile int known = -1;
#else
    static _Atomic int known = -1;
#endif
    if (known < 0) known = highest_level();
    return known;
}

/* The instruction sets that run here, the best at rank 0; null past the last. */
const char *gdk_instruction_set(int rank) {
    int level = known_level() - rank;
    return level < 0 ? 0 : levels[level].name;
}

/* Fills the float32 and float64 tables. Returns nonzero if the named set does not run here. */
int gdk_load_kernels(const char *name, void *float32, void *float64) {
    for (int level = known_level(); level >= 0; level--) {
        if (strcmp(name, levels[level].name) == 0) {
            levels[level].float32(float32);
            levels[level].float64(float64);
            return 0;
        }
    }
    return 1;
}

/* Fills the solver's table, for a set that `gdk_load_kernels` has accepted. */
void gdk_load_solver(const char *name, void *solver) {
    for (int level = known_level(); level >= 0; level--)
        if (strcmp(name, levels[level].name) == 0) levels[level].solver(solver);
}
