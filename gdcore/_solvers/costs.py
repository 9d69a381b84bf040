"""What one run roughly takes, in multiplications and in memory, for those who start several."""

from gdcore._objectives.base import BaseObjective
from gdcore._objectives.linear.objective import DataShape
from gdcore._rules import FirstOrderRule

CALLS_A_RUN = 5  # of the kernels, to start and end a run that nothing watches
_ROW_WORK = 200  # multiplications that take as long as fetching a row and finding its loss
_STEP_WORK = 2000  # and as long as any step does, however few its rows
_WORK_AN_ENTRY = 32  # of X, in a step of the linear solver
_USUAL_STEPS = 8
_NUMBERS_A_ROW, _NUMBERS_A_PARAMETER = 7, 48  # that the linear solver keeps
_HESSIANS, _LARGEST_HESSIAN = 3, 2**23


def steps_work(objective: BaseObjective, rows: int, batch_size: int | None = None) -> int:
    """Of a first-order rule's steps on so many dense rows."""
    steps = rows // batch_size if batch_size else 0
    return rows * (2 * objective._size + _ROW_WORK) + steps * _STEP_WORK


def steps_memory(objective: BaseObjective, rule: FirstOrderRule, *, average: bool) -> int:
    """In bytes. The loop keeps two more copies of the state, and the result takes another."""
    dtype = objective._dtype
    itemsize = dtype.itemsize + sum(each.itemsize for each in rule._slots(dtype).values())
    order = 8 * (objective.n_samples or 0)
    return 4 * objective._size * (itemsize + 8 * average) + order


def fit_work(shape: DataShape, outputs: int = 1, steps: int = _USUAL_STEPS) -> int:
    """Of one fit by the linear solver, or of at most so many of its steps."""
    return _WORK_AN_ENTRY * shape.entries * outputs * min(steps, _USUAL_STEPS)


def fit_memory(shape: DataShape, outputs: int = 1) -> int:
    """In bytes. A sparse X's empty columns take none."""
    parameters = outputs * (min(shape.columns, shape.entries) + 1)
    vectors = _NUMBERS_A_ROW * shape.rows * outputs + _NUMBERS_A_PARAMETER * parameters
    return 8 * (vectors + _HESSIANS * min(parameters**2, _LARGEST_HESSIAN))
