# An optimizer's arrays as the kernels see them, and their steps.

cdef int64_t WORTH_RELEASING_THE_GIL = 4096

cdef struct Place:  # of an array that a step writes
    void** address  # the field that the kernels read
    int64_t nbytes

cdef struct Extent:
    char* start
    char* end


cdef class Operand:
    """The `memory` of a `Parameter` with its rule and its state, and during a step its gradient.

    The state is the rule's slots, each of 8 bits followed by its scales, then any master weights.
    """

    cdef Tensor tensor
    cdef Slots slots
    cdef Py_buffer memory
    cdef Place places[2 * MOST_SLOTS + 2]  # the weights, the slots and scales, the masters
    cdef int place_count
    cdef int64_t gradient_bytes
    cdef public object parameter
    cdef public int64_t steps
    cdef public uint64_t seed
    cdef readonly CompiledRule rule
    cdef Watch watch
    cdef object arrays, spells, copies, touched, selected
    cdef bint is_direct

    def __init__(self, parameter, CompiledRule rule not None, list state, spells):
        memory = parameter.memory
        self.parameter, self.arrays, self.spells = parameter, state, spells
        self.is_direct, self.copies = parameter.is_direct, parameter.copies
        self.watch = parameter.watch
        PyObject_GetBuffer(memory, &self.memory, PyBUF_RECORDS)
        if not read_format(&self.memory, &self.tensor.precision.x):
            raise TypeError(f"the weights must be aligned floats, not {memory.dtype}")
        self.tensor.kernels = kernels_for(max(memory.itemsize, 4))
        self.tensor.span.slots, self.tensor.span.size = &self.slots, memory.size
        self.slots.count = rule.row.slot_count
        self.set_rule(rule)
        self.add_place(&self.tensor.span.x, memory)
        self.take_state(state)
        if self.tensor.precision.x != NATIVE and not self.tensor.precision.master:
            words = spell_words(memory.size)
            self.tensor.precision.spells = <Spell*>writable("the spells", spells, np.uint32, words)

    def __dealloc__(self):
        PyBuffer_Release(&self.memory)

    cdef int add_place(self, void** field, array) except -1:
        field[0] = address(array)
        self.places[self.place_count] = Place(field, array.nbytes)
        self.place_count += 1
        return 0

    cdef int take_state(self, list arrays) except -1:
        cdef int64_t size = self.tensor.span.size
        cdef int i, itemsize = self.tensor.kernels.itemsize
        cdef Packed slot
        remaining = iter(arrays)
        for i in range(self.slots.count):
            name, array = f"the {self.rule.row.slots[i].name.decode()}", next(remaining, None)
            slot = read_packed(name, array, remaining, itemsize, size)
            self.tensor.precision.slots[i] = slot.format
            self.add_place(&self.slots.arrays[i], array)
            if has_scales(slot.format):
                scales = arrays[self.place_count - 1]
                self.add_place(<void**>&self.tensor.precision.scales[i], scales)
        if self.tensor.precision.x != NATIVE and (master := next(remaining, None)) is not None:
            writable("the master weights", master, np.float32, size)
            self.add_place(&self.tensor.precision.master, master)
        elif self.tensor.precision.x == FLOAT16:
            raise ValueError("float16 weights need master weights")
        if len(arrays) >= self.place_count:
            raise ValueError(f"the rule keeps {self.slots.count} arrays, and was given more")
        return 0

    cpdef set_rule(self, CompiledRule rule):
        """To other settings of the same kind of rule."""
        if rule is None or rule.row.slot_count != self.slots.count:
            raise ValueError("the rule needs other state")
        self.rule, self.tensor.rule = rule, &rule.rule

    @property
    def scalars(self):
        """The named ones of the rule's row come first."""
        return self.tensor.scalars

    @scalars.setter
    def scalars(self, values):
        cdef Py_ssize_t i, count = len(values)
        for i in range(MOST_SCALARS):
            self.tensor.scalars[i] = values[i] if i < count else 0

    def answer(self):
        """The rule's answer for the weights as they are now, as new flat floats."""
        cdef Tensor tensor = self.tensor
        tensor.steps, tensor.precision.gradient, self.touched = self.steps, NATIVE, ...
        Operand.begin(self)
        answer = np.empty(tensor.span.size, FLOATS[tensor.kernels.itemsize])
        tensor.kernels.tensor_answer(&tensor, address(answer))
        return answer

    cdef bint follow_weights(self, tensor) except -1:
        """False if the parameter's tensor has changed by more than its address."""
        cdef char* former = self.watch.start
        if self.copies is not None:  # they are views, which cannot move
            return former and self.watch.find(tensor) == former
        if not self.watch.follow(tensor):
            return False
        self.tensor.span.x = self.watch.start
        return True

    cdef bint open(self, gradient) except -1:
        """Points at a user's gradient, if the kernels can read it as it is."""
        self.tensor.selection.index, self.tensor.span.gradient, self.touched = NULL, NULL, ...
        if gradient is None:
            return True
        if type(gradient) is ndarray:
            return self.is_direct and self.open_array(gradient)
        if self.watch is not None and self.copies is None:
            self.tensor.span.gradient = self.watch.find_gradient(gradient)
            self.tensor.precision.gradient = self.tensor.precision.x
            self.gradient_bytes = self.memory.len
        return self.tensor.span.gradient != NULL

    cdef bint open_array(self, gradient) except -1:
        """Likewise at an array that is laid out as `memory`, or as the selected rows of it."""
        cdef Py_buffer view
        try:
            PyObject_GetBuffer(gradient, &view, PyBUF_RECORDS_RO)
        except ValueError:  # a dtype that no buffer can describe
            return False
        cdef bint usable = (
            PyBuffer_IsContiguous(&view, b"C")
            and read_format(&view, &self.tensor.precision.gradient)
            and view.itemsize in (2, self.tensor.kernels.itemsize)
            and (self.tensor.selection.index or same_shape(&view, &self.memory))
        )
        self.tensor.span.gradient, self.gradient_bytes = view.buf, view.len
        PyBuffer_Release(&view)
        return usable

    cdef object select(self, index, values, shape, touched):
        """Confines the step to the rows of a `Selected`. Returns their gradient, each row once."""
        cdef int64_t count = len(index)
        cdef Selection* rows = &self.tensor.selection
        rows.outer, rows.rows, rows.inner = shape
        rows.index, rows.count = <int64_t*>address(index), count
        if values.size != rows.outer * count * rows.inner:
            raise ValueError(f"a row of the gradient needs {rows.outer * rows.inner} numbers")
        self.selected = np.empty(6 * count + 1, np.int64)  # the merged index, then scratch
        sums, self.touched = np.empty_like(values), touched
        cdef int64_t* merged = <int64_t*>address(self.selected)
        cdef int64_t unique = kernels_for(values.itemsize).merge_rows(
            rows, address(values), merged, address(sums), merged + count
        )
        if unique < 0:
            raise ValueError(f"Rows: index {index[-1 - unique]} is outside the {rows.rows} rows")
        rows.index, rows.count = merged, unique
        return values if unique == count else sums

    cdef int begin(self) except -1:
        """Before the kernels see it, if it has a gradient."""
        if self.copies is not None:
            own, users = self.copies
            own[self.touched] = users[self.touched]
        return 0

    cdef int end(self) except -1:
        """After they have updated it."""
        if self.copies is not None:
            own, users = self.copies
            users[self.touched] = own[self.touched]
        return 0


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
            if isinstance(gradient, tuple):
                gradient = operand.select(gradient[0], gradient[1], gradient[2], gradient[3])
            if not operand.open_array(gradient) or self.is_overwritten(operand):
                if not operand.open_array(gradient := gradient.copy()):
                    raise TypeError(f"gradient {i} does not fit its array")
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


cdef bint same_shape(const Py_buffer* a, const Py_buffer* b) noexcept:
    cdef int axis
    if a.ndim != b.ndim:
        return False
    for axis in range(a.ndim):
        if a.shape[axis] != b.shape[axis]:
            return False
    return True
