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
    const char* threading "gdk_threading"()
    const char* instruction_set "gdk_instruction_set"(int rank)
    int load_kernels "gdk_load_kernels"(const char* name, void* float32, void* float64)
    void load_solver "gdk_load_solver"(const char* name, void* solver)
    double seconds "gdk_seconds"()
    int flush_subnormals "gdk_flush_subnormals"(int flush)
