# The part of gdcore.pxd that the library itself is compiled with.

cdef extern from "gdcore.h" nogil:
    ctypedef enum gd_status:
        GD_OK
        GD_NULL_POINTER
        GD_UNKNOWN_NAME
        GD_BAD_VALUE
        GD_BAD_ARRAY
        GD_BAD_TARGET
        GD_BAD_STATE
        GD_BAD_ISA
        GD_MISMATCH
        GD_UNSUPPORTED
        GD_NO_MEMORY
        GD_NOT_FINITE
        GD_DIVERGED
        GD_CALLBACK_FAILED
        GD_STOPPED_SHORT
        GD_NO_OPTIMUM
        GD_NEEDS_F64
        GD_INTERRUPTED
        GD_BAD_INDEX
        GD_BAD_SCALE
        GD_BAD_MODEL
        GD_NEWER_MODEL
        GD_NEEDS_OFFSET
        GD_BAD_LEVEL
        GD_BUSY
        GD_UNDETERMINED

    ctypedef enum gd_dtype:
        GD_F16
        GD_BF16
        GD_F32
        GD_F64

    ctypedef enum gd_activation:
        GD_RELU
        GD_TANH
        GD_LOGISTIC

    ctypedef enum gd_output:
        GD_PREDICTIONS
        GD_SCORES
        GD_PROBABILITIES

    ctypedef enum gd_feature_kind:
        GD_NUMBER
        GD_LEVEL
        GD_MISSING

    ctypedef struct gd_feature:
        const char* name
        const char* column
        const char* level
        gd_feature_kind kind
        double fill

    ctypedef int (*gd_callback)(
        const void* x, int64_t size, const int64_t* rows, int64_t count,
        double* value, void* gradient, void* data,
    ) noexcept nogil
    ctypedef int (*gd_scores)(
        const void* x, int64_t size, const int64_t* rows, int64_t count,
        void* scores, void* jacobian, void* data,
    ) noexcept nogil
    ctypedef double (*gd_schedule)(int64_t step, void* data) noexcept nogil
    ctypedef int (*gd_progress)(
        const void* x, int64_t size, int64_t steps, double loss, void* data
    ) noexcept nogil
