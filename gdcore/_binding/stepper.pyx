# The steps of an optimizer's arrays.

cdef int64_t WORTH_RELEASING_THE_GIL = 4096

cdef struct Extent:
    char* start
    char* end


cdef class Stepper:
    """Steps a list of operands in place, for one thread at a time. `steps` counts the updates.

    An update runs no Python code, so no interrupt can leave a part of it undone.
    """

    cdef Step plan
    cdef list operands
    cdef list gradients  # which the operands point at
    cdef Extent* extents  # of all that a step writes, in the order of their addresses
    cdef int64_t extent_count, size
    cdef public int64_t steps
    cdef readonly bint is_apart  # no two operands can share weights or state
    cdef bint may_overlap        # since one of them moved

    def __cinit__(self, list operands not None, clip_norm, check_finite, threads):
        cdef Operand operand
        self.operands = operands
        self.plan.clip_norm, self.plan.check_finite = clip_norm, check_finite
        self.plan.threads, self.plan.unit = threads, 1
        for operand in operands:
            self.size += operand.tensor.span.size
            self.extent_count += operand.place_count
        self.plan.tensors = <Tensor*>PyMem_Malloc(len(operands) * sizeof(Tensor))
        self.extents = <Extent*>PyMem_Malloc(self.extent_count * sizeof(Extent))
        if not (self.plan.tensors and self.extents):
            raise MemoryError
        self.sort_extents()

    def __dealloc__(self):
        PyMem_Free(self.plan.tensors)
        PyMem_Free(self.extents)

    cdef int sort_extents(self) except -1:
        cdef Operand operand
        cdef char* start
        cdef int64_t i
        self.extent_count, self.is_apart = 0, True
        for operand in self.operands:
            self.is_apart &= operand.copies is None  # where the original lies is unknown here
            for i in range(operand.place_count):
                start = <char*>operand.places[i].address[0]
                self.extents[self.extent_count] = Extent(start, start + operand.places[i].nbytes)
                self.extent_count += operand.places[i].nbytes != 0
        qsort(self.extents, self.extent_count, sizeof(Extent), by_start)
        for i in range(1, self.extent_count):
            self.is_apart &= self.extents[i].start >= self.extents[i - 1].end
            self.extents[i].end = max(self.extents[i].end, self.extents[i - 1].end)
        return 0

    def follow(self):
        """Finds anew the parameters that others own. False unless that is enough for a step."""
        cdef Operand operand
        cdef void* former
        cdef bint are_found = True, have_moved = False
        for operand in self.operands:
            if operand.watch is None:
                are_found &= not operand.parameter.moved()
                continue
            former = operand.tensor.span.x
            are_found &= operand.follow_weights(operand.parameter.given)
            have_moved |= operand.tensor.span.x != former
        if have_moved:
            self.sort_extents()
            self.may_overlap = not self.is_apart
        return are_found and not self.may_overlap

    cdef bint is_overwritten(self, Operand operand) noexcept:
        """Whether a step would write to the memory of the operand's gradient."""
        cdef const char* start = <const char*>operand.tensor.span.gradient
        cdef int64_t middle, low = 0, high = self.extent_count
        if not (start and operand.gradient_bytes):
            return False
        while low < high:
            middle = (low + high) // 2
            if self.extents[middle].end <= start:
                low = middle + 1
            else:
                high = middle
        return low < self.extent_count and self.extents[low].start < start + operand.gradient_bytes

    cpdef read(self, list gradients, convert):
        """Takes a gradient, or None, for each operand.

        For one that the kernels cannot read, `convert(i, gradient)` gives an array or a `Selected`.
        """
        cdef Operand operand
        cdef Py_ssize_t i
        self.gradients = gradients[:]
        for i, operand in enumerate(self.operands):
            if operand.open(self.gradients[i]) and not self.is_overwritten(operand):
                continue
            gradient = convert(i, self.gradients[i])
            if not operand.open_converted(gradient):
                raise TypeError(f"gradient {i} does not fit its array")
            if self.is_overwritten(operand):
                operand.open_converted(gradient := deepcopy(gradient))
            self.gradients[i] = gradient

    cdef Status run(self, list operands, int phases) except *:
        cdef Operand operand
        cdef Status status
        cdef Py_ssize_t i
        self.plan.phases, self.plan.count = phases, len(operands)
        for i, operand in enumerate(operands):
            if operand.tensor.span.gradient and phases != NORM_PHASE:
                operand.begin()
            operand.tensor.steps, operand.tensor.precision.seed = operand.steps, operand.seed
            self.plan.tensors[i] = operand.tensor
        if self.size < WORTH_RELEASING_THE_GIL:
            status = kernels_for(8).step(&self.plan)
        else:
            with nogil:
                status = kernels_for(8).step(&self.plan)
        if status != OK or not phases & UPDATE_PHASE:
            return status
        for i, operand in enumerate(operands):
            operand.steps = self.plan.tensors[i].steps
            operand.tensor.scalars = self.plan.tensors[i].scalars
            if operand.tensor.span.gradient:
                operand.end()
        return OK

    def step(self, list gradients, convert):
        """Reads the gradients and takes a step. Raises FloatingPointError if it is refused."""
        try:
            self.read(gradients, convert)
            if self.run(self.operands, ALL_PHASES) != OK:
                raise FloatingPointError
            self.steps += 1
        finally:
            self.gradients = None

    # The same in phases, after `read`, so that other processes can add to what each one measures
    # on some of the operands. The state must have its first values.

    def measure_norm(self, list operands):
        self.run(operands, NORM_PHASE)
        return self.plan.norm / self.plan.unit

    def measure_sums(self, list operands, double norm):
        self.plan.norm, self.plan.unit = norm, 1
        self.run(operands, SUMS_PHASE)
        return self.plan.sums.numerator, self.plan.sums.denominator

    def update(self, double norm, double numerator=0, double denominator=0):
        """Operands that may share memory take turns."""
        self.plan.norm, self.plan.unit, self.plan.sums = norm, 1, StepSums(numerator, denominator)
        for operands in [self.operands] if self.is_apart else [[each] for each in self.operands]:
            self.run(operands, UPDATE_PHASE)
        self.steps += 1


cdef int by_start(const void* a, const void* b) noexcept nogil:
    cdef char* first = (<const Extent*>a).start
    cdef char* second = (<const Extent*>b).start
    return (first > second) - (first < second)
