# Solves a linear model on a working set of its columns, at one strength or along a path of them.
#
# A round solves on the set, and then one pass over all the columns checks the others. Those that
# are pulled into use join the set. So the cost follows the columns in use, and full passes are few.

from gdcore._kernels.solver.linear.interface cimport LinearSolver
from gdcore._kernels.solver.passes.interface cimport BATCH
from libc.stdint cimport int64_t


cdef enum:
    LEAST_SCREENED = 500  # columns; with fewer, the set is all of them

cdef enum Method:  # of a round; a run can only go down this list
    BY_GRAM       # least squares, from the Gram matrix of the set
    BY_COPY       # a `LinearSolver` on a copy of the set's columns
    EVERY_COLUMN  # the whole model's own solver

cdef struct PenaltyTerm:  # on parameter j it is (fixed + rate · strength) · factors[j]
    double fixed, rate
    const double* factors

cdef struct WorkingSet:  # with the whole model's x and progress, all that a round hands on
    int method
    int64_t count
    int64_t* columns  # in order; the caller's, with room for all

cdef struct Stretch:  # consecutive strengths of a path
    int count
    double strengths[BATCH]
    int solved       # the leading ones, by the last round
    double* points   # (BATCH, size), the caller's
    double losses[BATCH]
    double data_losses[BATCH]
    int outcomes[BATCH]

cdef struct Screen:
    LinearSolver* whole  # open; a path writes into its `l2` and `l1`
    PenaltyTerm l2, l1
    Stretch stretch
    WorkingSet set
    void* details  # the kernels' own
