# The table of rules, for Python and for the other binding modules.

from types import SimpleNamespace as Traits  # with the fields of `RuleTraits`

cdef dict FLOATS = {size: np.dtype(f"f{size}") for size in (4, 8)}

Setting = namedtuple("Setting", "default low high ends is_flag")


cdef class CompiledRule:
    """A rule's row of the table, with its settings as `fill_rule` takes them."""

    cdef Rule rule
    cdef RuleRow row
    cdef readonly bint is_plain  # each argument was a plain number that its setting allows

    def __cinit__(self, dict constants not None):
        self.is_plain = fill_rule(&self.rule, &self.row, constants, sizeof(double))

    @property
    def arguments(self):
        """The settings, by the argument of the class that holds them: one, or two for a pair."""
        cdef RuleSetting each
        cdef dict found = {}
        for each in self.row.settings[:self.row.setting_count]:
            if each.argument:
                found.setdefault(each.argument.decode(), []).append(Setting(
                    bool(each.preset) if each.is_flag else each.preset,
                    each.allowed.low,
                    each.allowed.high,
                    ("[" if each.allowed.includes_low else "(")
                    + ("]" if each.allowed.includes_high else ")"),
                    each.is_flag,
                ))
        return found

    @property
    def kind(self):
        """Rules of one kind can take over each other's state."""
        cdef RuleSetting each
        kind = self.row.name.decode()
        for each in self.row.settings[:self.row.setting_count]:
            if each.changes_state and each.field[0]:
                kind += f" with {each.name.decode()}"
        return kind

    @property
    def slots(self):
        """The `SlotType` of each array of state, by its name."""
        return {each.name.decode(): each for each in self.row.slots[:self.row.slot_count]}

    @property
    def scalars(self):
        """The names of the single numbers of state."""
        return scalar_names(&self.row)

    @property
    def traits(self):
        return Traits(**self.rule.traits)

    @property
    def can_skip_parameters(self):
        return not (self.rule.traits.averages or self.rule.traits.measures_first)

    def set_rates(self, double lr, double momentum, double next_momentum):
        self.rule.lr, self.rule.momentum, self.rule.next_momentum = lr, momentum, next_momentum

    def answer(self, x, slots):
        """A new array with the rule's answer after a step or more, from flat weights and slots."""
        cdef Tensor tensor
        cdef Slots state
        memset(&tensor, 0, sizeof(Tensor))
        cdef RuleRow row = self.row
        kernels_for(x.itemsize).describe_rule(&self.rule, &row)
        fill_slots(&state, &row, [slots[name] for name in self.slots], x.size)
        tensor.rule, tensor.steps = &self.rule, 1
        tensor.span = Span(address(x), NULL, &state, 0, x.size)
        kernels_for(x.itemsize).tensor_answer(&tensor, address(answer := np.empty_like(x)))
        return answer


cdef list scalar_names(const RuleRow* row):
    return [row.scalars[i].decode() for i in range(row.scalar_count)]


cdef bint fill_rule(Rule* rule, RuleRow* row, dict constants, int itemsize) except -1:
    """`constants` has the rule's name, and any of its arguments. What is no number is passed over.

    True if each is a plain number that its setting allows, or such a pair.
    """
    cdef const Kernels* kernels = kernels_for(itemsize)
    cdef RuleSetting each
    cdef double number
    cdef bint is_plain = True, is_second = False
    if not kernels.find_rule(constants["name"].encode(), rule, row):
        raise ValueError(f"the table of rules has no {constants['name']!r}")
    for each in row.settings[:row.setting_count]:
        if (name := (each.argument if each.argument else each.name).decode()) not in constants:
            continue
        value = constants[name]
        if each.argument and strcmp(each.argument, each.name):
            value = value[is_second] if type(value) is tuple and len(value) == 2 else None
            is_second = not is_second
        if type(value) not in ((bool,) if each.is_flag else (float, int)):
            is_plain = False
            continue
        each.field[0] = number = value
        if not (each.is_flag or (each.allowed.includes_low and number == each.allowed.low)):
            is_plain &= each.allowed.low < number < each.allowed.high
    rule.next_momentum = rule.momentum
    rule.lazy, rule.maximize = constants.get("lazy", False), constants.get("maximize", False)
    kernels.describe_rule(rule, row)
    return is_plain


cdef int fill_slots(Slots* slots, const RuleRow* row, arrays, int64_t size) except -1:
    """Points at the arrays, if they are what the row asks for. The caller keeps them alive."""
    cdef int i
    if len(arrays) != row.slot_count:
        raise ValueError(f"{row.name.decode()} keeps {row.slot_count} arrays, not {len(arrays)}")
    for i, array in enumerate(arrays):
        if array.dtype != FLOATS[row.slots[i].itemsize] or array.size != size:
            raise ValueError(
                f"the {row.slots[i].name.decode()} must be {size} floats of "
                f"{row.slots[i].itemsize} bytes, not {array.size} of {array.dtype}"
            )
        slots.arrays[i], slots.itemsizes[i] = address(array), row.slots[i].itemsize
    slots.count = row.slot_count
    return 0
