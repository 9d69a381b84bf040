"""The table of rules, for Python and for the other binding modules."""

from gdcore._binding.core cimport address, kernels_for
from gdcore._kernels.interface cimport Kernels, Range, Rule, RuleRow, RuleSetting, Slots
from libc.stdint cimport int64_t

from collections import namedtuple

import numpy as np

cdef dict FLOATS = {size: np.dtype(f"f{size}") for size in (2, 4, 8)}

Setting = namedtuple("Setting", "name default low high ends is_flag changes_state")
Slot = namedtuple("Slot", "name itemsize is_velocity")
Traits = namedtuple(
    "Traits",
    "has_momentum is_normalized looks_ahead averages measures_first adapts_lr "
    "refuses_l1 refuses_bounds",
)


def arguments(str name):
    """A rule's settings, by the argument of its class that holds them: one, or two for a pair."""
    cdef Rule rule
    cdef RuleRow row
    cdef RuleSetting each
    cdef dict found = {}
    fill_rule(&rule, &row, {"name": name}, sizeof(double))
    for each in row.settings[:row.setting_count]:
        if each.argument:
            found.setdefault(each.argument.decode(), []).append(Setting(
                each.name.decode(),
                bool(each.preset) if each.is_flag else each.preset,
                each.allowed.low,
                each.allowed.high,
                ("[" if each.allowed.includes_low else "(")
                + ("]" if each.allowed.includes_high else ")"),
                each.is_flag,
                each.changes_state,
            ))
    return found


def slots(dict constants, int itemsize):
    """The arrays of state that a rule keeps for parameters of this item size."""
    cdef Rule rule
    cdef RuleRow row
    fill_rule(&rule, &row, constants, itemsize)
    return [
        Slot(each.name.decode(), each.itemsize, each.is_velocity)
        for each in row.slots[:row.slot_count]
    ]


def traits(dict constants):
    cdef Rule rule
    cdef RuleRow row
    fill_rule(&rule, &row, constants, sizeof(double))
    cdef dict every = rule.traits
    return Traits(*[every[name] for name in Traits._fields])


def scalars(dict constants):
    """The names of the single numbers that a rule keeps."""
    cdef Rule rule
    cdef RuleRow row
    fill_rule(&rule, &row, constants, sizeof(double))
    return scalar_names(&row)


cdef list scalar_names(const RuleRow* row):
    return [row.scalars[i].decode() for i in range(row.scalar_count)]


cdef int fill_rule(Rule* rule, RuleRow* row, dict constants, int itemsize) except -1:
    """`constants` has the rule's name, and any of its settings by their names in the table."""
    cdef const Kernels* kernels = kernels_for(itemsize)
    cdef RuleSetting each
    if not kernels.find_rule(constants["name"].encode(), rule, row):
        raise ValueError(f"the table of rules has no {constants['name']!r}")
    for each in row.settings[:row.setting_count]:
        each.field[0] = constants.get(each.name.decode(), each.preset)
    rule.next_momentum = rule.momentum
    rule.lazy, rule.maximize = constants.get("lazy", False), constants.get("maximize", False)
    kernels.describe_rule(rule, row)
    return 0


cdef bint change_rule(Rule* rule, dict constants) except -1:
    """Takes new settings, unless one is out of its range or they would need other slots."""
    cdef Rule new
    cdef RuleRow row, former
    cdef double value
    cdef int i
    fill_rule(&new, &row, constants, sizeof(double))
    if new.kind != rule.kind:
        return False
    kernels_for(sizeof(double)).describe_rule(rule, &former)
    for i in range(row.setting_count):
        value = row.settings[i].field[0]
        if not is_within(value, row.settings[i].allowed):
            return False
        if row.settings[i].changes_state and (value != 0) != (former.settings[i].field[0] != 0):
            return False
    rule[0] = new
    return True


cdef bint is_within(double value, Range limits) noexcept:
    if value == limits.low or value == limits.high:
        return limits.includes_low if value == limits.low else limits.includes_high
    return limits.low < value < limits.high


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
