"""Writes the fixtures of the current format version: ``python -m tests.saved.write``.

Until that version is released, remove its folder and run this again whenever what is stored
changes. A released version's files are never written again.
"""

import json
import warnings

import numpy as np

import gdcore as gd
from gdcore._storage.document import VERSION
from tests.c import library as c
from tests.saved import interface, objects
from tests.saved.cases.case import dumps
from tests.saved.runs import FOLDER, SAVED_AT


def answers(stored):
    """What this build says of the objects, for later builds to say again."""
    found = {}
    for name, objective in stored["objectives"].items():
        found[f"objectives/{name}"] = objects.probe(name, objective)
    for name, model in stored["models"].items():
        found[f"models/{name}"] = objects.model_scores(name, model)
    for name, estimator in stored["estimators"].items():
        found[f"estimators/{name}"] = objects.scores(name, estimator)
        found[f"next-chunk/{name}"] = objects.scores(name, objects.learn_chunk(name, estimator))
    for name, optimizer in stored["optimizers"].items():
        rest = objects.GRADIENTS[SAVED_AT:]
        found[f"optimizers/{name}"] = objects.take_steps(name, optimizer, rest)
    return found


def c_states():
    """For each rule, the state's bytes and the parameters, and those some steps later."""
    found = {}
    for name in objects.RULES:
        for dtype in ("float32", "float64"):
            x, gradients = objects.START.astype(dtype), objects.GRADIENTS.astype(dtype)
            handle = c.optimizer(name, x, lr=0.1)
            for step, gradient in enumerate(gradients):
                if step == SAVED_AT:
                    saved = {"state": c.saved(handle).hex(), "x": x.tolist()}
                c.call("optimizer_step", handle, x, gradient)
            found[f"{name}-{dtype}"] = saved | {"end": x.tolist()}
    return found


def write_json(path, content):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    warnings.simplefilter("ignore", gd.ConvergenceWarning)  # the runs are cut short on purpose
    folder, stored = FOLDER / f"version-{VERSION}", objects.everything()
    folder.mkdir()
    (folder / "pickles").mkdir()
    for name, result in stored["results"].items():
        result.save(folder / f"{name}.npz")
    for kind, content in stored.items():
        (folder / "pickles" / f"{kind}.pickle").write_bytes(dumps(content))
    np.savez_compressed(folder / "pickles" / "answers.npz", **answers(stored))
    write_json(folder / "c-states.json", c_states())
    described = interface.describe()
    write_json(folder / "python-interface.json", described.pop("python"))
    write_json(folder / "c-interface.json", described)


if __name__ == "__main__":
    main()
