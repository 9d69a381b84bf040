# A call into the kernels, and how it is stopped.

cdef double SIGNAL_INTERVAL = 0.02
# Ctrl-C reaches only the main thread. These functions may raise in its place, in any thread.
stop_checks = contextvars.ContextVar("stop_checks", default=())


def check_stop():
    for check in stop_checks.get():
        check()


cdef bint poll(void* listener) noexcept nogil:
    cdef double time = seconds()
    if time > (<Call>listener).deadline:
        return True
    if time < (<Call>listener).next_check:
        return False
    with gil:
        (<Call>listener).next_check = time + SIGNAL_INTERVAL
        try:
            PyErr_CheckSignals()
            check_stop()
        except BaseException as error:
            (<Call>listener).error = error
            return True
    return False


cdef class Call:
    """One call into the kernels without the GIL, which a signal or a deadline may stop."""

    cdef Job job
    cdef double deadline, next_check
    cdef object error

    cdef Status finish(self, Status status) except FAILED nogil:
        """Raises whatever ended the call early."""
        if status == NO_MEMORY or status == FAILED or self.error is not None:
            with gil:
                raise self.failure(status)
        return status

    cdef object failure(self, Status status):
        if self.error is not None:
            error, self.error = self.error, None
            return error
        if status == NO_MEMORY:
            return MemoryError("there is not enough memory for the kernels' workspace")
        if not self.job.failure:
            return RuntimeError(
                "the objective's C function wrote neither its value nor its gradient, or no "
                "gradient on a slope, as when an exception ends a ctypes callback or a numba cfunc"
            )
        return RuntimeError(
            f"the objective's C function returned {self.job.failure}; anything but 0 stops the run"
        )


cdef Call start_call(const Problem* problem, int threads):
    check_stop()  # a short call never polls
    cdef Call call = Call()
    call.job.problem, call.job.threads = problem, threads
    call.job.poll, call.job.listener = poll, <void*>call
    call.deadline, call.next_check = INFINITY, seconds() + SIGNAL_INTERVAL
    return call
