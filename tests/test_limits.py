"""The memory guard, on a system that grants every request."""

from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import gdcore as gd
from gdcore import _limits


def test_a_need_beyond_physical_memory_is_refused_though_the_system_would_grant_it(monkeypatch):
    monkeypatch.setattr(_limits, "_can_map", lambda size: True)
    monkeypatch.setattr(_limits, "_limits", lambda *_: [])  # as on Windows and macOS
    physical = psutil.virtual_memory().total
    _limits.require_memory(physical // 2, "half")
    with pytest.raises(MemoryError, match=r"the whole needs .* more memory than there is"):
        _limits.require_memory(physical + 1, "the whole")


def test_a_hessian_beyond_physical_memory_is_refused(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**27))
    with pytest.raises(MemoryError, match="a Hessian of 5,000 parameters"):
        gd.minimize(lambda x: (x @ x, 2 * x), np.ones(5000), optimizer=gd.Newton())
