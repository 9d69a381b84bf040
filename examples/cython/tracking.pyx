"""Follows a drifting signal with a step for each sample, all without the GIL."""

from gdcore cimport (
    GD_F64,
    GD_OK,
    gd_optimizer,
    gd_optimizer_free,
    gd_optimizer_new,
    gd_optimizer_set,
    gd_optimizer_step,
    gd_status,
    gd_status_text,
)


def track(const double[::1] signal, double lr):
    """The estimate after the last sample."""
    cdef gd_optimizer* adam = NULL
    cdef gd_status status
    cdef double estimate = 0, gradient
    cdef Py_ssize_t i = 0
    with nogil:
        status = gd_optimizer_new("adam", GD_F64, 1, &adam)
        if status == GD_OK:
            status = gd_optimizer_set(adam, "lr", lr)
        while status == GD_OK and i < signal.shape[0]:
            gradient = estimate - signal[i]
            status = gd_optimizer_step(adam, &estimate, &gradient)
            i += 1
        gd_optimizer_free(adam)
    if status != GD_OK:
        raise ValueError(gd_status_text(status).decode())
    return estimate
