"""First-order rules over epochs of minibatches, and the solvers that are built on them."""
