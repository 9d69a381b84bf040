"""Every CPU setting, and every bad one, that torch tests its own optimizers with."""

import copy
import warnings

import pytest
import torch

import gdcore.torch
from tests.torch.pairs import parameters, take, weights

pytest.importorskip("expecttest")  # which the next import needs
with torch.random.fork_rng():
    from torch.testing._internal import common_optimizers as database

INFOS = [info for info in database.optim_db if info.optim_cls.__name__ in gdcore.torch.__all__]
CASES = [
    pytest.param(info, case.kwargs, id=f"{info.optim_cls.__name__}-{case.desc}")
    for info in INFOS
    for case in database._get_optim_inputs_including_global_cliquey_kwargs(
        "cpu", torch.float32, info, skip=("differentiable",)
    )
]


def test_the_database_has_every_class_that_comes_from_torch():
    assert {i.optim_cls.__name__ for i in INFOS} == set(gdcore.torch.__all__) & set(
        dir(torch.optim)
    )


def sparsely(optimizer, *_):
    for tensor in parameters(optimizer):
        tensor.grad = (tensor.grad * (tensor.grad > 0)).to_sparse() if tensor.ndim else None


@pytest.mark.parametrize(("info", "settings"), CASES)
def test_weights_and_state_are_torchs(info, settings):
    cls = getattr(gdcore.torch, info.optim_cls.__name__)
    if settings.get("capturable"):
        with pytest.raises(ValueError, match="capturable"):
            cls(weights(), **settings)
        return
    # torch's fused steps do not take every layout, so its plain ones are the reference.
    plain = {key: value for key, value in settings.items() if key not in ("foreach", "fused")}
    dtypes = [torch.float32, torch.float64] + [torch.complex64] * info.supports_complex
    for dtype in dtypes if not any(map(settings.get, ("foreach", "fused"))) else dtypes[:1]:
        ours = cls(weights(dtype), **copy.deepcopy(settings))
        theirs = info.optim_cls(weights(dtype), **copy.deepcopy(plain))
        for optimizer in (ours, theirs):
            if info.only_supports_sparse_grads:
                optimizer.register_step_pre_hook(sparsely)
            take(optimizer, range(7))
        torch.testing.assert_close(parameters(ours), parameters(theirs))
        torch.testing.assert_close(ours.state_dict()["state"], theirs.state_dict()["state"])
        assert ours.param_groups[0].keys() == theirs.param_groups[0].keys()


@pytest.mark.parametrize("info", INFOS, ids=lambda info: info.optim_cls.__name__)
def test_what_torch_refuses_is_refused(info):
    cls = getattr(gdcore.torch, info.optim_cls.__name__)
    for case in info.optim_error_inputs_func(device="cpu", dtype=torch.float32):
        given = case.optimizer_error_input
        if given.kwargs.keys() & {"foreach", "fused"}:  # which are ignored
            continue
        params = weights() if given.params is None else given.params
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            with pytest.raises(case.error_type, match=case.error_regex):
                cls(params, **given.kwargs).step()
