"""Sources of the compiled L-BFGS solver, which use no Python object. See ``kernels.pyx``."""
