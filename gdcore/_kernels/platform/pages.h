/* Scattered reads of a large array are much faster from huge pages, which Linux gives on request. */
#include <stddef.h>
#include <stdint.h>

#ifdef __linux__
#include <sys/mman.h>
static inline void gdk_prefer_huge_pages(void *start, size_t size) {
    const uintptr_t page = 4096, worthwhile = 1 << 22;
    uintptr_t skipped = -(uintptr_t)start % page;
    if (size >= worthwhile) madvise((char *)start + skipped, size - skipped, MADV_HUGEPAGE);
}
#else
#define gdk_prefer_huge_pages(start, size) ((void)0)
#endif
