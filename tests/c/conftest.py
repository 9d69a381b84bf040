import pytest


@pytest.fixture
def both_isa(isa, monkeypatch):
    """Like `isa`, for the C library as well."""
    monkeypatch.setenv("GDCORE_ISA", isa)
    return isa
