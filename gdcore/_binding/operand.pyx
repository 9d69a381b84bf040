# One array of an optimizer, as the kernels see it.

cdef struct Place:  # of an array that a step writes
    void** address  # the field that the kernels read
    int64_t nbytes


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
    cdef object arrays, spells, copies, touched, selected, plain_type
    cdef bint is_direct
    cdef public bint takes_sparse  # tensors as its gradient

    def __init__(self, parameter, CompiledRule rule not None, list state, spells):
        memory = parameter.memory
        self.parameter, self.arrays, self.spells = parameter, state, spells
        self.is_direct, self.copies = parameter.is_direct, parameter.copies
        self.watch = parameter.watch
        self.plain_type = self.watch and sys.modules["torch"].Tensor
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
        if type(gradient) is not self.plain_type or self.copies is not None:
            return False
        self.tensor.precision.gradient = self.tensor.precision.x
        if gradient.is_sparse:
            return self.steps_by_rows() and self.open_embedding(gradient)
        self.tensor.span.gradient = self.watch.aligned(self.watch.find(gradient))
        self.gradient_bytes = self.memory.len
        return self.tensor.span.gradient != NULL

    cpdef bint steps_by_rows(self) except -1:
        """Whether a sparse tensor moves only its own entries, and need not be made dense."""
        return self.takes_sparse and not (self.rule.rule.momentum or self.rule.rule.weight_decay)

    cdef bint open_embedding(self, gradient) except -1:
        """Points at a sparse tensor, if it has whole rows of the weights' type."""
        indices, values = gradient._indices(), gradient._values()
        cdef Watch index = Watch(indices), numbers = Watch(values)
        if not (
            self.is_direct and self.tensor.precision.x == NATIVE and index.form.shape[0] == 1
            and numbers.form.code == FLOAT_CODE and numbers.form.bits == self.watch.form.bits
            and index.aligned(index.start) and indices.is_contiguous()
            and numbers.aligned(numbers.start) and values.is_contiguous()
        ):
            return False
        shape = self.parameter.around_rows
        return self.select(<int64_t*>index.start, index.reach, numbers.start, numbers.reach, shape)

    cdef bint open_converted(self, gradient) except -1:
        """Points at an array that is laid out as `memory`, or at a `Selected`."""
        if not isinstance(gradient, tuple):
            return self.open_array(gradient)
        index, values, shape, self.touched = gradient
        real = FLOATS[self.tensor.kernels.itemsize]
        return self.select(
            <const int64_t*>readable("the rows", index, np.int64, index.size), index.size,
            readable("the gradient", values, real, values.size), values.size, shape,
        )

    cdef bint open_array(self, gradient) except -1:
        cdef Py_buffer view
        try:
            PyObject_GetBuffer(gradient, &view, PyBUF_RECORDS_RO)
        except ValueError:  # a dtype that no buffer can describe
            return False
        cdef bint usable = (
            PyBuffer_IsContiguous(&view, b"C")
            and read_format(&view, &self.tensor.precision.gradient)
            and view.itemsize in (2, self.tensor.kernels.itemsize)
            and view.ndim == self.memory.ndim
        )
        cdef int axis
        for axis in range(view.ndim if usable else 0):
            usable &= view.shape[axis] == self.memory.shape[axis]
        self.tensor.selection.index = NULL
        self.tensor.span.gradient, self.gradient_bytes = view.buf, view.len
        PyBuffer_Release(&view)
        return usable

    cdef bint select(
        self, const int64_t* index, int64_t count, const void* values, int64_t size, shape
    ) except -1:
        """Confines the step to some rows, and sums the gradients of those that are repeated."""
        cdef const Kernels* kernels = self.tensor.kernels
        cdef Selection* rows = &self.tensor.selection
        rows.outer, rows.rows, rows.inner = shape
        rows.index, rows.count = index, count
        if size != rows.outer * count * rows.inner:
            raise ValueError(f"a row of the gradient needs {rows.outer * rows.inner} numbers")
        self.gradient_bytes = size * kernels.itemsize
        # The merged index, five times as much scratch, and the sums.
        self.selected = np.empty(6 * count + self.gradient_bytes // sizeof(int64_t) + 1, np.int64)
        cdef int64_t* merged = <int64_t*>address(self.selected)
        cdef int64_t* sums = merged + 6 * count
        cdef int64_t unique = kernels.merge_rows(rows, values, merged, sums, merged + count)
        if unique < 0:
            raise ValueError(f"Rows: index {index[-1 - unique]} is outside the {rows.rows} rows")
        rows.index, rows.count, self.tensor.precision.gradient = merged, unique, NATIVE
        self.tensor.span.gradient = values if unique == count else <const void*>sums
        return True

    cdef int begin(self) except -1:
        """Before the kernels see it, if it has a gradient."""
        if self.copies is not None:
            own, users = self.copies
            own[self.touched] = users[self.touched]
        return 0

    cdef int end(self) except -1:
        """After they have updated it."""
        self.selected = None
        if self.copies is not None:
            own, users = self.copies
            users[self.touched] = own[self.touched]
        return 0
