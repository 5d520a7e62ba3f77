import pytest

from kernelgen.ops.correlation import study


@pytest.fixture
def narrow_panels(monkeypatch):
    """A budget of 1 MiB then holds panels of about twenty variables."""
    monkeypatch.setattr(study, "VARIABLE_BYTES", 8000)
