"""The iteration of L-BFGS, and the linear algebra that its kinds of solver share."""
