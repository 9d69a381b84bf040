# Operands whose state is in an entry of a torch optimizer's ``state``, which users may edit.

cdef class EntryOperand(Operand):
    """Finds its arrays anew for each step, and reads and writes its counters in the entry."""

    cdef public object form  # all else that it was made for
    cdef object owner, unwrap
    cdef dict entry
    cdef Py_ssize_t entry_size
    cdef list keys, watches  # of the arrays, the scalars, and the count if it is a tensor
    cdef list scalar_watches
    cdef Watch count_watch
    cdef bint count_is_int

    def keep_to(self, tensor, dict entry not None, list arrays, list scalars, has_count, unwrap):
        """`arrays` are the keys of the state, in its order, and `scalars` those of the rule's.

        `unwrap` gives this process's part of a sharded tensor, and is otherwise None.
        """
        self.owner, self.entry, self.entry_size, self.unwrap = tensor, entry, len(entry), unwrap
        self.count_is_int = has_count and type(entry["step"]) is int
        self.keys = arrays + scalars + ["step"] * (has_count and not self.count_is_int)
        self.watches = [Watch(self.local(entry[key])) for key in self.keys]
        self.scalar_watches = self.watches[len(arrays):][:len(scalars)]
        self.count_watch = self.watches[-1] if has_count and not self.count_is_int else None

    cdef object local(self, tensor):
        return tensor if self.unwrap is None else self.unwrap(tensor)

    cpdef bint follow(self, tensor, state) except -1:
        """False if the tensor or its entry needs more than new addresses."""
        cdef Watch watch
        cdef Py_ssize_t i
        if tensor is not self.owner or not self.follow_weights(self.local(tensor)):
            return False
        if self.entry_size and (
            state.get(tensor) is not self.entry or len(self.entry) != self.entry_size
        ):
            return False
        for i, watch in enumerate(self.watches):
            if not watch.follow(self.local(self.entry.get(self.keys[i]))):
                return False
            if 1 + i < self.place_count:
                self.places[1 + i].address[0] = watch.start
        if self.count_is_int and type(self.entry.get("step")) is not int:
            return False
        return 0 <= self.read_count() < 2.0**62

    cdef double read_count(self) except? -1:
        if self.count_watch is not None:
            return self.count_watch.read_number()
        return self.entry["step"] if self.count_is_int else self.steps

    cdef int begin(self) except -1:
        cdef Watch watch
        cdef Py_ssize_t i
        self.steps = <int64_t>self.read_count()
        for i, watch in enumerate(self.scalar_watches):
            self.tensor.scalars[i] = watch.read_number()
        return Operand.begin(self)

    cdef int end(self) except -1:
        """Adds to the count as it is now, since another process may share it."""
        cdef Watch watch
        cdef Py_ssize_t i
        if self.count_watch is not None:
            self.count_watch.write_number(self.read_count() + 1)
        elif self.count_is_int:
            self.entry["step"] += 1
        for i, watch in enumerate(self.scalar_watches):
            watch.write_number(self.tensor.scalars[i])
        return Operand.end(self)


def gather(list known, tensors, state, CompiledRule rule, form, renew, share):
    """The operands, ready for a step, and the gradients of those tensors that have one.

    `known` has each tensor's last operand or None, and `renew(i)` replaces one that will not do.
    `share(gradient, tensor)` gives this process's part of a sharded tensor's gradient.
    """
    cdef EntryOperand each
    cdef list operands = [], gradients = []
    cdef Py_ssize_t i
    known[len(tensors):] = [None] * (len(tensors) - len(known))
    for i, tensor in enumerate(tensors):
        if (gradient := tensor.grad) is None:
            continue
        each = known[i]
        if each is None or each.form != form or not EntryOperand.follow(each, tensor, state):
            each = known[i] = renew(i)
            each.form = form
        Operand.set_rule(each, rule)
        operands.append(each)
        gradients.append(gradient if each.unwrap is None else share(gradient, tensor))
    return operands, gradients
