"""The ends that Newton's method and L-BFGS share. Each message follows the method's name."""

from gdcore._solvers.protocol import Verdict

CONVERGED = Verdict(True, "converged")
AT_PRECISION = Verdict(True, "converged as far as the objective's precision allows")
NO_DESCENT = Verdict(
    False,
    "found no step that lowers the loss, though the gradient is not zero; the objective "
    "may have a kink or no minimum, or a wrong gradient, which gd.check_gradient can tell",
)
NO_MINIMUM = Verdict(
    False,
    "found no finite minimum: the loss levels off while the parameters keep growing, as when "
    "classes are separable; a penalty such as l2 gives it one",
)
