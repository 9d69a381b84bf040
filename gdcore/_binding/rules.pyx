# The table of rules, for Python and for the rest of the binding.

from types import SimpleNamespace as Traits  # with the fields of `RuleTraits`

cdef dict FLOATS = {size: np.dtype(f"f{size}") for size in (4, 8)}

Setting = namedtuple("Setting", "default low high ends is_flag")


cdef class CompiledRule:
    """A rule's row of the table. `constants` has its name, and any of its arguments."""

    cdef Rule rule
    cdef RuleRow row
    cdef readonly bint is_plain  # each argument was a plain number that is allowed, or such a pair

    def __cinit__(self, dict constants not None):
        """What is no number, such as a schedule, is passed over."""
        cdef RuleSetting each
        cdef bint is_number, is_second = False
        if not kernels_for(8).find_rule(constants["name"].encode(), &self.rule, &self.row):
            raise ValueError(f"the table of rules has no {constants['name']!r}")
        self.is_plain = True
        for each in self.row.settings[:self.row.setting_count]:
            if (name := (each.argument if each.argument else each.name).decode()) not in constants:
                continue
            value = constants[name]
            if each.argument and strcmp(each.argument, each.name):
                value = value[is_second] if type(value) is tuple and len(value) == 2 else None
                is_second = not is_second
            is_number = type(value) is bool if each.is_flag else type(value) in (float, int)
            if is_number:
                each.field[0] = value
            self.is_plain &= is_number and is_within(each.allowed, each.field[0])
        self.rule.next_momentum = self.rule.momentum
        self.rule.lazy = constants.get("lazy", False)
        self.rule.maximize = constants.get("maximize", False)
        kernels_for(8).describe_rule(&self.rule, &self.row)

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
        return [self.row.scalars[i].decode() for i in range(self.row.scalar_count)]

    @property
    def traits(self):
        return Traits(**self.rule.traits)

    @property
    def can_skip_parameters(self):
        return not (self.rule.traits.averages or self.rule.traits.measures_first)

    def set_rates(self, double lr, double momentum, double next_momentum):
        self.rule.lr, self.rule.momentum, self.rule.next_momentum = lr, momentum, next_momentum
