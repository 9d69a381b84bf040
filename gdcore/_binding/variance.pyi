from gdcore._binding.problems import LinearProblem
from gdcore._types import Array

def linear_variance(linear: LinearProblem, x: Array, threads: int) -> float: ...
