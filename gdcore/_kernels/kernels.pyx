# All the kernels, as one unit that is compiled for each element type and instruction set.
#
# The unit also links without Python, so nothing in it may use a Python object, raise, or keep
# module-level state. Each file relies only on those above it. In a struct constructor, write an
# array as `&array[0]`: given the array itself, Cython copies it through the unset pointer.

from gdcore._kernels.interface cimport *
from gdcore._kernels.precision cimport *
from gdcore._kernels.problems.traced.interface cimport *
from gdcore._kernels.runtime cimport *
from gdcore._kernels.vector cimport *
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan, pow, signbit, sqrt
from libc.stdint cimport *
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memset, strcmp

include "core/elementary.pyx"
include "core/job.pyx"
include "core/arrays.pyx"
include "core/penalty.pyx"
include "core/products.pyx"
include "core/team.pyx"
include "core/matmul.pyx"
include "core/skipping_matmul.pyx"
include "core/row_sums.pyx"
include "core/callbacks.pyx"
include "core/shuffle.pyx"
include "core/tiles.pyx"
include "core/matrix.pyx"
include "core/tile_products.pyx"
include "core/checks.pyx"

include "formats/dither.pyx"
include "formats/halves.pyx"
include "formats/bytes.pyx"
include "formats/packed.pyx"

include "rules/coefficients.pyx"
include "rules/span.pyx"
include "rules/row.pyx"
include "rules/table.pyx"
include "rules/dispatch.pyx"
include "rules/unpacked.pyx"
include "rules/tensor.pyx"
include "rules/step.pyx"
include "rules/merge_rows.pyx"

include "interpreter/interpreter.pyx"

include "losses/losses.pyx"
include "losses/custom.pyx"
include "losses/tile_loss.pyx"

include "loop/objective.pyx"
include "loop/clipping.pyx"
include "loop/descent.pyx"
include "loop/divergence.pyx"
include "loop/epochs.pyx"

include "problems/function/answers.pyx"
include "problems/function/problem.pyx"

include "problems/network/chunk.pyx"
include "problems/network/layout.pyx"
include "problems/network/activations.pyx"
include "problems/network/first_layer.pyx"
include "problems/network/sparse_layer.pyx"
include "problems/network/forward.pyx"
include "problems/network/backward.pyx"
include "problems/network/passes.pyx"
include "problems/network/variance.pyx"
include "problems/network/problem.pyx"
include "problems/network/scores.pyx"
include "problems/network/predict.pyx"
include "problems/network/start.pyx"

include "problems/linear/slopes.pyx"
include "problems/linear/by_rows.pyx"
include "problems/linear/layouts.pyx"
include "problems/linear/by_columns.pyx"
include "problems/linear/idle.pyx"
include "problems/linear/ranges.pyx"
include "problems/linear/scaled.pyx"
include "problems/linear/cells.pyx"
include "problems/linear/lazy_penalty.pyx"
include "problems/linear/deferred.pyx"
include "problems/linear/problem.pyx"

include "problems/traced/columns.pyx"
include "problems/traced/callback.pyx"
include "problems/traced/rows.pyx"
include "problems/traced/tables.pyx"
include "problems/traced/problem.pyx"
include "problems/traced/scores.pyx"
include "problems/traced/gauss_newton.pyx"
include "problems/traced/fits.pyx"
include "problems/traced/trust_region.pyx"
include "problems/traced/marquardt.pyx"
include "problems/traced/covariance.pyx"


cdef void fill "gdk_fill"(Kernels* table) noexcept nogil:
    table.itemsize = sizeof(real)

    table.find_rule = find_rule
    table.describe_rule = describe_rule
    table.step = step_tensors
    table.update = update_tensor
    table.start = start_tensor
    table.gradient_squares = gradient_squares
    table.tensor_answer = tensor_answer
    table.unpack = unpack
    table.pack = pack
    table.merge_rows = merge_rows

    table.find_loss = find_loss
    table.describe_loss = describe_loss
    table.apply_loss = apply_loss
    table.apply_custom = apply_custom
    table.copy_bytes = copy_bytes
    table.find_not_finite = find_not_finite
    table.is_canonical = is_canonical
    table.rows_are_canonical = rows_are_canonical
    table.penalty_value = penalty_value
    table.score_network = score_network
    table.bind_linear = bind_linear
    table.bind_network = bind_network
    table.start_network = start_network
    table.bind_function = bind_function
    table.bind_traced = bind_traced
    table.score_traced = score_traced
    if sizeof(real) == 8:
        table.fit_traced = fit_traced
        table.infer_traced = infer_traced
        table.predict = predict

    table.order_rows = order_rows
    table.batch_start = batch_start
    table.evaluate = evaluate_objective
    table.stationarity = stationarity
    table.diverged = diverged
    table.judge_loss = judge_loss
    table.roll_back = roll_back
    table.run_epochs = run_epochs
