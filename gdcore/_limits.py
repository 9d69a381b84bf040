"""What the machine, or the container around this process, allows."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from gdcore._errors import TooLargeError

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_WORTH_CHECKING = 2**27
_SPARE_SHARE = 0.25  # of the memory, which may go to saving time


def cpu_quota() -> int | None:
    """The CPUs that a container's quota pays for, rounded up. OpenMP does not read it."""
    quotas = [
        *_limits("", "cpu.max"),
        *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min((math.ceil(time / period) for time, period in quotas if time > 0), default=None)


def require_memory(size: float, purpose: str, remedy: str = "") -> None:
    """Refuse, before any work is done, a need of `size` bytes that cannot be met."""
    if size > _WORTH_CHECKING and not _fits(int(size)):
        raise TooLargeError(
            f"{purpose} needs {size / 1e9:,.1f} GB, more memory than there is"
            + (f"; {remedy}" if remedy else "")
        )


def affordable(count: int, size: float) -> int:
    """How many of `count` needs of `size` bytes to meet at once; at least one."""
    if count * size <= _WORTH_CHECKING:
        return count
    return max(min(count, int(_SPARE_SHARE * _memory() / size)), 1)


def _fits(size: int) -> bool:
    # A system that overcommits grants any request, and kills the process once the pages are used.
    if size > _memory():
        return False
    try:
        np.empty(size, np.uint8)  # meets the process's own limits, and touches no page
    except (MemoryError, ValueError):
        return False
    return True


def _memory() -> int:
    """The bytes of physical memory, or those that a container allows."""
    import psutil

    caps = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(cap for (cap,) in caps)])


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control group and each one above it.

    Version 2 of control groups has the one controller "".
    """
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller not in controllers.split(","):
                continue
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                folder = _CGROUPS / controller / level
                with suppress(OSError, ValueError):  # "max" is no limit
                    yield [int(word) for f in files for word in (folder / f).read_text().split()]
