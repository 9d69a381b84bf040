"""A description of the public interface, to compare one release's with the next."""

import inspect
import re

import numpy as np

import gdcore as gd
from tests.c.library import HEADER, STATUSES

MODULES = ["losses", "schedules", "estimators", "plot", "distributed"]


def arguments(function):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(function).parameters.values()
    ]


def members(name, value):
    """The arguments of the public methods, and None for other attributes."""
    kind = value if isinstance(value, type) else type(value)
    own = {key for base in kind.__mro__ if not is_foreign(base) for key in vars(base)}
    inherited = {key for base in kind.__mro__ for key in vars(base)} - own
    found = {}
    for key in dir(value):
        # scikit-learn generates the set_*_request methods, differently in each of its releases.
        if not (key.startswith("_") or key in inherited or key.endswith("_request")):
            method = getattr(kind, key, None)
            found[f"{name}.{key}"] = arguments(method) if inspect.isfunction(method) else None
    return found


def is_foreign(kind):
    return not kind.__module__.startswith("gdcore")


def python_names():
    public = {name: getattr(gd, name) for name in gd.__all__}
    for module in MODULES:
        namespace = getattr(gd, module)
        public |= {f"{module}.{name}": getattr(namespace, name) for name in namespace.__all__}
    found = {}
    for name, value in public.items():
        # Users are given results and errors, and do not make them.
        made = name != "Result" and not name.endswith(("Error", "Warning"))
        if isinstance(value, type):
            found[name] = arguments(value.__init__) if made else None
            found |= members(name, value)
        else:
            found[name] = arguments(value) if callable(value) else None
    data = np.eye(3), [0, 1, 1], "logistic"
    problem = gd.Linear(*data, l2=1)
    result = gd.minimize(problem)
    returned = {
        "a result": result,
        "an objective": problem,
        "a linear model": result.model,
        "a network model": gd.minimize(gd.Network(*data), optimizer=gd.SGD(), epochs=1).model,
        "a gradient check": gd.check_gradient(problem, result.x),
        "gradient stats": gd.gradient_stats(problem, result.x),
    }
    for name, value in returned.items():
        found |= members(name, value)
    return found


def c_declarations():
    """Each function's and callback's declaration, without the names of its arguments."""
    code = re.sub(r"/\*.*?\*/|^#.*?$", "", HEADER, flags=re.DOTALL | re.MULTILINE)
    declarations = re.findall(r"^\w[^;{}]*\(.*?\);", code, flags=re.DOTALL | re.MULTILINE)
    return [re.sub(r"(?<=[ *])(?!gd_)\w+(?=[,)])", "", " ".join(d.split())) for d in declarations]


def describe():
    return {
        "python": python_names(),
        "c": c_declarations(),
        "statuses": {name: code for code, name in STATUSES.items()},
    }
