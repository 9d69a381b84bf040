"""What the tests need to know of the processor."""

import platform
import tracemalloc

ON_ARM = platform.machine().lower() in ("aarch64", "arm64")


def peak_bytes(function):
    function()  # imports what it needs
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
