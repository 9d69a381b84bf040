from gdcore._kernels.interface cimport Rule, Slots, Step
from libc.stdint cimport int64_t


cdef struct Extent:
    char* start
    char* end


cdef class Stepper:
    cdef Step plan
    cdef Rule* rules
    cdef Slots* slots
    cdef Py_buffer* parameters
    cdef Extent* extents  # of the parameters and their state, in the order of their addresses
    cdef int64_t extent_count, rule_count, size
    cdef object states, noises
    cdef public int64_t steps

    cdef int64_t checked(self, int64_t i) except -1
    cdef int run(self, int phases) except -1
    cdef bint open(self, int64_t i, gradient) except -1
    cdef bint point_at(self, int64_t i, char* gradient, int64_t nbytes) noexcept
    cdef void add_extent(self, void* start, int64_t nbytes) noexcept
    cdef bint sort_extents(self) noexcept


cdef void* allocate(size_t count, size_t size) except NULL
