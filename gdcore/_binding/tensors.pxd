cdef class Borrowed:
    cdef char* start
    cdef size_t nbytes
    cdef object owner
