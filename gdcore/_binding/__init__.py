"""The thin layer between Python objects and the kernels.

These modules trust their arguments: the Python code above them has done the checking.
"""
