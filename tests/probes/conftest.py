import pytest

from tests.capture.conftest import server, server_context  # noqa: F401
from tracerig import toolchains
from tracerig.recorder.probes import cache


@pytest.fixture
def plan_cache(tmp_path, monkeypatch):
    """An empty cache of plans. Builds stay in the usual cache, so ask for them in a wider scope."""
    monkeypatch.setenv("TRACERIG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_known", {})
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def cc():
    return toolchains.tool("cc").path
