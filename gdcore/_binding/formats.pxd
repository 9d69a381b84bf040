from gdcore._kernels.interface cimport Format, RuleRow, Slots, Tensor


cdef bint read_format(const Py_buffer* view, Format* format) noexcept
cdef int fill_state(Tensor* tensor, Slots* slots, const RuleRow* row, arrays) except -1
cdef int fill_spells(Tensor* tensor, spells) except -1
