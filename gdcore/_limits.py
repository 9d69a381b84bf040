"""What the machine, or the container around this process, allows."""

import math
import mmap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gdcore._errors import TooLargeError

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_WORTH_CHECKING = 2**27
# A thread maps a stack, and OpenBLAS a buffer of up to 128 MiB, for which it may retry without end.
_THREAD_RESERVE = 160 * 2**20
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
    """How many of `count` threads to set to work, if each needs `size` bytes; at least one."""
    if count * size > _WORTH_CHECKING:
        count = max(min(count, int(_SPARE_SHARE * _memory() / size)), 1)
    while count > 1 and not _can_map(int(count * size) + (count - 1) * _THREAD_RESERVE):
        count //= 2
    return count


def _can_map(size: int) -> bool:
    """Whether the process's own limits allow so many more bytes. It touches no page."""
    try:
        mmap.mmap(-1, size, access=mmap.ACCESS_COPY).close()
    except (OSError, OverflowError):
        return False
    return True


def _fits(size: int) -> bool:
    # A system that overcommits grants any request, and kills the process once the pages are used.
    return size <= _memory() and _can_map(size)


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
