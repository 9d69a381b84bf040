"""The covariance of a linear model's contrasts.

Forming a Hessian squares the columns' condition number, which leaves no digit for, say, seven
powers of one variable. A column that the others nearly explain is therefore replaced by its
residual on them, and the rows are summed again: block Gram-Schmidt, with reorthogonalization.
"""

import operator
from functools import partial
from typing import NoReturn

import numpy as np

from gdcore._binding.core import FAR
from gdcore._data.sparse import stacked
from gdcore._diagnostics.inference import rows
from gdcore._diagnostics.inference.contrasts import Contrasts
from gdcore._diagnostics.inference.inverse import inverse, refuse_hessian, require_finite
from gdcore._diagnostics.inference.options import Options, cluster_correction
from gdcore._objectives.linear import Linear
from gdcore._objectives.second_order import equilibrate
from gdcore._types import Array, Matrix

_SUMMED_EPS = 1e-14  # the relative error of a sum over rows
_WEAK = 1e-6  # a column is replaced if the others leave less of its curvature unexplained
# A residual is found with an error of float64's epsilon in its terms. At this share of them it has
# four digits left.
_RESOLUTION = 1e-12
_MOST_ROUNDS = 8  # each gains three of those digits or more
_SOLVED = 1e-10  # coefficients that are right to this share of their size are as good as exact
_NEGLIGIBLE = 1e-6  # of a combination's largest term: a lesser one is not named as a part of it
_MOST_NAMED = 5


