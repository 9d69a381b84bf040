"""A first-order run as the kernels see it."""

from gdcore._binding.core cimport Call, address, kernels_for
from gdcore._binding.problems cimport NativeProblem
from gdcore._binding.rules cimport fill_rule, fill_slots
from gdcore._kernels.interface cimport (
    BY_BLOCKS,
    BY_ROWS,
    CONVERGED,
    DIVERGED,
    IN_ORDER,
    STOPPED,
    Job,
    Partition,
    RuleRow,
    Run,
    State,
    Status,
)
from libc.stdint cimport int64_t

import numpy as np

cdef dict SHUFFLES = {False: IN_ORDER, True: BY_ROWS, "blocks": BY_BLOCKS}
cdef dict OUTCOMES = {STOPPED: "stopped", DIVERGED: "diverged", CONVERGED: "converged"}


cdef Partition native_partition(given) except *:
    return Partition(
        given.rows, given.batches, given.size, given.larger, SHUFFLES[given.shuffle], given.seed
    )


def diverged(double start, double value):
    return kernels_for(8).diverged(start, value)


def split_rows(given, int64_t epoch):
    """The rows of each batch of an epoch."""
    cdef Partition partition = native_partition(given)
    cdef int64_t batch, first, last
    order = np.empty(partition.rows, np.int64)
    kernels_for(8).order_rows(&partition, epoch, <int64_t*>address(order))
    batches = []
    for batch in range(partition.batches):
        first = kernels_for(8).batch_start(&partition, batch)
        last = kernels_for(8).batch_start(&partition, batch + 1)
        batches.append(order[first:last])
    return batches


cdef int fill_state(State* state, const RuleRow* row, arrays) except -1:
    x, *slots, total = arrays
    state.x, state.total = address(x), <double*>address(total)
    return fill_slots(&state.slots, row, slots, x.size)


cdef class Loop:
    """Runs epochs on `arrays`: x, the rule's slots, and the total of the iterates, or None."""

    cdef NativeProblem native
    cdef Run run
    cdef int threads
    cdef list owners

    def __init__(
        self, NativeProblem native, dict rule, partition, arrays, *,
        bint summed, double weight_scale, bounds, int threads,
    ):
        cdef RuleRow row
        self.native, self.threads = native, threads
        fill_rule(&self.run.rule, &row, rule, native.kernels.itemsize)
        self.run.partition = native_partition(partition)
        self.run.summed, self.run.weight_scale = summed, weight_scale
        self.run.threshold = -1
        self.run.float64 = kernels_for(8)
        fill_state(&self.run.state, &row, arrays)
        self.owners = [arrays, bounds]
        for i in range(2):
            self.owners.append([None if a is None else np.empty_like(a) for a in arrays])
            fill_state(&self.run.kept[i], &row, self.owners[len(self.owners) - 1])
        if bounds is not None:
            self.run.low, self.run.high = address(bounds[0]), address(bounds[1])
        if partition.size < partition.rows:
            order = np.empty(partition.rows, np.int64)
            self.owners.append(order)
            self.run.order = <int64_t*>address(order)

    @property
    def cursor(self):
        return self.run.state.cursor

    @cursor.setter
    def cursor(self, dict cursor):
        self.run.state.cursor = cursor

    def stop_at_stationarity(self, double threshold):
        self.run.threshold = threshold

    def stationarity(self, x, gradient):
        """For a gradient that has L2's part."""
        return self.native.kernels.stationarity(
            self.native.problem, &self.run, address(x), address(gradient), 0
        )

    def roll_back(self):
        self.native.kernels.roll_back(self.native.problem, &self.run)

    def advance(self, rates, momenta, losses, times, clock):
        """Runs up to `len(losses)` epochs. `rates` is a number or an array; `momenta` may be None.

        Returns "stopped", "diverged", "converged", or None if nothing happened.
        """
        cdef Call call = Call()
        cdef Job* job = call.start(self.native.problem, self.threads)
        cdef Status status
        call.deadline = clock.origin + clock.deadline
        if isinstance(rates, float):
            self.run.rule.lr, self.run.rates = rates, NULL
        else:
            self.run.rates = <const double*>address(rates)
        self.run.momenta = <const double*>address(momenta)
        self.run.losses, self.run.times = <double*>address(losses), <double*>address(times)
        self.run.last_epoch = self.run.state.cursor.epoch + len(losses)
        self.run.origin, self.run.pause = clock.origin, clock.pause
        self.native.attach(call)
        with nogil:
            status = self.native.kernels.run_epochs(job, &self.run)
        call.finish(status)
        return OUTCOMES.get(status)
