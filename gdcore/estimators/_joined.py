"""The results and the answers of classes or targets that were fitted apart, as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gdcore._data.levels import Label
from gdcore._data.targets import read_offset
from gdcore._driver.result import Result, RunState
from gdcore._driver.watch import Best, Plateau
from gdcore._objectives.linear.model import LinearModel
from gdcore._objectives.model import Link, Model
from gdcore._objectives.network.model import NetworkModel
from gdcore._solvers.state import Progress
from gdcore._storage.files import FilePath
from gdcore._types import Array, Data


class Results(list[Result]):
    """A `Result` for each class against the rest, or for each target."""

    def __init__(self, results: Sequence[Result], classes: tuple[Label, ...] | None) -> None:
        super().__init__(results)
        self._classes = classes

    @property
    def model(self) -> LinearModel | NetworkModel:
        """One model with all their scores, which predicts as the estimator does."""
        from scipy.linalg import block_diag

        first, layers = self[0].model, [result.model._layers for result in self]
        schema = replace(first._schema, outputs=len(self), classes=self._classes)
        inputs, *later = zip(*(each.coefs for each in layers), strict=True)
        coefs = [np.vstack(inputs), *(block_diag(*blocks) for blocks in later)]
        intercepts = [
            np.concatenate(parts, dtype=first._dtype)
            for parts in zip(*(each.intercepts for each in layers), strict=True)
        ]
        if later:
            return NetworkModel(schema, coefs, intercepts, first.activation)
        return LinearModel(schema, coefs[0], intercepts[0])

    def save(self, path: FilePath) -> None:
        """Write one `Result` with that `model`, the sum of the losses, and the counts and the
        message of the longest run. It has none of the solvers' states."""
        longest = max(self, key=lambda result: result.epochs)
        model, state = self.model, longest._state
        coefs, intercepts, _ = model._layers
        has_intercepts = longest.x.size > sum(each.size for each in longest.model._layers.coefs)
        x = np.concatenate([*coefs, *(intercepts if has_intercepts else ())], axis=None)
        progress = Progress(x, state.progress.unit_weight, longest.epochs, longest.steps)
        history = longest.history | {
            name: self._total(name, longest.history["epoch"])
            for name in longest.history.keys() & {"loss", "validation_loss"}
        }
        replace(
            longest,
            x=x,
            converged=all(result.converged for result in self),
            model=model,
            _history=history,
            _loss=sum(result.loss for result in self),
            _state=RunState(state.settings, progress, Best(), Plateau(), state.seconds),
            _gradient=None,
        ).save(path)

    def _total(self, name: str, epochs: Array) -> Array:
        """A run that has ended keeps its last value."""
        total = np.zeros(len(epochs))
        for result in self:
            own = result.history
            total += np.interp(epochs, own["epoch"], own[name]) if result.epochs else result.loss
        return total


def answers_of(models: Sequence[Model], link: Link, threads: int, X: Data, offset: Data) -> Array:
    """The link of the scores, which have a column for each of several models."""
    if (count := len(models)) == 1:
        return models[0]._answers(X, offset, link, threads)
    schema, matrix = models[0]._schema, models[0]._inputs(X, offset)  # once for them all
    each = [model._coded_answers(matrix, None, np.asarray, threads) for model in models]
    scores = np.column_stack(each)
    if offset is not None:
        scores += read_offset(offset, len(scores), count, scores.dtype, schema.loss)
    return link(scores)
