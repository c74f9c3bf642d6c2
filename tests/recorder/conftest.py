import pytest


@pytest.fixture
def path(tmp_path):
    """For a trace, in a folder of its own."""
    (tmp_path / "traces").mkdir()
    return tmp_path / "traces" / "t.db"
