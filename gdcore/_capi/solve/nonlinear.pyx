# Levenberg-Marquardt on a callback's scores.

cdef struct CurveFit:
    Traced traced  # a copy, so that no callback changes the objective between two steps
    Fits fits


cdef gd_status advance_nonlinear(Solve* solve, void* solver, const Log* log) noexcept nogil:
    cdef CurveFit* fit = <CurveFit*>solver
    cdef const FitState* state = <const FitState*>fit.fits.states
    cdef const Objective* objective = solve.objective
    cdef Job job = new_job(objective, objective.solving.threads)
    job.problem, fit.fits.first_step, fit.fits.steps = &fit.traced.problem, solve.steps, log.most
    cdef Status status = objective.tables.float64.fit_traced(&job, &fit.fits)
    write_elements(<const double*>(state + 1), job.problem.size, solve.point, solve.itemsize)
    solve.steps, solve.loss = <int64_t>state.steps, state.loss
    # A step's curvature hides a kink, so there a claim would have no certificate.
    if state.finding == <int>FIT_AT_MINIMUM and loss_info(objective).shape != KINKED:
        solve.outcome = OPTIMAL
    elif state.finding != <int>FIT_RUNNING:
        solve.outcome = STALLED
    return public_status(status)


cdef gd_status solve_nonlinear(Solve* solve) noexcept nogil:
    cdef const Objective* objective = solve.objective
    cdef int64_t size = objective.problem.size, numbers = sizeof(FitState) // sizeof(double)
    cdef CurveFit fit
    cdef Fits* fits = &fit.fits
    if not affords_marquardt(<double>objective.problem.rows, <double>size):
        return GD_UNSUPPORTED if loss_info(objective).shape == KINKED else solve_function(solve)
    memset(fits, 0, sizeof(Fits))
    fit.traced = in_float64(objective)
    fits.states = new_doubles(solve, numbers + 2 * size + point_sums(&objective.traced))
    fits.low, fits.high = solve.low, solve.high
    if solve.workspace.out_of_memory:
        return GD_NO_MEMORY
    fits.tol, fits.known = objective.solving.tol, fits.states + numbers + 2 * size
    (<FitState*>fits.states).loss = NAN
    read_elements(solve.point, solve.itemsize, size, fits.states + numbers)
    return run_to_outcome(solve, advance_nonlinear, &fit)
