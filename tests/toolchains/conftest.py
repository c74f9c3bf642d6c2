import pytest

from tracerig.toolchains import recipes


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and none of the caller's choices of toolchain."""
    folder = tmp_path / "the caché"
    monkeypatch.setenv("TRACERIG_CACHE", str(folder))
    monkeypatch.delenv("TRACERIG_PROVISION", raising=False)
    return folder


@pytest.fixture
def project(tmp_path, cache):
    folder = tmp_path / "my project"
    folder.mkdir()
    return folder


@pytest.fixture
def recipe(project):
    """Write the table of a recipe named `demo`, and read it back."""

    def write(table):
        (project / "build.toml").write_text(f"[demo]\n{table}\n")
        return recipes([project])["demo"]

    return write
