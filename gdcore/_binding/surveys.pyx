"""Passes over the rows of a linear model, in float64, for the methods that use curvature."""

from gdcore._binding.buffers cimport row_numbers
from gdcore._binding.core cimport Call, address, kernels_for
from gdcore._binding.problems cimport fill_matrix, fill_targets
from gdcore._kernels.interface cimport (
    GRADIENT,
    GRAMS,
    JUDGE,
    MOMENTS,
    NORMS,
    PANEL,
    Job,
    Lasso,
    Status,
    Survey,
    SurveyKind,
)
from libc.stdint cimport int64_t

import numpy as np


cdef class Surveyor:
    """X may be float32; the targets' arrays and all the arguments are C-ordered float64.

    The results are sums over the rows, not means. Scores are (outputs, rows). A `shift` is
    subtracted from each row of X, which has a 1 appended: its last entry must be 0.
    """

    cdef Survey base
    cdef object owners
    cdef int threads

    def __init__(self, X, targets, int threads):
        self.owners = X, targets
        self.threads = threads
        fill_matrix(&self.base.matrix, X)
        if targets is not None:  # only the surveys of the loss need them
            fill_targets(&self.base.targets, targets, np.float64, max(len(targets.y), X.shape[0]))
        self.base.single = X.dtype.itemsize == 4
        self.base.count = X.shape[0]
        self.base.longest = np.diff(X.indptr).max() if self.base.matrix.starts else X.shape[1]

    cdef run(self, SurveyKind kind, const Survey* survey, int64_t size):
        out = np.empty(1 + size)
        cdef double* start = <double*>address(out)
        cdef Call call = Call()
        cdef Job* job = call.start(NULL, self.threads)
        cdef Status status
        with nogil:
            status = kernels_for(8).run_survey(job, kind, survey, start)
        call.finish(status)
        return out

    cdef run_shifted(self, SurveyKind kind, Survey* survey, shift, rows, factors, int64_t size):
        shifted = np.flatnonzero(shift).astype(np.int64, copy=False)
        survey.shift = address(shift)
        survey.shifted, survey.shifted_count = <const int64_t*>address(shifted), len(shifted)
        survey.factors, survey.sets = address(factors), len(factors)
        if rows is not None:
            rows = row_numbers(rows, survey.matrix.rows)
            survey.rows, survey.count = <const int64_t*>address(rows), len(rows)
        return self.run(kind, survey, size)[1:]

    def gradient(self, x, double width, curvature=None):
        """The sums of the loss, its gradient and the scores. x always has intercepts.

        The sums are the loss with its kink rounded to `width`, then, unless that is 0, the true
        loss and the rounding's share of the duality gap. `curvature` is filled as by `judge`.
        """
        cdef Survey survey = self.base
        scores = np.empty((survey.targets.outputs, survey.count))
        survey.x, survey.width, survey.by_row = address(x), width, address(scores)
        survey.curvature = address(curvature)
        out = self.run(GRADIENT, &survey, 3 + x.size)
        return out[1:4], out[4:], scores

    def judge(self, scores, target, double length, double width, curvature=None):
        """The loss at scores + length · (target - scores), and its slopes by the length and by
        the intercepts. `curvature` is filled for each row; for softmax, with probabilities."""
        cdef Survey survey = self.base
        survey.scores, survey.target = address(scores), address(target)
        survey.length, survey.width, survey.curvature = length, width, address(curvature)
        out = self.run(JUDGE, &survey, 3 + survey.targets.outputs)
        return float(out[1]), float(out[0]), out[4:]

    def moments(self, shift, rows, factors):
        """Σ factor · x and Σ factor · x² over `rows`, for each row of `factors`."""
        cdef Survey survey = self.base
        sets, width = len(factors), len(shift)
        out = self.run_shifted(MOMENTS, &survey, shift, rows, factors, 2 * sets * width)
        if survey.matrix.starts:
            return out.reshape(sets, width, 2).transpose(2, 0, 1).copy()
        return out.reshape(2, sets, width)

    def norms(self, shift, factors):
        """Σⱼ factors[j] · xⱼ² for each row."""
        cdef Survey survey = self.base
        norms = np.empty(survey.count)
        survey.by_row = address(norms)
        self.run_shifted(NORMS, &survey, shift, None, factors, 0)
        return norms

    def grams(self, shift, rows, factors):
        """Σ factor · x xᵀ over `rows`, for each row of `factors`, which are not negative."""
        cdef Survey survey = self.base
        sets, width = len(factors), len(shift)
        pitch = (survey.matrix.width // PANEL + 1) * PANEL
        out = self.run_shifted(GRAMS, &survey, shift, rows, factors, sets * pitch * pitch)
        return out.reshape(sets, pitch, pitch)[:, :width, :width]


def descend_coordinates(matrix, gradient, bound, x, double damping, int rounds):
    """Lowers a quadratic plus Σ bound · |x|, in place. Returns a lower bound on the decrease."""
    cdef Lasso lasso = Lasso(
        len(x), <const double*>address(matrix), <const double*>address(bound), damping,
        <double*>address(x), <double*>address(gradient),
    )
    cdef double gain
    with nogil:
        gain = kernels_for(8).descend_coordinates(&lasso, rounds)
    return gain