class LinearEstimates:
    """Its arrays follow the flat table of the `contrasts`, with zeros for what is not `kept`."""

    def __init__(
        self, linear: Linear, x: Array, options: Options, *, leaves_out: bool = False
    ) -> None:
        """If it `leaves_out` the columns that others determine, their parts go to those others."""
        self._linear, self._options, self._leaves_out = linear, options, leaves_out
        self.contrasts = contrasts = Contrasts(linear)
        if bounds := linear._penalty.bounds:
            coefs = x[: linear._n_coefs]
            low, high = (np.resize(side, len(coefs)).astype(x.dtype) for side in bounds)
            contrasts.require_inside((coefs <= low) | (coefs >= high))
        self.coef, self.kept = contrasts.of(x), contrasts.columns
        self._table, self._penalty = x[contrasts.places].astype(np.float64), contrasts.penalty()
        self._weight = weight = linear.n_samples * linear._mean_weight

        hessian, sums = self._conditioned_sums()
        to_table, loss, size = self._to_table(), linear._targets.loss, len(self.kept)
        names = [self._describe(j) for j in self.kept.tolist()] * len(contrasts.outputs)
        inverted = inverse(hessian, _SUMMED_EPS, names)
        self.observations = weight if options.repeats else sums.rows
        self.degrees_of_freedom = self.observations - size
        self.deviance = max(sums.deviance, 0.0) * weight
        self.clusters = 0
        self.dispersion: Array | None = None  # for each output
        if options.robust:
            covariance = inverted @ self._gradient_covariance() @ inverted
        else:
            self.dispersion = options.dispersion_of(
                loss, sums.pearson * weight, self.observations, size
            )
            covariance = inverted * (self.dispersion.repeat(size) / weight)
        self.covariance: Array = to_table @ covariance @ to_table.T
        self.errors: Array = np.sqrt(np.maximum(np.diagonal(self.covariance), 0))

        gradient = sums.gradient + to_table.T @ (self._penalty @ self.coef)
        step = -inverted @ gradient
        terms = self.coef.reshape(self._table.shape) * self._lengths
        rounding = max(16 * float(np.finfo(linear._dtype).eps), _SOLVED) * np.linalg.norm(terms)
        # Newton's, or zeros if it is mere rounding
        self.step: Array = to_table @ step * (-step @ gradient > rounding**2)
        self.is_far = bool((np.abs(self.step) > FAR[0] * self.errors).any())

    def covariance_of_x(self) -> Array:
        scale = np.zeros(len(self._table))  # a sandwich has the rows' noise alone
        if self.dispersion is not None:
            scale = np.resize(self.dispersion / self._weight, len(scale))
        return self.contrasts.covariance_of_x(self.covariance, scale)

    def _to_table(self) -> Matrix:
        """Turns the coefficients of the basis, one output after another, into contrasts."""
        from scipy import sparse

        outputs = np.eye(len(self._table))[:, self.contrasts.outputs]
        return sparse.csr_array(sparse.kron(outputs, self._basis))

    def _fit(self) -> rows.Fit:
        return rows.Fit(self._table, self.contrasts.outputs, self._basis.tocsr())

    def _conditioned_sums(self) -> tuple[Array, rows.Sums]:
        """The whole Hessian and the rows' sums, in a basis that is improved until it will do."""
        from scipy import sparse

        count, width = len(self.contrasts.outputs), len(self.kept)
        resolution = max(2 * float(np.finfo(self._linear._dtype).eps), _RESOLUTION)
        self._basis: Matrix = sparse.csc_array(sparse.identity(self._table.shape[1]))[:, self.kept]
        for number in range(_MOST_ROUNDS):
            job, to_table = partial(rows.sums, self._fit()), self._to_table()
            sums = self._linear._reduce_blocks(job, operator.add, (count * width) ** 2)
            hessian = sums.hessian + to_table.T @ self._penalty @ to_table
            require_finite(hessian)
            gram = hessian.reshape(count, width, count, width).trace(axis1=0, axis2=2)
            curvature = np.diagonal(gram)
            if not number:
                self._lengths = self._basis @ np.sqrt(np.abs(curvature))  # of the columns
            rounding = (resolution * (self._lengths @ abs(self._basis))) ** 2
            if (is_negative := curvature < -rounding).any():
                refuse_hessian(self._describe(self.kept[is_negative.argmax()]))
            if len(lacking := np.flatnonzero(curvature <= rounding)):
                self._leave_out(self._basis[:, lacking].toarray().T)
                return self._conditioned_sums()
            if number == _MOST_ROUNDS - 1 or not self._replace_weak_columns(gram):
                break
        return hessian, sums

    def _replace_weak_columns(self, gram: Array) -> bool:
        """Returns whether there were any."""
        from scipy import linalg, sparse

        scale = equilibrate(gram)
        factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, tol=_WEAK, lower=True)
        if rank == len(gram):
            return False
        strong, weak = np.split(pivots - 1, [rank])
        explained = linalg.cho_solve((factor[:rank, :rank], True), gram[np.ix_(strong, weak)])
        explained *= scale[weak] / scale[strong, None]
        where = strong.repeat(len(weak)), np.tile(weak, rank)
        self._basis -= self._basis @ sparse.csc_array((explained.ravel(), where), gram.shape)
        return True

    def _leave_out(self, combinations: Array) -> None:
        """Given combinations of the columns that change no score, drops one column for each.

        Gaussian elimination blames the last that it can, as R does, but spares the intercept.
        """
        count, lengths = len(combinations), np.where(self._lengths > 0, self._lengths, 1)
        table = np.vstack([combinations, self.coef.reshape(self._table.shape)]) * lengths
        order = np.roll(np.arange(len(lengths)), int(self._linear._intercept))
        may_drop = self._leaves_out and count < len(self.kept)
        for number, row in enumerate(table[:count]):
            row[np.abs(row) <= _NEGLIGIBLE**2 * np.abs(row).max()] = 0
            *others, blamed = order[np.abs(row[order]) > _NEGLIGIBLE * np.abs(row).max()]
            if not may_drop:
                self._refuse_column(blamed, others)
            table[number + 1 :] -= np.outer(table[number + 1 :, blamed], row / row[blamed])
            self.kept = self.kept[self.kept != blamed]
        self.coef = (table[count:] / lengths).ravel()

    def _refuse_column(self, blamed: int, others: list[int]) -> NoReturn:
        cause = "it is zero in every row that has weight, or it has no finite optimum"
        if others:
            more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
            listed = ", ".join(map(self._describe, others[:_MOST_NAMED]))
            cause = f"to working precision it is a combination of others: {listed}{more}"
        raise ValueError(
            f"{self._describe(blamed)} cannot be identified, as {cause}. Drop it, or add l2"
        )

    def _describe(self, column: int) -> str:
        if column == self._linear._data_shape.columns:
            return "the intercept"
        name = self.contrasts.column_names[column]
        return f"column {name!r}" if self._linear._columns else f"parameter {column} ({name})"

    def _gradient_covariance(self) -> Array:
        """The covariance of the mean loss's gradient, estimated from the rows or the clusters."""
        linear, options = self._linear, self._options
        size = len(self.contrasts.outputs) * len(self.kept)
        if options.clusters is None:
            products = partial(rows.gradient_products, self._fit(), options.repeats)
            total = linear._reduce_blocks(products, operator.add, size**2)
            return np.asarray(total / self._weight if options.repeats else total)
        by_block = linear._by_block("clusters", options.clusters)
        job = partial(rows.cluster_gradients, self._fit(), by_block)
        parts = linear._reduce_blocks(job, operator.add, size * int(options.clusters.max() + 1))
        present, codes = np.unique(np.concatenate([its for its, _ in parts]), return_inverse=True)
        totals = rows.group_sums(codes, np.ones(len(codes)), stacked([its for _, its in parts]))
        self.clusters = len(present)
        parameters = size // linear._targets.models  # each target is a model of its own
        correction = cluster_correction(self.clusters, self.observations, parameters)
        return correction * rows.dense(totals.T @ totals)
