# Arrays of a problem's element type, read and written as doubles.

cdef inline double element(const void* array, int itemsize, int64_t index) noexcept nogil:
    if itemsize == sizeof(float):
        return (<const float*>array)[index]
    return (<const double*>array)[index]


cdef inline void set_element(void* array, int itemsize, int64_t index, double value) noexcept nogil:
    if itemsize == sizeof(float):
        (<float*>array)[index] = <float>value
    else:
        (<double*>array)[index] = value


cdef void read_elements(const void* array, int itemsize, int64_t size, double* out) noexcept nogil:
    for j in range(size):
        out[j] = element(array, itemsize, j)


cdef void write_elements(const double* given, int64_t size, void* out, int itemsize) noexcept nogil:
    for j in range(size):
        set_element(out, itemsize, j, given[j])


cdef gd_status check_finite(const Kernels* kernels, const void* array, int64_t size) noexcept nogil:
    if misaligned(array, kernels.itemsize):
        return GD_BAD_ARRAY
    return GD_NOT_FINITE if kernels.find_not_finite(array, size, 1) >= 0 else GD_OK
