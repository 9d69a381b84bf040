# The memory and the interruptions of one call into the kernels.

cdef extern from "pages.h" nogil:
    void prefer_huge_pages "gdk_prefer_huge_pages"(void* start, size_t size)


cdef enum:
    LINE_PAIR = 128  # caches fetch lines in pairs, so different threads should not write to one
    PAGE = 4096


cdef void* reserve(Job* job, int64_t size) noexcept nogil:
    """Zeroed, aligned bytes that last until `release`. On failure, null, and the job is marked."""
    return adopt(job, <void**>calloc(size + 2 * LINE_PAIR, 1), size)


cdef void* reserve_pages(Job* job, int64_t size) noexcept nogil:
    """For one thread's own data: another's prefetcher would stray into it within a page."""
    cdef uintptr_t start = <uintptr_t>reserve(job, size + 2 * PAGE)
    return <void*>((start + PAGE - 1) & ~<uintptr_t>(PAGE - 1))


cdef inline void* open_workspace(Job* job, int64_t size) noexcept nogil:
    job.workspace = reserve(job, size)
    return job.workspace


cdef void* reserve_uncleared(Job* job, int64_t size) noexcept nogil:
    """For what other threads will write: clearing it here would take it from their caches."""
    return adopt(job, <void**>malloc(size + 2 * LINE_PAIR), size)


cdef void* adopt(Job* job, void** block, int64_t size) noexcept nogil:
    if not block:
        job.out_of_memory = True
        return NULL
    prefer_huge_pages(block, size)
    block[0] = job.reserved
    job.reserved = block
    return <void*>line_pairs(<uintptr_t>(block + 1))


cdef void release(Job* job) noexcept nogil:
    cdef void** block
    while job.reserved:
        block = <void**>job.reserved
        job.reserved = block[0]
        free(block)
    job.out_of_memory = False


cdef inline uintptr_t whole_lines(uintptr_t size) noexcept nogil:
    return (size + CACHE_LINE - 1) & ~<uintptr_t>(CACHE_LINE - 1)


cdef inline uintptr_t line_pairs(uintptr_t size) noexcept nogil:
    return (size + LINE_PAIR - 1) & ~<uintptr_t>(LINE_PAIR - 1)


cdef inline bint interrupted(Job* job) noexcept nogil:
    return job.poll != NULL and job.poll(job.listener)
