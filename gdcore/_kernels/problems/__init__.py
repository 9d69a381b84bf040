"""The kinds of problem. This is a package so that `traced/interface.pxd` can be imported."""
