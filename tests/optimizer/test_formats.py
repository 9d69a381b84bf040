"""The 16-bit and 8-bit formats, against NumPy's and ml_dtypes' own conversions."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from gdcore._binding.core import pack
from gdcore._optimizer.formats import decode
from tests.machine import ON_ARM

HALVES = [ml_dtypes.bfloat16, np.float16]
pytestmark = pytest.mark.usefixtures("isa")


def every_value(dtype):
    return np.arange(2**16).astype(np.uint16).view(dtype)


def round_trip(values, dtype):
    codes, scales = np.zeros(values.size, dtype), np.zeros(-(-values.size // 256), np.int32)
    pack(values, codes, scales)
    return decode(codes, scales, values.dtype)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_every_16_bit_gradient_is_read_exactly(dtype, real):
    gradient, x = every_value(dtype), np.zeros(2**16, real)
    gd.Optimizer(x, gd.SGD(1.0)).step(gradient)
    with np.errstate(invalid="ignore"):
        expected = -gradient.astype(real)
    # A step flushes subnormals; on Arm, also the float32 ones that it reads.
    normal = ~(np.abs(expected) < np.finfo(np.float32 if ON_ARM else real).tiny)
    assert_array_equal(x[normal], expected[normal])


@pytest.mark.parametrize("dtype", HALVES)
def test_master_weights_are_written_to_the_nearest_with_ties_to_even(dtype):
    exact = every_value(dtype)[: 2**15].astype(np.float32)
    exact = exact[np.isfinite(exact) & (exact > 1e-37)]
    ties = exact + np.diff(exact, append=2.0 * float(exact[-1]) - float(exact[-2])) / 2
    ties = ties.astype(np.float32)
    around = [np.nextafter(ties, np.float32(side)) for side in (0, np.inf)]
    values = np.concatenate([exact, ties, *around, np.float32([0, 2**-25, 1e38, np.inf, np.nan])])
    values = np.concatenate([values, -values])
    x = np.zeros(values.size, dtype)
    gd.Optimizer(x, gd.SGD(1.0), master_weights=True).step(-values)
    with np.errstate(over="ignore"):
        assert_array_equal(x.astype(np.float32), values.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("share", [0.0, 0.01, 0.25, 0.5, 0.9])
@pytest.mark.parametrize("sign", [1, -1])
def test_stochastic_rounding_picks_a_neighbour_without_bias(share, sign):
    x, gap = np.full(50_000, sign, ml_dtypes.bfloat16), 2.0**-7
    gd.Optimizer(x, gd.SGD(1.0)).step(np.full(x.size, -sign * share * gap, np.float32))
    moved = (sign * x.astype(float) - 1) / gap
    assert set(moved) <= {0, 1}
    assert moved.mean() == pytest.approx(share, abs=4 * np.sqrt(share * (1 - share) / x.size))


@pytest.mark.parametrize("pattern", [0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize("master_weights", [False, True])
def test_rounding_keeps_a_nan_whatever_its_bits(pattern, master_weights):
    x, gradient = np.ones(300, ml_dtypes.bfloat16), np.full(300, pattern, np.uint32).view("f4")
    gd.Optimizer(x, gd.SGD(), master_weights=master_weights).step(gradient)
    assert np.isnan(x.astype(np.float32)).all()


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e-30, 1e-8, 1, 1e30])
def test_bytes_keep_three_bits_of_mantissa_at_any_scale(real, scale, rng):
    sizes = (scale * 10 ** rng.uniform(-3, 0, 1000)).astype(np.float32).astype(real)
    sizes[::7] = 0
    signed = sizes * rng.choice([-1, 1], sizes.size).astype(real)
    for values, dtype in [(signed, np.int8), (sizes, np.uint8)]:
        assert_allclose(round_trip(values, dtype), values, rtol=1 / 16)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_hold_four_bit_fractions_of_the_largest_value(dtype):
    values = np.float32(1.2345 * np.outer(2.0 ** -np.arange(12), np.arange(9, 17) / 16)).ravel()
    assert_allclose(round_trip(values, dtype), values, rtol=2**-16)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_keep_what_is_not_finite_apart_from_its_neighbours(dtype):
    values = np.float32([1, np.nan, 0.5, np.inf, 0, 4, -np.inf if dtype == np.int8 else 2])
    assert_array_equal(round_trip(values, dtype), values)
    assert 1e38 < round_trip(np.float32([np.finfo(np.float32).max]), dtype)[0] < np.inf


def test_a_value_out_of_its_blocks_reach_errs_towards_a_shorter_step():
    values = np.float32([1] * 255 + [1e-20])
    assert round_trip(values, np.int8)[-1] == 0
    assert 1e-20 < round_trip(values, np.uint8)[-1] < 1e-9
