"""Answers for many rows, a block at a time: blocks stay in the cache, and share the threads."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gdcore._data.encoding import Averaged
from gdcore._data.sparse import csr_rows
from gdcore._side_by_side import most_at_once, side_by_side
from gdcore._threads import one_blas_thread
from gdcore._types import Array, Matrix

_LEAST_ROWS = 512  # of a block, which BLAS needs to reach its speed
_FEWEST_BLOCKS = 8  # with fewer, the rows go whole, and the threads are left to BLAS
MANY_ROWS = _FEWEST_BLOCKS * _LEAST_ROWS
_BLOCK_WORK = 2**25
# In multiplications of a dense product: the time to fetch an entry of X; to gather a sparse one's
# weights, and to multiply by each; to take a unit's activation; to turn a score into an answer.
_FETCH, _GATHER, _SPARSE_PRODUCT, _ACTIVATION, _LINK = 8, 24, 8, 40, 200


class BlockSize(NamedTuple):
    rows: int
    work: int  # in multiplications


def block_size(matrix: Matrix, units: Sequence[int]) -> BlockSize | None:
    """For layers of so many units; None if there are too few to divide.

    It depends on the data alone, so the threads change no bit.
    """
    if (rows := matrix.shape[0]) < MANY_ROWS:
        return None
    known = matrix.known if isinstance(matrix, Averaged) else matrix
    product = units[0] if isinstance(known, np.ndarray) else _SPARSE_PRODUCT * units[0] + _GATHER
    row_work = known.size * (_FETCH + product) // rows + _LINK * units[-1]
    row_work += sum(inputs * (_ACTIVATION + sums) for inputs, sums in itertools.pairwise(units))
    size = max(_BLOCK_WORK // row_work, _LEAST_ROWS)
    return BlockSize(size, size * row_work) if rows >= _FEWEST_BLOCKS * size else None


def by_blocks(
    answer: Callable[[Matrix, slice], Array], matrix: Matrix, size: BlockSize, threads: int
) -> Array:
    """Joins the answers for each block, which is given with its place among the rows."""

    def answer_for(block: slice) -> Array:
        is_csr = not isinstance(matrix, np.ndarray | Averaged)
        with one_blas_thread.for_numpy():  # again, as some libraries have a count for each thread
            return answer(csr_rows(matrix, block) if is_csr else matrix[block], block)

    def fill(block: slice, _: int) -> None:
        answers[block] = answer_for(block)

    rows, first = matrix.shape[0], answer_for(slice(0, 1))
    answers = np.empty((rows, *first.shape[1:]), first.dtype)
    starts = range(0, rows, size.rows)
    runs = [functools.partial(fill, slice(start, start + size.rows)) for start in starts]
    with one_blas_thread.for_numpy():
        side_by_side(runs, threads, most_at_once(threads, work=size.work, memory=0))
    return answers
