"""A tree of parameters comes back as the type that went in, from `minimize` and `Optimizer`."""

import collections
import dataclasses
import pickle
import types
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd


class Named(NamedTuple):
    w: object
    b: object


@dataclasses.dataclass(frozen=True)
class Frozen:
    w: object
    b: object


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Titled(dict):
    def __init__(self, title, **items):
        super().__init__(items)
        self.title = title


class Layers(list):
    pass


class Pair(tuple):
    def __new__(cls, w, b):
        return super().__new__(cls, (w, b))


def by_attribute(p):
    return p.w, p.b


def by_key(p):
    return p["w"], p["b"]


TREES = {
    "named tuple": (Named, by_attribute),
    "dataclass": (Frozen, by_attribute),
    "namespace": (lambda w, b: types.SimpleNamespace(w=w, b=b), by_attribute),
    "ordered": (lambda w, b: collections.OrderedDict(w=w, b=b), by_key),
    "default": (lambda w, b: collections.defaultdict(list, w=w, b=b), by_key),
    "read-only": (lambda w, b: types.MappingProxyType({"w": w, "b": b}), by_key),
    "keys as attributes": (lambda w, b: Attributes(w=w, b=b), by_attribute),
    "own constructor": (lambda w, b: Titled("fit", w=w, b=b), lambda p: p.title and by_key(p)),
    "list subclass": (lambda w, b: Layers([w, b]), tuple),
    "tuple subclass": (Pair, tuple),
    "inside a list": (lambda w, b: [Named(w, b)], lambda p: by_attribute(p[0])),
}
every_tree = pytest.mark.parametrize(("make", "parts"), TREES.values(), ids=TREES)


def bowl(make, parts):
    def fun(p):
        w, b = parts(p)
        return (((w - 1) ** 2).sum() + ((b - 2) ** 2).sum()) / 2, make(w - 1, b - 2)

    return fun


@every_tree
def test_minimize(make, parts):
    start, fun = make(np.zeros(3), np.zeros(3)), bowl(make, parts)
    result = gd.minimize(fun, start, bounds=(None, make(np.full(3, 0.5), None)))
    assert type(result.x) is type(result.gradient) is type(gd.resume(result, fun).x) is type(start)
    assert_allclose(parts(result.x), [[0.5] * 3, [2] * 3])
    assert_array_equal(parts(start), 0)
    assert pickle.loads(pickle.dumps(result)).loss == result.loss


@every_tree
def test_optimizer(make, parts):
    params = make(np.zeros(3), np.zeros(3))
    optimizer = gd.Optimizer(params, make(gd.SGD(1.0), gd.SGD(0.5)))
    optimizer.step(bowl(make, parts)(params)[1])
    optimizer.step(make(None, np.ones(3)))
    assert type(optimizer.iterate()) is type(optimizer.lr) is type(params)
    assert_array_equal(parts(optimizer.iterate()), [[1] * 3, [0.5] * 3])
    assert tuple(parts(optimizer.lr)) == (1, 0.5)
    optimizer.load_state_dict(state := optimizer.state_dict())
    assert type(state["state"]) in (dict, list)


def test_one_rule_rate_or_none_stands_for_an_inner_container():
    params = {"layers": [Named(np.zeros(1), np.zeros(1)), None], "scale": np.zeros(1)}
    optimizer = gd.Optimizer(params, {"layers": gd.SGD(1.0), "scale": gd.SGD(2.0)})
    optimizer.step({"scale": [1], "layers": [([1], [2]), None]})
    optimizer.lr = {"layers": 0.0, "scale": gd.schedules.Piecewise({0: 5.0})}
    optimizer = pickle.loads(pickle.dumps(optimizer))
    optimizer.step({"scale": [1], "layers": None})
    assert optimizer.iterate() == {"layers": [Named(-1, -2), None], "scale": -7}
    with pytest.raises(ValueError, match=r"grads\['layers'\]\[0\]\['b'\] has shape"):
        optimizer.step({"scale": None, "layers": [([1], [1, 1]), None]})


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_one_tensor_and_a_list_of_like_tensors_stay_so(library, tmp_path):
    zeros = pytest.importorskip(library).zeros((2, 3))

    def fun(x):
        assert type(x) is type(zeros)
        return ((x - 1) ** 2).sum() / 2, x - 1

    gd.minimize(fun, zeros, bounds=(0, [0.5, 2, 2]), checkpoint=tmp_path / "run")
    curved = gd.Objective(fun, hessian=lambda x: np.eye(6).reshape(x.shape * 2))
    for result in (gd.load(tmp_path / "run"), gd.resume(gd.load(tmp_path / "run"), curved)):
        assert type(result.x) is type(result.gradient) is type(zeros)
        assert_allclose(result.x.tolist(), [[0.5, 1, 1]] * 2, rtol=1e-5)
    found = gd.minimize(bowl(lambda *both: both, tuple), [zeros, zeros]).x
    assert list(map(type, [found, *found])) == [list, type(zeros), type(zeros)]


