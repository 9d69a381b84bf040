"""The classes of ``torch.optim``. Each inherits its original's arguments, and replaces its step."""

import torch

from gdcore._rules.base import Constants
from gdcore.torch._base import BaseOptimizer
from gdcore.torch._entries import CODES, Keys
from gdcore.torch._groups import Group

_MOMENTS = {"mean": "exp_avg", "square": "exp_avg_sq"}


class SGD(BaseOptimizer, torch.optim.SGD):
    """``torch.optim.SGD``. Gradients may be sparse."""

    _keys = Keys({"velocity": "momentum_buffer"}, step="absent", optional=("velocity",))
    _takes_sparse = True

    def _constants(self, group: Group) -> Constants:
        if not group["momentum"]:
            return {"name": "sgd"}
        if group["nesterov"] and group["dampening"]:
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")
        return {"name": "nesterov" if group["nesterov"] else "momentum"}


class Adagrad(BaseOptimizer, torch.optim.Adagrad):
    """``torch.optim.Adagrad``. Gradients may be sparse."""

    _keys = Keys({"square": "sum"})
    _takes_sparse = True

    def share_memory(self) -> None:
        """Move the sums to shared memory, for processes that step one model without locks."""
        if any("sum" + CODES in entry for entry in self.state.values()):
            raise ValueError(
                "8-bit state cannot be shared, since one process could write a block's codes and "
                'another its scale; use state_dtype="bfloat16"'
            )
        super().share_memory()

    def _constants(self, group: Group) -> Constants:
        first = self.defaults["initial_accumulator_value"]  # torch reads no group's
        return {"name": "adagrad", "initial_accumulator_value": first}


class RMSprop(BaseOptimizer, torch.optim.RMSprop):
    """``torch.optim.RMSprop``."""

    _keys = Keys(
        {"square": "square_avg", "mean": "grad_avg", "velocity": "momentum_buffer"},
        optional=("mean", "velocity"),
    )
    _renamed = {"beta": "alpha"}  # noqa: RUF012


class Adam(BaseOptimizer, torch.optim.Adam):
    """``torch.optim.Adam``."""

    _keys = Keys(_MOMENTS | {"peak_square": "max_exp_avg_sq"}, optional=("peak_square",))

    def _constants(self, group: Group) -> Constants:
        return {"name": "adamw" if group.get("decoupled_weight_decay") else "adam"}


class AdamW(BaseOptimizer, torch.optim.AdamW):
    """``torch.optim.AdamW``.

    Every class here takes its original's arguments, and these by keyword.

    Parameters
    ----------
    clip_norm : float, optional
        Scale the gradients down, when needed, to this norm over all the groups. ``.grad`` itself
        is left as it is, and `grad_norm` has the norm. One that is not finite refuses the step.
    state_dtype : {"bfloat16", "int8"}, optional
        Keep the state in fewer bits. A group may have its own.
    master_weights : bool
        Keep a float32 copy of 16-bit weights. A group may have its own.
    seed : int
        For stochastic rounding. Processes that hold copies of one model need the same.
    foreach, fused
        Kept in the groups, and otherwise ignored.

    Examples
    --------
    >>> weight = torch.ones(2, requires_grad=True)
    >>> optimizer = AdamW([weight], lr=0.5, weight_decay=0)
    >>> weight.sum().backward()
    >>> optimizer.step()
    >>> weight.detach()
    tensor([0.5000, 0.5000])
    """

    _keys = Adam._keys

    def _constants(self, group: Group) -> Constants:
        return {"name": "adamw" if group.get("decoupled_weight_decay", True) else "adam"}


class SparseAdam(BaseOptimizer, torch.optim.SparseAdam):
    """``torch.optim.SparseAdam``, which steps only the entries that a sparse gradient holds."""

    _keys = Keys(_MOMENTS, step="int")
    _takes_sparse = True

    def _constants(self, group: Group) -> Constants:
        return {"name": "adam", "eps_uncorrected": True}

    def _step(self) -> None:
        gradients = (tensor.grad for group in self.param_groups for tensor in group["params"])
        if any(each is not None and not each.is_sparse for each in gradients):
            raise RuntimeError("SparseAdam does not support dense gradients; Adam does")
        super()._step()


class Adamax(BaseOptimizer, torch.optim.Adamax):
    """``torch.optim.Adamax``."""

    _keys = Keys({"mean": "exp_avg", "peak": "exp_inf"})


class NAdam(BaseOptimizer, torch.optim.NAdam):
    """``torch.optim.NAdam``."""

    _keys = Keys(_MOMENTS, scalars=("mu_product",))


class RAdam(BaseOptimizer, torch.optim.RAdam):
    """``torch.optim.RAdam``."""

    _keys = Keys(_MOMENTS)


class Adadelta(BaseOptimizer, torch.optim.Adadelta):
    """``torch.optim.Adadelta``."""

    _keys = Keys({"square": "square_avg", "step_square": "acc_delta"})


class Rprop(BaseOptimizer, torch.optim.Rprop):
    """``torch.optim.Rprop``."""

    _keys = Keys({"previous": "prev", "step_size": "step_size"})


class ASGD(BaseOptimizer, torch.optim.ASGD):
    """``torch.optim.ASGD``. As there, the average is ``state[p]["ax"]``."""

    _keys = Keys({"average": "ax"}, scalars=("eta", "mu"))
