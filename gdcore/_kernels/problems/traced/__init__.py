"""The kernels of traced models. This is a package so that `interface.pxd` can be imported."""
