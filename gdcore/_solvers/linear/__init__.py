"""The solver behind "auto" for a `Linear`: what happens once a fit, around the compiled one."""
