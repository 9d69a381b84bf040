"""From a NumPy function of one row to code for the kernels, with its derivatives."""
