"""How many threads the kernels and BLAS use."""

import functools
import importlib
import os
import threading
from typing import Any

from gdcore import _checks, _limits
from gdcore._binding import core

if _quota := _limits.cpu_quota():
    core.set_cpu_quota(_quota)


def requested(threads: int | None) -> int:
    """The count as the kernels take it, where 0 is the default at the time of each call."""
    return 0 if threads is None else _checks.integer("threads", threads, 1, 2**31 - 1)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    importlib.import_module("scipy.linalg")  # loads the BLAS of SciPy, beside that of NumPy
    return ThreadpoolController().select(user_api="blas")


class _OneBlasThread:
    """Holds BLAS at one thread, so that its results do not depend on the thread count and its
    idle threads do not spin against ours. The limit is process-wide, so it counts its holders.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limit = _blas().limit(limits=1)
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limit.restore_original_limits()

    def renew_lock(self) -> None:
        self._lock = threading.Lock()


one_blas_thread = _OneBlasThread()

if hasattr(os, "register_at_fork"):  # another thread may hold the lock during a fork
    os.register_at_fork(after_in_child=one_blas_thread.renew_lock)
