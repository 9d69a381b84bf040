# The kernels' tables, taken from the C library, and what it tells of the machine.

cdef Services runtime
# By its full path, since a search might find the library of another release.
ctypes.CDLL(os.fspath(_c_library.SHARED)).gdk_get_services(ctypes.c_void_p(<uintptr_t>&runtime))
cdef Kernels float32, float64
cdef SolverKernels solver
cdef str chosen


def instruction_sets():
    """The instruction sets that run on this machine, the best first."""
    names = []
    while runtime.instruction_set(len(names)):
        names.append(runtime.instruction_set(len(names)).decode())
    return names


def instruction_set():
    return chosen


def use_instruction_set(str name):
    global chosen
    if runtime.load_kernels(name.encode(), &float32, &float64):
        raise ValueError(
            f"GDCORE_ISA is {name!r}, but this machine runs only {', '.join(instruction_sets())}"
        )
    runtime.load_solver(name.encode(), &solver)
    chosen = name


use_instruction_set(os.environ.get("GDCORE_ISA") or instruction_sets()[0])


def threading():
    return runtime.threading().decode()


def default_threads():
    return runtime.resolve_threads(0)


def set_cpu_quota(int cpus):
    runtime.set_quota(cpus)


def forget_stalls():
    """Lets the next call try all its threads, however crowded the cores have been."""
    runtime.forget_stalls()


cpdef double seconds() noexcept nogil:
    return runtime.seconds()


def copy(target, source, int threads):
    """Between C-ordered arrays of one type and size, which do not overlap."""
    if target.dtype != source.dtype or target.size != source.size or not target.flags.writeable:
        raise ValueError("the target of a copy must be writable, and like its source")
    cdef void* start = address(target)
    cdef const void* given = address(source)
    cdef int64_t size = source.nbytes
    with nogil:
        float64.copy_bytes(start, given, size, threads)


def find_not_finite(values, int threads):
    """The flat index of the first NaN or infinity in a C-ordered float array, or -1."""
    cdef const Kernels* kernels = kernels_for(values.itemsize)
    cdef const void* start = address(values)
    cdef int64_t found, size = values.size
    with nogil:
        found = kernels.find_not_finite(start, size, threads)
    return found


cdef const Kernels* kernels_for(int itemsize) noexcept nogil:
    return &float32 if itemsize == 4 else &float64


cdef const SolverKernels* solver_kernels() noexcept nogil:
    return &solver
