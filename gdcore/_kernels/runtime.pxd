from libc.stdint cimport int64_t

ctypedef void (*Body)(void* context) noexcept nogil
ctypedef void (*Task)(void* context, int64_t share) noexcept nogil

cdef extern from "runtime.h" nogil:
    void lead "gdk_lead"(Body body, void* context, int threads)
    void parallel "gdk_parallel"(Task task, void* context, int64_t count, int threads)
    int team_size "gdk_team_size"(int threads)
    bint outgrown "gdk_outgrown"()
    void end_step "gdk_end_step"(int shares)
    int resolve_threads "gdk_threads"(int requested)
    void set_quota "gdk_set_quota"(int cpus)
    void forget_stalls "gdk_forget_stalls"()
    const char* threading "gdk_threading"()
    const char* instruction_set "gdk_instruction_set"(int rank)
    int load_kernels "gdk_load_kernels"(const char* name, void* float32, void* float64)
    void load_solver "gdk_load_solver"(const char* name, void* solver)
    double seconds "gdk_seconds"()
    int flush_subnormals "gdk_flush_subnormals"(int flush)

# What the binding takes from the shared library, so that a wheel holds the kernels once for both.
cdef struct Services:
    const char* (*instruction_set)(int rank) noexcept nogil
    int (*load_kernels)(const char* name, void* float32, void* float64) noexcept nogil
    void (*load_solver)(const char* name, void* solver) noexcept nogil
    const char* (*threading)() noexcept nogil
    int (*resolve_threads)(int requested) noexcept nogil
    void (*set_quota)(int cpus) noexcept nogil
    void (*forget_stalls)() noexcept nogil
    double (*seconds)() noexcept nogil
