from libc.stdint cimport int64_t


cdef const void* readable(str name, object array, object dtype, int64_t size) except? NULL
cdef void* writable(str name, object array, object dtype, int64_t size) except? NULL
cdef object row_numbers(object rows, int64_t limit)
