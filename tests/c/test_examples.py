"""The examples build as their comments say, and print the right answers."""

import numpy as np
import pytest

import gdcore as gd
from tests.c.programs import EXAMPLES, build, needs_compiler, run


@needs_compiler
@pytest.mark.parametrize("options", [(), ("--static",)], ids=["shared", "static"])
def test_c_example_gets_pythons_bits(options, tmp_path):
    printed = run(build(EXAMPLES / "c" / "train.c", tmp_path, *options)).splitlines()
    assert printed[:2] == [f"gdcore {gd.__version__}", "minimum: 1.00 1.00"]

    up, across = np.subtract(np.divmod(np.arange(400), 20), 10)
    X = np.column_stack([across, up]).astype(np.float32) / 8
    problem = gd.Linear(X, 2 * across > up, "logistic", l2=1e-3)
    result = gd.minimize(problem, optimizer=gd.Nesterov(0.1), batch_size=32, epochs=50)
    np.testing.assert_array_equal(np.float32(printed[2].split()[1:]), result.x)
    assert printed[3] == f"loss: {result.loss:.4f}"
