"""The thin layer between Python objects and the kernels.

The Python code above checks what the arguments mean. This module checks what memory safety rests
on: the type, layout and length of arrays, and the range of whatever a kernel indexes with.
"""
