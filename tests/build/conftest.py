import pytest


@pytest.fixture
def cold(tmp_path, monkeypatch):
    """An empty cache of this test's own, at an awkward path."""
    folder = tmp_path / "Zoë's $cache; -o x" / "kernels"
    monkeypatch.setenv("KERNELGEN_CACHE_DIR", str(folder))
    return folder
