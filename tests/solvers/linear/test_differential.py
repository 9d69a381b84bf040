"""Random awkward problems against the oracle. `differential.py` runs any range of seeds."""

import pytest

from tests.solvers.linear import differential
from tests.solvers.linear.long_double import needs_long_double

CASES, GROUP = 300, 100
MOST_UNCERTIFIED = 2  # in a group


@needs_long_double
@pytest.mark.parametrize("first", range(0, CASES, GROUP))
def test_no_claim_is_false_and_no_well_posed_problem_is_given_up(first):
    verdicts = list(differential.judge_all(range(first, first + GROUP)))
    assert not [str(verdict) for verdict in verdicts if verdict.failed]
    assert sum(verdict.kind == differential.UNCERTIFIED for verdict in verdicts) <= MOST_UNCERTIFIED
