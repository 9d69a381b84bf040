# `clip_norm`. A step whose gradient, with L2's part, is too long takes a smaller multiple of the
# whole objective. So L1's step shrinks with it, and the optimum stays where it is.

cdef Status find_clipping(
    const Job* job, Run* run, const real* gradient, int64_t size, int64_t rows
) noexcept nogil:
    """Sets `run.clipping`, as an optimizer would for the gradient of a batch of `rows`."""
    cdef Tensor tensor
    cdef Step step
    memset(&tensor, 0, sizeof(Tensor))
    memset(&step, 0, sizeof(Step))
    tensor.kernels, tensor.rule = run.kernels, &run.rule
    tensor.span.gradient, tensor.span.size = gradient, size
    step.tensors, step.count, step.threads, step.phases = &tensor, 1, job.threads, NORM_PHASE
    step.check_finite = True
    step.clip_norm = run.clip_norm / (run.weight_scale * (rows if run.summed else 1))
    if step_tensors(&step) != OK:
        return NOT_FINITE if run.check_finite else DIVERGED
    run.clipping = clipping_of(&step)
    return OK


cdef Status clip_gradient(const Job* job, Run* run, int64_t rows) noexcept nogil:
    """For a step whose whole gradient is in `run.gradient`."""
    cdef Penalty penalty = job.problem.penalty
    cdef real* gradient = <real*>run.gradient
    cdef real* measured = gradient
    cdef int64_t j, size = job.problem.size
    if penalty.l2 and run.clip_norm:
        measured = <real*>memcpy(run.measured, gradient, size * sizeof(real))
        penalty.l2 /= run.weight_scale
        add_l2_gradient(&penalty, <const real*>run.state.x, measured)
    cdef Status status = find_clipping(job, run, measured, size, rows)
    if status == OK and run.clipping.scale < TINY:  # too small for the element type, so in halves
        run.clipping.scale = run.clipping.root
        for j in range(size):
            gradient[j] = <real>(gradient[j] * run.clipping.root)
    return status