def test_a_class_that_torch_knows():
    trees = pytest.importorskip("torch.utils._pytree")

    class Module:
        def __init__(self, w, b):
            self.w, self.b = w, b

    trees.register_pytree_node(Module, lambda m: ([m.w, m.b], None), lambda both, _: Module(*both))
    found = gd.minimize(bowl(Module, by_attribute), Module(np.zeros(2), np.zeros(2))).x
    assert_allclose(by_attribute(found), [[1, 1], [2, 2]])


def test_torchs_containers_of_parameters():
    torch = pytest.importorskip("torch")
    start = torch.nn.ParameterDict({"w": torch.zeros(2), "b": torch.zeros(2)})
    found = gd.minimize(bowl(lambda w, b: {"w": w, "b": b}, by_key), start).x
    assert isinstance(found, torch.nn.ParameterDict)
    optimizer = gd.Optimizer(torch.nn.ParameterList(by_key(found)), gd.SGD(1.0))
    optimizer.step([[1, 1], None])
    assert isinstance(optimizer.iterate(), torch.nn.ParameterList)
    assert_allclose([each.tolist() for each in by_key(found)], [[0, 0], [2, 2]], atol=1e-6)


@pytest.mark.parametrize("rule", [gd.Newton(), gd.LBFGS()])
def test_a_rule_is_not_taken_for_a_tree(rule):
    with pytest.raises(TypeError, match="must be a first-order rule"):
        gd.Optimizer([np.zeros(1)], rule)


def test_a_class_that_jax_knows(tmp_path):
    jax = pytest.importorskip("jax")

    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class Line:
        slope: object
        intercept: object
        target: float = dataclasses.field(metadata={"static": True})

    def loss(line):
        return ((line.slope - line.target) ** 2).sum() + (line.intercept + 1) ** 2

    start, fun = Line(jax.numpy.zeros(2), 0.0, 3.0), jax.value_and_grad(loss)
    curved = gd.Objective(fun, hessian=jax.hessian(loss))
    found = gd.minimize(curved, start, checkpoint=tmp_path / "run").x
    assert_allclose([*found.slope, found.intercept, found.target], [3, 3, -1, 3], rtol=1e-5)

    with pytest.raises(TypeError, match=r"gradient\['intercept'\] holds floats, but in x0"):
        gd.minimize(lambda line: fun(start), dataclasses.replace(start, intercept=0))

    def restored(p):
        return jax.tree.unflatten(jax.tree.structure(start), jax.tree.leaves(p))

    assert gd.resume(gd.load(tmp_path / "run"), lambda p: fun(restored(p))).loss < 1e-9
    optimizer = gd.Optimizer(Line(np.zeros(2), np.zeros(()), 3.0), gd.SGD(0.5))
    optimizer.step(fun(start)[1])
    assert loss(optimizer.iterate()) == 0


def test_equinox_with_functions_among_its_leaves():
    jax, eqx = pytest.importorskip("jax"), pytest.importorskip("equinox")
    X, model = (
        np.linspace(-1, 1, 9)[:, None],
        eqx.nn.MLP(1, 1, 4, 1, jax.nn.tanh, key=jax.random.key(0)),
    )
    fun = eqx.filter_jit(eqx.filter_value_and_grad(lambda m: ((jax.vmap(m)(X) - X**2) ** 2).mean()))
    found = gd.minimize(fun, model, optimizer=gd.Adam(0.05), epochs=300).x
    assert found.activation is jax.nn.tanh
    assert_allclose(jax.vmap(found)(X), X**2, atol=0.1)


def test_flax_keeps_its_classes_and_their_order():
    jax, flax = pytest.importorskip("jax"), pytest.importorskip("flax")
    start = flax.core.FrozenDict(w=jax.numpy.zeros(1), b=jax.numpy.zeros(2))
    fun = bowl(lambda w, b: flax.core.FrozenDict(b=b, w=w), by_key)
    found = gd.minimize(fun, start, bounds=[(0, 0.5), (0, 3), (0, 1)]).x
    assert isinstance(found, flax.core.FrozenDict)
    assert_allclose(np.append(*by_key(found)), [0.5, 2, 1], rtol=1e-5)

    nnx = pytest.importorskip("flax.nnx")
    fun = jax.value_and_grad(lambda layer: ((layer(np.eye(2)) - 3) ** 2).sum())
    layer = gd.minimize(fun, nnx.Linear(2, 1, rngs=nnx.Rngs(0))).x
    assert_allclose(layer(np.eye(2)), 3, rtol=1e-4)
