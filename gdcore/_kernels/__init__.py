"""Sources of the compiled kernels, which use no Python object. See ``kernels.pyx``."""
