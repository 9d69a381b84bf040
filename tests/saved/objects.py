"""All that users pickle, and what they do with each kind after opening it again."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone

import gdcore as gd
from gdcore import losses, schedules
from gdcore.estimators import GDClassifier, GDRegressor
from tests.functions import rosenbrock
from tests.saved.runs import MANY_COLUMNS, RUNS, SAVED_AT, SCORE, TABLE, WORDS, X, own_schedule

GRADES = np.array(["low", "fair", "high"])[np.digitize(SCORE, [-1, 1])]
SPARSE = csr_array(X * (np.abs(X) > 0.5))
WIDE = csr_array((SPARSE.data, SPARSE.indices, SPARSE.indptr), (len(X), 4096))
WEIGHTS = 1.0 + np.arange(40) % 3
GRADIENTS = np.cos(np.arange(36).reshape(6, 2, 3) ** 2)
START = np.linspace(-1, 1, 6).reshape(2, 3)

SCHEDULES = {
    "step": schedules.Step(0.5, every=2, factor=0.3),
    "exponential": schedules.Exponential(0.2, factor=0.9),
    "inverse-time": schedules.InverseTime(0.5, decay=0.1, power=0.5),
    "ramp": schedules.Ramp(0.5, 0.9, steps=5),
    "cosine": schedules.Cosine(0.1, 0.01, steps=4, restarts=True),
    "warmup": schedules.Warmup(own_schedule, steps=2),
    "piecewise": schedules.Piecewise({0: 0.05, 4: 0.01}),
}
RULES = {
    "sgd": gd.SGD(own_schedule, weight_decay=0.1),
    "momentum": gd.Momentum(0.1, momentum=SCHEDULES["ramp"]),
    "nesterov": gd.Nesterov(SCHEDULES["step"], momentum=0.8, lr_in_velocity=True),
    "rmsprop": gd.RMSprop(0.02, beta=0.9, eps=1e-3, eps_in_sqrt=True),
    "adam": gd.Adam(SCHEDULES["cosine"], betas=(0.8, 0.9), eps=1e-4),
    "adamw": gd.AdamW(0.05, weight_decay=0.2),
    "adagrad": gd.Adagrad(0.3, eps=1e-3),
}
SETTINGS = {
    **SCHEDULES,
    **RULES,
    "lion": gd.Lion(0.01, betas=(0.8, 0.9)),
    "negative-binomial": losses.NegativeBinomial(0.5),
    "lazy": gd.SGD("auto", lazy=True),
    "newton": gd.Newton(0.5, damping=0.1, line_search=False),
    "huber": losses.Huber(0.5),
    "quantile": losses.Quantile(0.8),
    "tweedie": losses.Tweedie(1.2),
}
OBJECTIVES = {name: RUNS[name][0] for name in ("adam", "adamw", "adagrad", "rmsprop")} | {
    "signs": gd.Linear(
        SPARSE, np.sign(SCORE), "squared_hinge", intercept=False, sample_weight=WEIGHTS
    ),
    "booleans": gd.Linear(X.astype(np.float32), SCORE > 0, "logistic", l2=0.1),
    "counts": gd.Linear(X, np.exp(SCORE), "poisson"),
    "median": gd.Linear(X, SCORE, "absolute"),
    "spare-class": gd.Network(TABLE, SCORE > 0, "softmax", hidden=(3, 2), l2=0.1, n_classes=3),
    "function": gd.Objective(rosenbrock),
}

# Each is an estimator, its X and y, and whether it meets them in chunks.
ESTIMATORS = {
    "regressor": (GDRegressor(losses.Huber(0.5), l1=0.01), X, SCORE, False),
    "table": (GDClassifier(l2=0.01), TABLE, GRADES, False),
    "one-versus-rest": (GDClassifier("hinge", l2=0.01), X, GRADES, False),
    "network": (GDRegressor(hidden=(4,), epochs=5), X, SCORE, False),
    "rule": (GDClassifier(optimizer=RULES["adam"], batch_size=4), X, SCORE > 0, True),
    "stream": (GDRegressor(), TABLE, SCORE, True),
    "sparse-stream": (GDClassifier("squared_hinge", l2=0.01), SPARSE, GRADES, True),
    "wide-rule": (GDClassifier(optimizer=gd.Adagrad(0.1), batch_size=1), WIDE, SCORE > 0, True),
    "network-stream": (GDClassifier(hidden=(4,)), X, GRADES, True),
    "fit-then-stream": (GDRegressor(hidden=(4,), epochs=5), X, SCORE, False),
}


def learn_chunk(name, estimator):
    _, rows, y, _ = ESTIMATORS[name]
    classes = {"classes": np.unique(y)} if isinstance(estimator, GDClassifier) else {}
    return estimator.partial_fit(rows[:30], y[:30], **classes)


def fitted(name):
    estimator, rows, y, streams = ESTIMATORS[name]
    if streams:
        return learn_chunk(name, learn_chunk(name, clone(estimator)))
    estimator = clone(estimator).fit(rows, y)
    return learn_chunk(name, estimator) if name == "fit-then-stream" else estimator


def scores(name, estimator):
    rows = ESTIMATORS[name][1]
    return getattr(estimator, "decision_function", estimator.predict)(rows)


def model_scores(name, model):
    offset = X[:, 0] if name == "adagrad" else None
    rows = {"adam": TABLE, "auto-screened": MANY_COLUMNS, "auto-dual": WORDS}.get(name, X)
    return model.decision_function(rows, offset)


def probe(name, objective):
    """The value and the gradient at a fixed point, and the predictions of the model there."""
    if name == "function":
        return np.hstack(objective.value_and_grad([-1.2, 1.0]))
    size = gd.minimize(objective, optimizer=gd.SGD(), epochs=0).x.size
    x = np.cos(np.arange(size))
    model = gd.minimize(objective, x, optimizer=gd.SGD(), epochs=0).model
    rows = TABLE[["colour", "size"]] if model.feature_names else X
    predictions = model.predict(rows, X[:, 0] if name == "adagrad" else None)
    return np.hstack([*objective.value_and_grad(x), predictions])


def stepped(name, steps):
    """An optimizer after its first steps. "mixed" has several arrays, rules and options."""
    if name == "mixed":
        params = {"w": START.astype(np.float32), "b": np.asfortranarray(START + 1j)}
        optimizer = gd.Optimizer(params, {"w": RULES["adam"], "b": gd.Momentum()}, clip_norm=1.0)
        optimizer.lr = 0.2
    else:
        optimizer = gd.Optimizer(START.copy(), RULES[name])
    take_steps(name, optimizer, GRADIENTS[:steps])
    return optimizer


def take_steps(name, optimizer, gradients):
    """Returns the parameters, flat."""
    for gradient in gradients:
        optimizer.step({"w": gradient, "b": 1j * gradient} if name == "mixed" else gradient)
    point = optimizer.iterate()
    return np.ravel([point["w"], point["b"]] if name == "mixed" else point)


def reports():
    """The smaller things that gdcore hands back."""
    problem, x = OBJECTIVES["rmsprop"], np.cos(np.arange(4))
    try:
        gd.minimize(rosenbrock, [-1.2, 1.0], optimizer=gd.SGD(0.01), epochs=50)
    except gd.DivergenceError as error:
        return {
            "error": error,
            "check": gd.check_gradient(problem, x),
            "stats": gd.gradient_stats(problem, x),
            "scipy-method": gd.scipy_method(gd.Newton()),
            "rows": gd.Rows([1], START[:1]),
        }


def everything():
    """By kind and by name."""
    results = {
        name: gd.minimize(objective, epochs=SAVED_AT, **options)
        for name, (objective, options) in RUNS.items()
    }
    optimizers = {name: stepped(name, SAVED_AT) for name in [*RULES, "mixed"]}
    return {
        "settings": SETTINGS,
        "reports": reports(),
        "objectives": OBJECTIVES,
        "results": results,
        "models": {name: result.model for name, result in results.items() if result.model},
        "estimators": {name: fitted(name) for name in ESTIMATORS},
        "optimizers": optimizers,
        "state-dicts": {name: each.state_dict() for name, each in optimizers.items()},
    }
