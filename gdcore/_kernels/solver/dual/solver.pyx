# Stochastic dual coordinate ascent for a linear model with L2, with shrinking. The intercept is
# kept free of the penalty by the method of multipliers.

cdef enum:
    LEAST_DUAL_ROWS = 250  # with fewer rows or columns, a Hessian is cheap
    LEAST_DUAL_WIDTH = 1000
    LEAST_SPARSITY = 8  # columns for each entry of a row


cdef Status work_on_stage(Job* job, DualSolver* solver) noexcept nogil:
    """Takes a slice of a sweep, or all of another stage."""
    cdef RowBlock* block = &solver.block
    cdef Status status = OK
    if solver.progress.stage == UNSTARTED:
        return start_dual(job, solver)
    if solver.progress.stage == SWEEPING:
        parallel(sweep_slice, solver, 1, 1)
        if solver.progress.position >= solver.active:
            review_sweep(solver)
        return OK
    status = multiply_block(job, block, solver.coef, 1, block.matrix.rows, solver.by_row)
    if status == OK:
        tally_all_rows(solver, solver.by_row)
        review_gap(solver)
    return status


cdef Status advance_dual(Job* job, DualSolver* solver, const Log* log) noexcept nogil:
    """Runs until the end, the log's end, a pause or an interrupt. It can go on from any of them."""
    cdef const DualProgress* progress = &solver.progress
    cdef int64_t done = 0, first = progress.epochs
    cdef Status status
    while done < log.most and progress.stage < SOLVED:
        status = STOPPED if interrupted(job) else work_on_stage(job, solver)
        if status != OK:
            return status
        if progress.epochs > first + done:
            if log_step(log, done, progress.loss, 1):
                break
            done += 1
    return OK
